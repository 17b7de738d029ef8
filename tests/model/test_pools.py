"""Annotated pools, compared with the sample pool's own counters."""
import json

import pytest

from support import PROGRAMS, PYTHON, fragtrace, printed, record, run, sql, value

SAMPLE = "pools/segments.c"
SEGMENT = 64 << 10
FIGURES = ["capacity_bytes", "used_bytes", "segments", "fresh", "reused"]
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wundef", "-Werror")


def assert_figures_match(trace, counters):
    rows = sql(trace, f"SELECT label, {', '.join(FIGURES)} FROM pools JOIN snapshots USING (snapshot_id) "
                      "WHERE name = 'buffers' AND kind = 'mark'")
    assert {row["label"]: row for row in rows} == counters


def leaks(trace):
    rows = sql(trace, "SELECT process_id, name, kind, function, sum(count), sum(bytes) FROM pool_leaks "
                      "GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4")
    return [tuple(row.values()) for row in rows]


@pytest.mark.parametrize("mode", ["plain", "threads", "fork", "misuse"])
def test_figures_equal_the_pools_own(traced, mode):
    recording = traced(SAMPLE, mode)
    assert recording.printed["busy"]["reused"] == 60
    assert_figures_match(recording.trace, recording.printed)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ("-O0",)),
    ("gcc", ("-fno-pie", "-no-pie")),
    ("gcc", ("-m32", "-fno-pie", "-no-pie")),
    ("g++", ("-std=c++17",)),
    ("clang", ("-fno-pie", "-no-pie")),
    ("clang++", ("-Wno-deprecated",)),
])
def test_the_header_needs_no_library_and_gives_no_warning(program, tmp_path, compiler, flags):
    executable = program(SAMPLE, *STRICT, *flags, compiler=compiler)
    assert "libfragtrace" not in run("readelf", "--dynamic", executable).stdout
    untraced = run(executable).stdout
    assert record(tmp_path / "run.frag", executable).stdout == untraced
    assert_figures_match(tmp_path / "run.frag", printed(untraced))


def test_what_is_never_given_back_is_listed_by_stack(traced):
    assert leaks(traced(SAMPLE, "plain", flags=("-foptimize-sibling-calls",)).trace) == [
        (1, "buffers", "pool", "open_pool", 1, 13 * SEGMENT),
        (1, "buffers", "segment", "take", 3, 3 * SEGMENT),
    ]


def test_a_child_answers_only_for_what_it_took(traced):
    assert leaks(traced(SAMPLE, "fork").trace)[2:] == [(2, "buffers", "segment", "take", 2, 2 * SEGMENT)]


def test_nothing_is_counted_twice(traced):
    trace = traced(SAMPLE, "plain").trace
    at = "FROM pools JOIN snapshots USING (snapshot_id) WHERE kind IN ('mark', 'end') AND"
    assert sql(trace, f"SELECT used_bytes, blocks, block_bytes {at} label = 'busy'") == [
        {"used_bytes": 60 * SEGMENT, "blocks": 60, "block_bytes": 60 * 50}]
    assert sql(trace, f"SELECT used_bytes, blocks, segments {at} name = 'scratch'") == [
        {"used_bytes": 9 * 40, "blocks": 9, "segments": 0}]
    assert value(trace, "SELECT live_bytes FROM snapshots WHERE label = 'busy'") // SEGMENT == 100


def test_misuse_is_reported_and_harms_nothing(traced, program):
    recording = traced(SAMPLE, "misuse")
    assert recording.output == run(program(SAMPLE), "misuse").stdout
    rows = sql(recording.trace, "SELECT kind, name, function, sum(count) FROM pool_misuse GROUP BY 1, 2, 3")
    assert [tuple(row.values()) for row in rows] == [
        ("double_create", "buffers", "misuse", 1),
        ("double_free", "buffers", "misuse", 1),
        ("double_return", "buffers", "misuse", 2),
        ("double_take", "buffers", "misuse", 1),
        ("unknown_pool", None, "misuse", 2),
    ]
    assert value(recording.trace, "SELECT complete FROM processes") == 1
    report = fragtrace("report", recording.trace).stdout
    assert "buffers" in report and "misuse" in report


def test_another_language_calls_the_exported_functions(tmp_path):
    name = "caf\u00e9 \x1b[31m\"x\""
    script = f"""
from ctypes import CDLL, c_size_t as size, c_void_p as pointer
api = CDLL(None)
api.fragtrace_pool_create(pointer(7), {name.encode()!r}, size(1 << 40))
api.fragtrace_pool_alloc(pointer(7), pointer(0), size(10))
api.fragtrace_pool_segment_fresh(pointer(7), pointer(0), size(4096))
api.fragtrace_pool_alloc(pointer(7), pointer(4090), size(16))
api.fragtrace_mark(b"made")
api.fragtrace_pool_destroy(pointer(7))
"""
    trace = tmp_path / "run.frag"
    record(trace, PYTHON, "-c", script)
    assert sql(trace, "SELECT name, capacity_bytes, used_bytes FROM pools JOIN snapshots USING (snapshot_id) "
                      "WHERE label = 'made'") == [{"name": name, "capacity_bytes": 1 << 40, "used_bytes": 4106}]
    assert sql(trace, "SELECT kind, bytes FROM pool_leaks") == [{"kind": "segment", "bytes": 4096}]
    assert "\x1b" not in fragtrace("report", trace, "--at", "made").stdout
    assert json.loads(fragtrace("report", trace, "--at", "made", "--json").stdout)["pools"][0]["name"] == name


@pytest.mark.parametrize("seed", range(3))
def test_random_calls_agree_with_a_plain_model(tmp_path, seed):
    trace = tmp_path / "run.frag"
    expected = printed(record(trace, PYTHON, PROGRAMS / "pools/random_calls.py", seed).stdout)
    misuse = sql(trace, "SELECT kind, sum(count) AS count FROM pool_misuse GROUP BY kind")
    assert {"label": "misuse", **{row["kind"]: row["count"] for row in misuse}} == expected.pop("misuse")
    assert sql(trace, "SELECT label, used_bytes, segments, blocks, block_bytes FROM pools JOIN snapshots "
                      "USING (snapshot_id) WHERE kind = 'mark' ORDER BY snapshot_id") == list(expected.values())
