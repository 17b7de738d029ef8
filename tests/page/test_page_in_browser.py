"""The page in a real browser: its figures equal the views', and it can be worked by pointer and keyboard."""
import json
import os
import re

import pytest

from browser import Keys, choose_site, snapshot_of
from support import MIB, fragtrace, record, row, sql, value

pytestmark = pytest.mark.long
SURVIVORS = "scenarios/survivors.c"
MARKUP = "</script><img src=x>"


def by_function(trace, column, view_and_filter):
    rows = sql(trace, f"SELECT function, sum({column}) AS total FROM {view_and_filter} GROUP BY 1")
    return {each["function"]: each["total"] for each in rows}


def assert_shows_snapshot(page, trace, snapshot):
    at = f"WHERE snapshot_id = {snapshot}"
    totals = row(trace, f"SELECT * FROM snapshots {at}")
    for column in ("live_bytes", "resident_bytes", "private_bytes", "virtual_bytes", "largest_free_bytes"):
        assert page.figure(f"#figures [data-column={column}]") == totals[column]
    ledger = sql(trace, f"SELECT category, bytes FROM ledger {at} AND bytes > 0 ORDER BY 1")
    assert sorted(page.table("#ledger"), key=lambda each: each["category"]) == ledger
    for scope in ("heap", "reservation", "address_space"):
        assert page.table(f"#hole-charts [data-scope={scope}]") == sql(
            trace, f"SELECT holes, bytes FROM hole_sizes {at} AND scope = '{scope}' ORDER BY min_bytes")

    sites = [site for site in page.table("#site-table") if not site["function"].startswith("(")]
    assert sites
    for column, source, view in [("live_bytes", "live_bytes", f"site_usage {at}"),
                                 ("live_blocks", "live_blocks", f"site_usage {at}"),
                                 ("pinned_bytes", "pinned_bytes", f"pinned {at}"),
                                 ("allocated_bytes", "allocated_bytes", "sites"), ("leaked_bytes", "bytes", "leaks")]:
        expected = by_function(trace, source, view)
        assert [site[column] for site in sites] == [expected.get(site["function"], 0) for site in sites]


def assert_compares(page, trace, before, after):
    page.choose("#snapshot", after)
    page.choose("#compare-from", before)
    changes = [each for each in page.table("#compare-sites") if not each["function"].startswith("(")]
    assert changes
    for column, source in [("live", "live_bytes"), ("blocks", "live_blocks")]:
        old, new = (by_function(trace, source, f"site_usage WHERE snapshot_id = {id}") for id in (before, after))
        assert [each[column] for each in changes] == [
            new.get(each["function"], 0) - old.get(each["function"], 0) for each in changes]
    old, new = (row(trace, f"SELECT * FROM snapshots WHERE snapshot_id = {id}") for id in (before, after))
    totals = {each["name"]: each["change"] for each in page.table("#compare-totals")}
    assert totals["Resident"] == new["resident_bytes"] - old["resident_bytes"]
    assert totals["Largest free region"] == new["largest_free_bytes"] - old["largest_free_bytes"]


def assert_describes_a_block(page, trace, snapshot):
    """The block at the map's cursor is a row of `blocks`. Gives its function."""
    address = int(page.text("#map-details .block + p code"), 16)
    block = row(trace, f"SELECT size_bytes, function FROM blocks JOIN stacks USING (stack_id)"
                       f" WHERE snapshot_id = {snapshot} AND address = {address}")
    assert page.figure("#map-details .block") == block["size_bytes"]
    assert page.text("#map-details .site-frame code") == block["function"]
    return block["function"]


