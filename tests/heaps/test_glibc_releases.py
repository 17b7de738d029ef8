"""The walk under each release of glibc, and under the settings that change its heap's shape."""
import pytest

import debian
from conda import old_glibc_flags
from support import MIB, fragtrace, record, row, value
from walking import idle, ledger, verdict

STATES = "model/heap_states.c"


@pytest.fixture(scope="module", params=["system", *(pytest.param(each, marks=pytest.mark.long)
                                                    for each in ("2.28", "trixie", "unstable"))])
def flags(request, tmp_path_factory):
    """Those that make a program run on that glibc."""
    if request.param == "system":
        return ()
    if request.param == "2.28":
        return old_glibc_flags()
    return debian.flags_for(debian.libraries(tmp_path_factory.mktemp("libc"), request.param))


@pytest.mark.parametrize("kind, threads, settings", [
    ("mixed", 2, {"MALLOC_ARENA_TEST": "1"}), ("mixed", 2, {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=2"}),
    ("blocked_brk", 0, {}), ("shuffled", 1, {}), ("growing", 2, {}), ("impostors", 0, {})])
def test_the_walk_equals_mallinfo(program, trace, flags, kind, threads, settings):
    with idle(program(STATES, *flags), kind, threads, env=settings) as target:
        assert "Cannot tell" not in fragtrace("inspect", target.pid, "--heap", "-o", trace).stderr
        lines = target.finish()
    state = row(trace, "SELECT * FROM malloc_state")
    overcount = lines["in_use"]["value"] - state["in_use_bytes"]
    assert 0 <= overcount <= (16 * 1000 if kind == "growing" else 0), "2.43 adds 16 bytes at each mremap"
    assert state["trim_bytes"] == pytest.approx(lines["idle"]["anonymous"] - lines["trimmed"]["anonymous"], abs=MIB / 2)
    assert ledger(trace)["unknown"] == 0


def test_a_recording_reads_the_caches_after_a_block_has_grown(program, tmp_path, flags):
    record(tmp_path / "run.frag", program(STATES, *flags), "growing", 4)
    assert value(tmp_path / "run.frag", "SELECT thread_cache_bytes FROM malloc_state JOIN snapshots USING "
                                        "(snapshot_id) WHERE label = 'idle'") >= 4 * 64 * 7 * 512


def test_the_verdict_is_that_of_a_recorded_run(program, trace, tmp_path, flags):
    command = program(STATES, *flags), "survivors", 0
    with idle(*command) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
    record(tmp_path / "run.frag", *command)
    assert verdict(trace) == verdict(tmp_path / "run.frag", "--at", "idle")


def test_stacks_are_known_and_their_dead_parts_hold_nothing(program, trace, flags):
    with idle(program("model/dead_stacks.c", *flags)) as target:
        fragtrace("inspect", target.pid, "-o", trace)
        assert ledger(trace)["stack"] >= 2 * 256 * 1024 > ledger(trace)["mapped"]
        fragtrace("inspect", target.pid, "--heap", "--holders", "-o", trace)
    assert 390 <= value(trace, "SELECT blocks FROM reachability WHERE state = 'lost'") <= 400
