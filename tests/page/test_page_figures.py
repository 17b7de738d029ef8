"""Figures of the page that could mislead, and its findings, each against the views or the report."""
import itertools
import json
import math
import os
import re
import sqlite3
import sys

import pytest

from browser import choose_site, snapshot_of
from support import PROGRAMS, fragtrace, record, row, sql, value

pytestmark = pytest.mark.long


def by_name(page, table, column):
    return {each["function"]: each[column] for each in page.table(table)}


def test_the_cause_remedies_line_and_command_are_the_reports(traced, opened):
    trace = traced("scenarios/survivors.c").trace
    verdict = json.loads(fragtrace("report", trace, "--at", "idle", "--json").stdout)["verdict"]
    shown = opened(trace, "--at", "idle").text("#findings")
    line = value(trace, "SELECT DISTINCT line FROM stacks WHERE function = 'login_token'")
    for text in [verdict["cause"].replace("_", " "), f"survivors.c:{line}",
                 *(remedy["text"].replace("`", "") for remedy in verdict["remedies"])]:
        assert text in shown
    printed = fragtrace("report", trace, "--at", "idle").stdout
    assert re.search("fragtrace whatif .*", printed)[0] in shown


def test_script_frames(opened, tmp_path):
    source = PROGRAMS / "diagnoses/script_leak.py"
    line = next(i for i, text in enumerate(source.read_text().splitlines(), 1) if "# culprit" in text)
    record(tmp_path / "run.frag", sys.executable, source)
    page = opened(tmp_path / "run.frag", "--at", "idle")
    assert f"script_leak.py:{line}" in page.text("#findings")
    assert by_name(page, "#site-table", "live_blocks")[f"handle (script_leak.py:{line})"] >= 12000


def test_lost_blocks_and_holders(program, opened, tmp_path):
    record(tmp_path / "run.frag", program("diagnoses/lost_among_held.cpp"), flags=["--holders"])
    page = opened(tmp_path / "run.frag")
    lost = page.table("#lost-table")[0]
    assert lost["function"].startswith("parse_header") and lost["bytes"] == pytest.approx(2000 * 200, abs=400)
    assert any("audit_log" in each["holder"] and each["bytes"] == 10000 * 1000 for each in page.table("#holder-table"))


def test_estimates_are_marked(program, opened, tmp_path):
    record(tmp_path / "run.frag", program("scenarios/survivors.c"), flags=["--sample", "64"])
    page = opened(tmp_path / "run.frag", "--at", "idle")
    assert "Live, estimated" in page.text("#figures") and "±" in page.text("#ledger")
    assert "estimated" in page.script("return getComputedStyle(document.querySelector('#sites h2'), '::after').content")


def test_each_category_of_the_ledger_has_its_own_colour(traced, opened, tmp_path):
    categories = "live padding pinned releasable cached mapped static stack file shared other unknown".split()
    fragtrace("load", traced("scenarios/survivors.c").trace, "-o", tmp_path / "run.db")
    with sqlite3.connect(tmp_path / "run.db") as db:
        db.executemany("REPLACE INTO _ledger SELECT snapshot_id, resident_bytes / 12, 0, ? FROM snapshots",
                       [[category] for category in categories])
    page = opened(tmp_path / "run.db")
    for theme in "light", "dark":
        page.choose("#theme", theme)
        colours = dict(page.script("""
            const pen = document.createElement('canvas').getContext('2d', {willReadFrequently: true});
            return [...document.querySelectorAll('.ledger-bar span')].map((slice) => {
              pen.fillStyle = getComputedStyle(slice).backgroundColor;
              pen.fillRect(0, 0, 1, 1);
              return [slice.title.split(':')[0], [...pen.getImageData(0, 0, 1, 1).data]];
            })"""))
        assert list(colours) == categories
        for pair in itertools.combinations(categories, 2):  # those outside the heaps are shades of one colour
            assert math.dist(*map(colours.get, pair)) > (40 if "cached" in pair else 20), (theme, pair)


def test_threads_and_arenas(traced, opened):
    trace = traced("diagnoses/arena_turns.c", flags=(f"-I{PROGRAMS}/scenarios",)).trace
    page = opened(trace, "--at", "idle")
    assert sum(each["threads"] for each in page.table("#thread-table")) == 9
    assert [each["resident_bytes"] for each in page.table("#arena-table")] == [
        each["resident_bytes"] for each in sql(trace, "SELECT resident_bytes FROM arenas"
                                               f" WHERE snapshot_id = {snapshot_of(trace, 'idle')} ORDER BY 1 DESC")]