def test_survivors(traced, opened):
    trace = traced(SURVIVORS).trace
    busy, idle = snapshot_of(trace, "busy"), snapshot_of(trace, "idle")
    page = opened(trace)
    reported = json.loads(fragtrace("report", "--json", trace).stdout)["snapshot"]
    assert_shows_snapshot(page, trace, reported["snapshot_id"])

    page.choose("#snapshot", busy)
    assert_shows_snapshot(page, trace, busy)
    assert page.pixels("live")["count"] > 20 * page.pixels("pinned")["count"]
    page.choose("#snapshot", idle)
    assert_shows_snapshot(page, trace, idle)
    report = " ".join(fragtrace("report", trace, "--at", "idle").stdout.split())
    assert page.text("#findings h2").startswith("Pinned fragmentation") and page.text("#findings .summary") in report

    pinned, live = page.pixels("pinned"), page.pixels("live")
    assert pinned["count"] > 5 * live["count"]
    choose_site(page, "#site-table", "login_token")
    assert page.pixels("pinned")["count"] == pytest.approx(pinned["count"], rel=0.01)
    assert page.pixels("live")["count"] < 0.7 * live["count"], "the cache fades"
    assert page.figure("#map-light") == 50000 * 32
    assert "survivors.c:" in page.text("#site-details")
    choose_site(page, "#site-table", "cache_entry")
    assert page.pixels("pinned")["count"] < 0.01 * pinned["count"]
    choose_site(page, "#map-sites", "login_token")

    page.point(pinned["x"], pinned["y"])
    assert re.search(r"Pinned mostly by\slogin_token.*serve.*Heap, ", page.text("#map-details"), re.S)
    page.point(pinned["x"], pinned["y"], click=True)
    assert re.match(r"\d\d\.\d MiB from 0x", page.text("#map-range"))
    page.click("#zoom-blocks")
    assert assert_describes_a_block(page, trace, idle) == "login_token"
    page.click("#zoom-all")
    assert page.text("#map-range").startswith("The whole address space")

    assert_compares(page, trace, busy, idle)
    assert page.table("#compare-sites")[0]["live"] == -200000 * 1000


def test_flame_graphs_and_segments(traced, opened):
    trace = traced("scenarios/reserve_commit.c").trace
    at = f"WHERE snapshot_id = {snapshot_of(trace, 'end')}"
    page = opened(trace, "--at", "end")
    for weight, query in [("live_bytes", f"SELECT live_bytes FROM snapshots {at}"),
                          ("pinned_bytes", f"SELECT sum(pinned_bytes) FROM pinned {at}"),
                          ("mapped_bytes", f"SELECT virtual_bytes FROM snapshots {at}"),
                          ("allocated_bytes", "SELECT sum(allocated_bytes) FROM sites"),
                          ("leaked_bytes", "SELECT sum(bytes) FROM leaks")]:
        page.choose("#flame-weight", weight)
        total = value(trace, query)
        assert page.figure("#flame-details") == total if total else "No stack" in page.text("#flame-graph")
    sites = {each["function"]: each for each in page.table("#segment-sites")}
    assert (sites["cycle_buffer"]["segments"], sites["cycle_buffer"]["reused_bytes"]) == (10, 80 * MIB)
    assert sites["reserve_segment"]["recommitted_bytes"] == 32 * MIB
    assert page.table("#segment-table")[0]["size_bytes"] == 256 * MIB


@pytest.mark.parametrize("flags", [(), ("-m32",)])
def test_no_room(traced, opened, flags):
    run = traced("scenarios/no_room.c", flags=flags)
    trace, fragmented = run.trace, snapshot_of(run.trace, "fragmented")
    page = opened(trace)
    page.choose("#snapshot", fragmented)
    assert page.figure("#figures [data-column=largest_free_bytes]") == run.printed["largest"]["value"]
    assert page.text("#map-labels .largest").startswith("Largest free region")
    assert not page.find("#fold").is_selected() and page.pixels("bad")["count"] > 0
    assert [(each["size_bytes"], each["count"]) for each in page.table("#failure-table")] == [
        tuple(each.values()) for each in sql(trace, "SELECT size_bytes, count FROM failures ORDER BY time_ns")]

    choose_site(page, "#site-table", "load_plugin")
    plugins = value(trace, f"SELECT count(*) FROM regions JOIN stacks USING (stack_id)"
                           f" WHERE snapshot_id = {fragmented} AND function = 'load_plugin'")
    assert f"made {plugins} mappings" in page.text("#map-light")
    tick = page.pixels("ink")
    page.point(tick["x"], tick["y"], click=True)
    assert page.text("#map-range").startswith("64.0 KiB from 0x")
    assert page.text("#map-details .region") == "Mapped by load_plugin, 64.0 KiB"

    first = value(trace, "SELECT min(snapshot_id) FROM snapshots WHERE kind = 'failure'")
    assert_compares(page, trace, first, fragmented)
    mapped = {each["function"]: each["mapped"] for each in page.table("#compare-sites")}
    assert mapped["reserve_segment"] == -run.printed["released"]["value"]


