"""Every way into every allocator is seen, once."""
import pytest

from capture import is_whole, launcher, leaks, notes
from support import ALLOCATORS, MIB, SHIM, fragtrace, printed, record, row, run, sql, under, value


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_all_twenty_operators(allocator, traced):
    trace = traced("capture/operators.cpp", allocator=allocator).trace
    found = sql(trace, """SELECT size_bytes FROM blocks JOIN snapshots USING (snapshot_id) JOIN frames USING (stack_id)
                          WHERE kind = 'end' AND depth = 0 AND function = 'leak_by_operators' ORDER BY 1""")
    assert [block["size_bytes"] for block in found] == list(range(1001, 1009))
    assert value(trace, "SELECT allocator FROM processes") == allocator
    assert is_whole(trace)


def test_jemalloc_usable_bytes_equal_its_statistics(traced):
    under("jemalloc")
    result = traced("capture/mallocx.c", flags=("-ljemalloc",))
    usable = {found["label"]: found["bytes"] for found in sql(result.trace, """
        SELECT label, (SELECT coalesce(sum(usable_bytes), 0) FROM blocks WHERE snapshot_id = s.snapshot_id) AS bytes
        FROM snapshots s WHERE kind = 'mark'""")}
    assert usable["after"] - usable["before"] == result.printed["after"]["value"] - result.printed["before"]["value"]
    assert leaks(result.trace) == {"leak_by_mallocx": (4 * sum(range(100, 10001, 100)), 400)}
    assert value(result.trace, "SELECT count(*) FROM failures") == 0


@pytest.mark.parametrize("allocator, prefix", [("tcmalloc", "tc"), ("mimalloc", "mi")])
def test_an_allocators_own_entry_points(allocator, prefix, traced):
    trace = traced("capture/own_api.c", prefix, allocator=allocator).trace
    assert leaks(trace) == {"leak_by_own_api": (3000, 2)}
    assert is_whole(trace)


def test_a_program_that_probes_for_jemalloc_finds_none(program, tmp_path):
    record(tmp_path / "run.frag", program("capture/own_api.c"), "none", status=0)


@pytest.mark.parametrize("order", [1, -1], ids=["shim-first", "allocator-first"])
def test_bare_preload_beside_an_allocator(order, program, tmp_path):
    preloads = ":".join([str(SHIM), under("jemalloc")["LD_PRELOAD"]][::order])
    run(*launcher("preload", tmp_path / "run.frag", shim=preloads), program("capture/operators.cpp"))
    assert leaks(tmp_path / "run.frag") == {"leak_by_operators": (sum(range(1001, 1009)), 8)}
    assert value(tmp_path / "run.frag", "SELECT allocator FROM processes") == "jemalloc"


def test_an_allocator_in_the_executable_is_reported_with_its_segments(traced):
    trace = traced("capture/own_malloc.c").trace
    assert value(trace, "SELECT blocks_visible FROM processes") == 0
    assert value(trace, """SELECT size_bytes FROM segments JOIN frames f USING (stack_id)
                           WHERE f.function = 'grow_own_heap'""") == 32 * MIB
    assert "executable" in fragtrace("report", trace).stdout


def test_a_program_built_with_address_sanitizer_runs(traced):
    assert leaks(traced("capture/crowd.c", flags=("-fsanitize=address",)).trace) == {"leak_once": (100, 1)}


@pytest.mark.parametrize("seed, allocator", list(enumerate([*ALLOCATORS, "glibc", "glibc"])))
def test_random_threads_against_a_shadow_table(seed, allocator, traced):
    result = traced("capture/shadow.c", str(seed), allocator=allocator)
    found = sql(result.trace, """SELECT label, address, size_bytes, usable_bytes FROM snapshots JOIN blocks b
        USING (snapshot_id) WHERE kind = 'mark'
        AND stack_id IN (SELECT stack_id FROM sites WHERE function = 'shadowed')""")
    assert sorted(" ".join(map(str, block.values())) for block in found) == sorted(result.output.splitlines())
    assert len(found) > 500 and is_whole(result.trace)


@pytest.mark.parametrize("level", ["code", "all"])
def test_where_patching_libc_is_refused(level, program, tmp_path):
    trace, confined = tmp_path / "run.frag", program("capture/confined.c")
    if run(confined, level, "true", status=None).returncode == 77:
        pytest.skip("this kernel has no PR_SET_MDWE")
    output = record(trace, confined, level, program("scenarios/survivors.c")).stdout
    found = row(trace, "SELECT virtual_bytes + tracer_virtual_bytes AS size FROM snapshots WHERE label = 'idle'")
    assert found["size"] == printed(output)["idle"]["virtual"]
    assert bool(notes(trace)) == (level == "all")
    assert is_whole(trace)