def test_the_whole_tree(traced, opened):
    trace = traced("page/alike.cpp").trace
    assert opened(trace).figure("#tree-most") == value(trace, "SELECT max(pss_bytes) FROM tree_timeline")


def test_long_names_keep_their_method_and_their_own_row(traced, opened):
    trace = traced("page/alike.cpp").trace
    page = opened(trace, "--process", value(trace, "SELECT max(process_id) FROM processes"), "--at", "full")
    assert sorted(each["live_blocks"] for each in page.table("#site-table")
                  if "insert_entry" in each["function"]) == [1000, 3000]


def test_the_brk_heap_is_credited_to_no_function(traced, opened):
    trace = traced("scenarios/registry.c").trace
    mapped = by_name(opened(trace, "--at", "end"), "#site-table", "mapped_bytes")
    assert not mapped["accepted_leak"]
    assert mapped["(the brk heap)"] == value(trace, "SELECT sum(size_bytes) FROM regions WHERE path = '[heap]'"
                                                    f" AND snapshot_id = {snapshot_of(trace, 'end')}")


def test_committed_is_the_most_at_once(traced, opened):
    trace = traced("scenarios/reserve_commit.c").trace
    assert by_name(opened(trace), "#segment-sites", "peak_committed_bytes")["cycle_buffer"] == value(
        trace, "SELECT max(size_bytes) FROM segments WHERE function = 'cycle_buffer'")


def test_a_search_counts_only_what_goes_through_a_frame(traced, opened):
    trace = traced("diagnoses/lost_among_held.cpp").trace
    page = opened(trace)
    page.type("#site-search", "_M_realloc_insert")
    assert sum(by_name(page, "#site-table", "allocated_bytes").values()) == value(
        trace, "SELECT sum(allocated_bytes) FROM sites"
               " WHERE stack_id IN (SELECT stack_id FROM frames WHERE function LIKE '%_M_realloc_insert%')")


def test_merged_stacks_are_counted_and_called_lower_bounds(traced, opened):
    trace = traced("page/plenty.c", "stacks", "2500").trace
    page = opened(trace, "--at", "end")
    choose_site(page, "#site-table", "large_record")
    site = row(trace, "SELECT count(*) AS stacks, sum(bytes) AS bytes FROM leaks WHERE function = 'large_record'")
    shown = [int(each.get_attribute("value")) for each in page.all("#site-details > p > data:first-child")]
    assert sum(shown) == site["bytes"]
    assert f"And {site['stacks'] - len(shown) + 1:,} smaller stacks" in page.text("#site-details")

    page.choose("#flame-weight", "live_bytes")
    assert "lower bounds" in page.text("#flame-merged") and page.all("#flame-graph button[title^='main (≥']")
    page.type("#site-search", "turn_left")
    assert "lower bounds" in page.text("#sites-merged")


def test_the_chosen_failure_is_drawn_and_the_peak_is_the_one_of_at_peak(traced, opened):
    trace = traced("scenarios/no_room.c").trace
    page = opened(trace, "--at", "peak")
    peaks = [option for option in page.all("#snapshot option") if "peak" in option.text]
    assert len(peaks) == 1 and peaks[0].is_selected()
    for failure in sql(trace, "SELECT snapshot_id, size_bytes FROM failures"):
        page.choose("#snapshot", failure["snapshot_id"])
        assert page.figure("#failure-bars tbody tr:nth-child(2)") == failure["size_bytes"]


def test_unseen_holes_are_unknown(opened, tmp_path):
    fragtrace("inspect", os.getpid(), "-o", tmp_path / "run.frag")
    assert "Unknown" in opened(tmp_path / "run.frag").text("#hole-charts [data-scope=heap]")


def test_a_solid_heap_is_lit_solid_from_a_sample_of_its_blocks(traced, opened):
    page = opened(traced("page/plenty.c", "blocks", "2000000").trace)
    whole = page.pixels("live")["count"]
    choose_site(page, "#site-table", "small_record")
    assert page.pixels("live")["count"] > 0.95 * whole and "a sample" in page.text("#map-light")


def test_the_map_says_when_it_lights_nothing(traced, opened):
    page = opened(traced("scenarios/survivors.c").trace, "--at", "idle")
    choose_site(page, "#site-table", "request_buffer")
    assert "nothing in memory" in page.text("#map-light")
    choose_site(page, "#site-table", "login_token")
    page.script("location.hash += '&map=4096-1000000'")
    page.settle()
    assert "outside this view" in page.text("#map-light")