def test_redis(redis_run, opened):
    trace = redis_run.trace
    full, idle = snapshot_of(trace, "full"), snapshot_of(trace, "idle")
    page = opened(trace)
    page.choose("#snapshot", idle)
    assert_shows_snapshot(page, trace, idle)
    pinners = by_function(trace, "pinned_bytes", f"pinned WHERE snapshot_id = {idle}")
    leader = max(pinners, key=pinners.get)
    everything = page.pixels("pinned")["count"]
    choose_site(page, "#map-sites", leader)
    assert 0.1 * everything < page.pixels("pinned")["count"] < everything
    page.click("#zoom-in")
    page.click("#zoom-blocks")
    assert assert_describes_a_block(page, trace, idle) == leader
    assert_compares(page, trace, full, idle)


def test_the_keyboard_does_everything(traced, opened):
    trace = traced(SURVIVORS).trace
    page = opened(trace, "--at", "trimmed")
    page.tab_to("#earlier")
    while not page.text("#map .moment").startswith("at idle"):
        assert page.find("#earlier").get_attribute("aria-disabled") == "false"
        page.press(Keys.ENTER)
    page.tab_to("#map-sites [data-function=login_token]")
    page.press(Keys.ENTER)
    assert "login_token" in page.text("#chosen-site")

    page.tab_to("#map-view")
    page.press(Keys.RIGHT, Keys.DOWN)
    assert "Heap, " in page.text("#map-details")
    page.press("+")
    heap = page.text("#map-range")
    page.press("+", Keys.PAGE_DOWN)
    assert page.text("#map-range") != heap
    page.press("-")
    assert page.text("#map-range") == heap
    page.press(Keys.HOME, Keys.ESCAPE)
    assert page.text("#map-range").startswith("The whole") and not page.find("#chosen-site").is_displayed()

    page.tab_to("#site-search")
    page.press("serve")
    assert {site["function"] for site in page.table("#site-table")} == {"serve", "login_token", "request_buffer"}
    page.tab_to("#site-table th:nth-child(6) button")
    page.press(Keys.ENTER)
    assert page.table("#site-table")[0]["function"] == "request_buffer"
    page.tab_to("#flame-graph button")
    page.press(Keys.DOWN, Keys.DOWN, Keys.ENTER)
    assert page.text("#flame-details").endswith("in login_token")


