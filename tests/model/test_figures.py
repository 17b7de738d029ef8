"""Totals, segments and leaks against the kernel and Valgrind."""
import re

import pytest

from support import MIB, need, printed, record, row, run, sql, value

SCENARIOS = ["scenarios/reserve_commit.c", "scenarios/survivors.c"]
PAGE = 4096


def marks(trace):
    return {mark["label"]: mark for mark in sql(trace, "SELECT * FROM snapshots WHERE kind = 'mark'")}


@pytest.mark.parametrize("name, allocator, flags", [
    *((name, allocator, ()) for name in SCENARIOS for allocator in ["glibc", "jemalloc"]),
    (SCENARIOS[0], "glibc", ("-m32",))])
def test_virtual_and_private_bytes_equal_the_kernels(traced, name, allocator, flags):
    result = traced(name, allocator=allocator, flags=flags)
    found = marks(result.trace)
    assert found.keys() == result.printed.keys()
    for label, mark in found.items():
        for figure in ["virtual", "private"]:
            assert mark[f"{figure}_bytes"] + mark[f"tracer_{figure}_bytes"] == result.printed[label][figure], label


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_programs_own_figures_are_those_of_an_untraced_run(traced, program, name):
    untraced = printed(run(program(name)).stdout)
    for label, mark in marks(traced(name).trace).items():
        for figure in ["virtual", "private"]:
            assert mark[f"{figure}_bytes"] == pytest.approx(untraced[label][figure], abs=MIB), label


def test_regions_and_holes_tile_the_address_space(traced):
    trace = traced("scenarios/survivors.c").trace
    ranges = sql(trace, """SELECT address, size_bytes FROM (
        SELECT snapshot_id, address, size_bytes FROM regions UNION ALL
        SELECT snapshot_id, address, size_bytes FROM holes WHERE scope = 'address_space')
        JOIN snapshots USING (snapshot_id) WHERE label = 'idle' ORDER BY address""")
    assert [r["address"] + r["size_bytes"] for r in ranges] == [r["address"] for r in ranges[1:]] + [(1 << 47) - PAGE]
    types = {r["type"] for r in sql(trace, "SELECT DISTINCT type FROM regions")}
    assert types >= {"heap", "stack", "image", "kernel", "tracer"}


def test_a_reservation_is_one_segment_through_commit_and_decommit(traced):
    trace = traced("scenarios/reserve_commit.c").trace
    assert row(trace, """SELECT size_bytes, peak_committed_bytes, recommitted_bytes, released_ns > 0 AS released
                         FROM segments WHERE function = 'reserve_segment'""") == {
        "size_bytes": 256 * MIB, "peak_committed_bytes": 64 * MIB, "recommitted_bytes": 32 * MIB, "released": 1}
    assert sql(trace, "SELECT reused_bytes FROM segments WHERE function = 'cycle_buffer'") == [
        {"reused_bytes": 8 * MIB}] * 10
    assert value(trace, """SELECT h.size_bytes FROM holes h JOIN snapshots USING (snapshot_id)
                           WHERE label = 'decommitted' AND scope = 'reservation'""") == 224 * MIB


def test_glibc_reuses_addresses_and_jemalloc_refills_purged_pages(traced):
    totals = "SELECT sum(reused_bytes) AS reused, sum(purged_bytes) AS purged, sum(refilled_bytes) AS refilled " \
             "FROM segments WHERE function = 'fill_buffer'"
    glibc = row(traced("model/refill.c").trace, totals)
    jemalloc = row(traced("model/refill.c", allocator="jemalloc").trace, totals)
    assert glibc == pytest.approx({"reused": 9 * 64 * MIB, "purged": 0, "refilled": 0}, abs=MIB)
    assert jemalloc == pytest.approx({"reused": 0, "purged": 10 * 64 * MIB, "refilled": 9 * 64 * MIB}, abs=4 * MIB)


@pytest.mark.parametrize("flags", [(), ("-m32",)])
def test_the_largest_free_region_is_the_one_found_by_bisection(traced, flags):
    result = traced("scenarios/no_room.c", flags=flags)
    assert marks(result.trace)["fragmented"]["largest_free_bytes"] == result.printed["largest"]["value"]


@pytest.mark.parametrize("flags", [(), ("-m32",), ("-m32", "-no-pie")])
@pytest.mark.parametrize("layout", ["setarch -R", "setarch -L", "prlimit --stack=unlimited"])
def test_the_largest_free_region_in_other_layouts(program, tmp_path, layout, flags):
    output = record(tmp_path / "run.frag", *layout.split(), program("scenarios/no_room.c", *flags)).stdout
    assert marks(tmp_path / "run.frag")["fragmented"]["largest_free_bytes"] == printed(output)["largest"]["value"]


