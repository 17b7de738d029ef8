"""The file that `fragtrace html` writes: its name, its policy, and the bounds on what it holds."""
import base64
import gzip
import hashlib
import json
import re

import pytest

from support import MIB, fragtrace, row, value

PLENTY = "page/plenty.c"


def page_of(trace, *flags):
    page = fragtrace("html", trace, "-o", "-", *flags, timeout=300).stdout
    assert len(page) < 10 * MIB
    return page


def parts_of(page):
    return {name: json.loads(gzip.decompress(base64.b64decode(packed)))
            for name, packed in re.findall(r'id="part-([\w-]+)">([^<]*)<', page)}


def opening_snapshot(parts):
    return parts[f"snapshot-{parts['index']['recording']['opening_snapshot_id'][0]}"]


def test_the_page_is_named_after_its_input_and_never_replaces_it(traced, tmp_path):
    trace = traced(PLENTY, "blocks", "100").trace
    assert "run.html" in fragtrace("html", trace, cwd=tmp_path).stderr
    assert (tmp_path / "run.html").read_text() == page_of(trace)

    before = trace.read_bytes()
    fragtrace("html", trace, "-o", trace, status=2)
    assert trace.read_bytes() == before
    assert "no mark 'nowhere'" in fragtrace("html", trace, "--at", "nowhere", cwd=tmp_path, status=2).stderr
    assert [file.name for file in tmp_path.iterdir()] == ["run.html"]


def test_the_policy_admits_the_pages_own_code_and_nothing_else(traced):
    page = page_of(traced("page/odd_names.c", "</script><img src=x>", flags=("-g0",)).trace)
    policy = re.search(r'Content-Security-Policy" content="([^"]*)"', page)[1]
    assert policy.startswith("default-src 'none';") and not re.search(r"unsafe|https?:|\*", policy)
    for tag, opening in [("script", '<script type="module">'), ("style", "<style>")]:
        code = page.split(opening)[1].split(f"</{tag}>")[0]
        assert f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'" in policy
    assert "<img" not in page and "Leon Sorokin" in page, "the vendored library's licence goes with it"
    assert "</script><img src=x>" in opening_snapshot(parts_of(page))["usage"]["function"]


def test_the_smallest_mappings_are_merged(traced):
    trace = traced(PLENTY, "mappings", "20000").trace
    regions = opening_snapshot(parts_of(page_of(trace, "--at", "end")))["regions"]
    expected = row(trace, "SELECT count(*) AS regions, sum(resident_bytes) AS resident FROM regions"
                          " JOIN (SELECT snapshot_id FROM snapshots WHERE kind = 'end') USING (snapshot_id)")
    assert len(regions["merged"]) < sum(regions["merged"]) == expected["regions"]
    assert sum(regions["resident_bytes"]) == expected["resident"]


@pytest.mark.long
def test_more_snapshots_than_fit(traced):
    trace = traced(PLENTY, "marks", "1200").trace
    parts = parts_of(page_of(trace, "--at", "round#778"))
    kept = parts["index"]["snapshots"]
    rounds = [use for use, label in zip(kept["use"], kept["label"]) if label == "round"]
    assert 100 < len(rounds) < 1200 and {1, 778, 1200} <= set(rounds) and "end" in kept["kind"]
    assert max(later - earlier for earlier, later in zip(rounds, rounds[1:])) <= 16
    assert all(f"snapshot-{id}" in parts for id in kept["snapshot_id"])
    assert opening_snapshot(parts)["totals"]["live_blocks"] == [778 * 20]


@pytest.mark.long
def test_more_processes_than_fit(traced):
    trace = traced(PLENTY, "processes", "1050").trace
    smallest = value(trace, "SELECT process_id FROM processes ORDER BY peak_resident_bytes LIMIT 1")
    parts = parts_of(page_of(trace, "--process", smallest))
    assert len(parts["index"]["processes"]["process_id"]) == 1051
    kept = set(parts["index"]["snapshots"]["process_id"])
    assert smallest in kept and 100 < len(kept) < 1051 and all(f"process-{id}" in parts for id in kept)


@pytest.mark.long
def test_more_stacks_than_fit(traced):
    trace = traced(PLENTY, "stacks", "10000").trace
    parts = parts_of(page_of(trace, "--at", "end"))
    usage = opening_snapshot(parts)["usage"]
    assert sum(usage["live_blocks"]) == 10000 and len(usage["stack_id"]) < 3000
    assert sum(usage["live_bytes"]) == value(trace, "SELECT live_bytes FROM snapshots WHERE kind = 'end'")
    assert set(usage["stack_id"]) - {None, 0} <= {stack[0] for stack in parts["stacks"]["stacks"]}


@pytest.mark.parametrize("command", ["html -o -", "export --format folded", "export --format openmetrics",
                                     "export --format pprof"])
def test_a_trace_cut_before_its_first_snapshot_is_still_read(traced, tmp_path, command):
    cut = tmp_path / "cut.frag"
    cut.write_bytes(traced(PLENTY, "blocks", "100").trace.read_bytes()[:70])
    assert "cut short" in fragtrace(*command.split(), cut).stderr