def test_timeline_themes_and_a_narrow_window(traced, opened):
    page = opened(traced(SURVIVORS).trace, "--at", "busy")
    assert page.text(".flag.current") == "busy"
    page.click(".flag.mark:not(.current) button")
    assert page.text(".flag.current") in ("idle", "trimmed") and page.text(".flag.current") in page.text("#map h2")

    backgrounds = set()
    for theme in ("light", "dark"):
        page.choose("#theme", theme)
        backgrounds.add(page.find("body").value_of_css_property("background-color"))
        assert page.pixels("pinned")["count"] > 0, "the map is drawn again in the theme's colours"
    assert len(backgrounds) == 2
    assert "login_token" in page.script("getSelection().selectAllChildren(document.getElementById('site-table'));"
                                        "return getSelection().toString()")

    with page.window(420, 900):
        page.driver.refresh()
        page.settle()
        assert page.script("return document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_users_text_stays_text(traced, opened):
    page = opened(traced("page/odd_names.c", MARKUP, flags=("-g0",)).trace)
    assert MARKUP in page.text("#command") and MARKUP in page.text("#snapshot")
    assert r"<!--<script>" in page.text("#snapshot") and r"\n\x1b[31m" in page.text("#snapshot")
    choose_site(page, "#site-table", MARKUP)
    page.choose("#flame-weight", "live_bytes")
    page.click("#zoom-blocks")
    for section in ("#site-details", "#map-details", "#flame-graph", "#chosen-site"):
        assert MARKUP in page.text(section)
    assert page.all("img") == []


def test_ten_million_blocks(program, opened, tmp_path):
    trace = tmp_path / "run.frag"
    record(trace, program("page/plenty.c"), "blocks", 10_000_000)
    page = opened(trace, "--at", "end")
    end = snapshot_of(trace, "end")
    assert sum(site["live_blocks"] for site in page.table("#site-table")) == 10_000_000
    assert "merged into pages elsewhere" in page.text("#map-merged")
    choose_site(page, "#site-table", "large_record")
    page.click("#zoom-blocks")
    assert assert_describes_a_block(page, trace, end) == "large_record"
    assert len(page.all("body *")) < 5000


def test_merged_pages_keep_their_proportions(traced, opened):
    trace = traced("page/plenty.c", "scattered", "160000").trace
    page = opened(trace, "--at", "end")
    assert "Pages are merged into cells of" in page.text("#map-merged")
    heap = row(trace, f"SELECT * FROM heaps WHERE snapshot_id = {snapshot_of(trace, 'end')} ORDER BY size_bytes DESC"
                      " LIMIT 1")
    live, pinned, releasable, committed = (
        page.pixels(kind)["count"] for kind in ("live", "pinned", "releasable", "committed"))
    assert (live + pinned + releasable) / (live + pinned + releasable + committed) == pytest.approx(
        heap["resident_bytes"] / heap["size_bytes"], abs=0.03)


def test_an_inspected_process(opened, tmp_path):
    fragtrace("inspect", os.getpid(), "-o", tmp_path / "run.frag")
    page = opened(tmp_path / "run.frag")
    assert "inspected, not traced" in page.text("#caveats") and page.pixels("resident")["count"] > 0
    assert page.text("#figures [data-column=live_bytes]") == "?"


def test_merged_stacks_keep_their_totals(traced, opened):
    trace = traced("page/plenty.c", "stacks", "2500").trace
    page = opened(trace)
    reported = json.loads(fragtrace("report", "--json", trace).stdout)["snapshot"]
    assert_shows_snapshot(page, trace, reported["snapshot_id"])
    assert "are merged" in page.text("#sites-merged")
    page.choose("#flame-weight", "leaked_bytes")
    assert page.figure("#flame-details") == value(trace, "SELECT sum(bytes) FROM leaks")
    choose_site(page, "#site-table", "large_record")
    assert "frames left out" in page.text("#site-details")


def test_processes_and_pools(traced, opened):
    trace = traced("pools/segments.c", "fork").trace
    page = opened(trace)
    processes = sql(trace, "SELECT process_id, pid FROM processes")
    assert len(processes) > 1
    for process in processes:
        page.choose("#process", process["process_id"])
        assert f"pid {process['pid']} " in page.text("#about")
    busiest = row(trace, "SELECT process_id, snapshot_id FROM pools ORDER BY used_bytes DESC LIMIT 1")
    page.choose("#process", busiest["process_id"])
    page.choose("#snapshot", busiest["snapshot_id"])
    assert page.table("#pool-table") == sql(
        trace, "SELECT name, capacity_bytes, used_bytes, segments, fresh, reused FROM pools"
               f" WHERE snapshot_id = {busiest['snapshot_id']} ORDER BY capacity_bytes DESC")