def pages_in_window(ranges):
    return {page: permissions for start, end, permissions in ranges if 0x30000000 <= start < 0x30200000
            for page in range(start, end, PAGE)}


@pytest.mark.parametrize("seed", range(12))
def test_random_mapping_calls_give_the_kernels_map(program, tmp_path, seed):
    trace = tmp_path / "run.frag"
    maps = record(trace, program("model/random_maps.c"), seed, 50 * (seed + 1), status=-9).stdout
    expected = pages_in_window((int(start, 16), int(end, 16), permissions)
                               for start, end, permissions in re.findall(r"^(\w+)-(\w+) (\S+)", maps, re.M))
    regions = sql(trace, "SELECT r.* FROM regions r JOIN snapshots USING (snapshot_id) WHERE kind = 'end' AND derived")
    assert expected == pages_in_window((r["address"], r["address"] + r["size_bytes"], r["permissions"])
                                       for r in regions)
    assert value(trace, "SELECT sum(mapped_bytes) FROM segments WHERE function = 'random_call'") == len(expected) * PAGE


@pytest.mark.parametrize("command", [
    ["ls", "-l", "/usr/share/doc/bash"], ["grep", "-c", "-E", "ro+t", "/etc/passwd"],
    ["sed", "s/a\\(.\\)/\\1/g", "/etc/passwd"], ["tar", "-cf", "/dev/null", "/usr/share/common-licenses"],
], ids=lambda command: command[0])
def test_leaks_equal_valgrinds(tmp_path, command):
    summary = run(need("valgrind"), "--run-libc-freeres=no", "--run-cxx-freeres=no", *command).stderr
    size, blocks = re.search(r"in use at exit: (\d+) bytes in (\d+) blocks", summary.replace(",", "")).groups()
    record(tmp_path / "run.frag", *command)
    assert row(tmp_path / "run.frag", "SELECT sum(bytes) AS bytes, sum(blocks) AS blocks FROM leaks") == {
        "bytes": int(size), "blocks": int(blocks)}


def test_summaries_equal_the_rows_that_they_sum_up(tmp_path):
    trace = tmp_path / "run.frag"
    record(trace, "bash", "-c", "a=(1 2 3); (unset a; (echo $PWD); ls /); echo done | cat")
    assert value(trace, "SELECT count(*) FROM processes WHERE forked") >= 3
    for summary, detail in [
        ("SELECT snapshot_id, stack_id, live_bytes, live_blocks FROM site_usage",
         "SELECT snapshot_id, stack_id, sum(size_bytes), count(*) FROM blocks GROUP BY 1, 2"),
        ("SELECT snapshot_id, live_bytes, live_usable_bytes FROM snapshots WHERE live_blocks > 0",
         "SELECT snapshot_id, sum(size_bytes), sum(usable_bytes) FROM blocks GROUP BY 1"),
        ("SELECT process_id, stack_id, allocations, allocated_bytes FROM sites",
         "SELECT process_id, stack_id, count(*), sum(size_bytes) FROM allocations GROUP BY 1, 2"),
        ("SELECT process_id, stack_id, bytes, blocks FROM leaks",
         "SELECT process_id, stack_id, sum(size_bytes), count(*) FROM allocations WHERE freed_ns IS NULL "
         "GROUP BY 1, 2"),
        ("SELECT snapshot_id, resident_bytes FROM snapshots", "SELECT snapshot_id, sum(bytes) FROM ledger GROUP BY 1"),
        ("SELECT snapshot_id, sum(resident_bytes) FROM regions WHERE type <> 'tracer' AND snapshot_id IN "
         "(SELECT snapshot_id FROM snapshots WHERE exact AND kind = 'end') GROUP BY 1",
         "SELECT snapshot_id, sum(bytes) FROM ledger JOIN snapshots USING (snapshot_id) "
         "WHERE exact AND kind = 'end' AND category <> 'unknown' GROUP BY 1"),
    ]:
        left, right = ({tuple(r.values()) for r in sql(trace, query)} for query in (summary, detail))
        assert left and left == right, summary


def test_a_mapping_across_the_empty_heap_is_not_the_heap(program, tmp_path):
    trace = tmp_path / "run.frag"
    if record(trace, program("model/across_brk.c"), status=None).returncode == 77:
        pytest.skip("the heap begins right after the program's data")
    for view in "segments", "regions":
        assert sql(trace, f"SELECT DISTINCT type, path FROM {view} JOIN stacks USING (stack_id)"
                          " WHERE stacks.function = 'map_across'") == [{"type": "anonymous", "path": None}]
