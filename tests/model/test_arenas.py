"""glibc's state at snapshots, against malloc_info and against really trimming."""
import re
from types import SimpleNamespace

import pytest

from support import MIB, PROGRAMS, PYTHON, printed, record, row, sql, value

IDLE = "snapshot_id = (SELECT snapshot_id FROM snapshots WHERE label = 'idle')"
WIDTHS = pytest.mark.parametrize("flags", [(), ("-m32",)], ids=["64", "32"])


def observe(trace, *command, env=None):
    result = record(trace, *command, env=env)
    lines = printed(result.stdout)
    return SimpleNamespace(
        state=row(trace, f"SELECT * FROM malloc_state WHERE {IDLE}"),
        arenas=sql(trace, f"SELECT * FROM arenas WHERE {IDLE} ORDER BY arena_id"),
        ledger={r["category"]: r["bytes"] for r in sql(trace, f"SELECT * FROM ledger WHERE {IDLE}")},
        top_bytes=value(trace, f"SELECT arena_top_bytes FROM snapshots WHERE {IDLE}"),
        info=result.stderr, anonymous=lines["idle"]["anonymous"],
        trimmed=lines["idle"]["anonymous"] - lines["trimmed"]["anonymous"])


@pytest.fixture
def states(program, tmp_path):
    return lambda kind, threads, flags=(), env=None: observe(
        tmp_path / "run.frag", program("model/heap_states.c", *flags), kind, threads, env=env)


@WIDTHS
@pytest.mark.parametrize("kind, threads", [
    ("mixed", 0), ("mixed", 3), ("fast_bins", 0), ("fast_bins", 1), ("large", 1)])
def test_what_a_trim_returns(states, flags, kind, threads):
    found = states(kind, threads, flags)
    assert found.trimmed > 4 * MIB
    assert found.state["trim_bytes"] == pytest.approx(found.trimmed, abs=MIB / 2)
    assert found.state["estimated_bytes"] == 0 and found.ledger["unknown"] == 0
    assert found.ledger["releasable"] - found.top_bytes == pytest.approx(found.trimmed, abs=MIB)
    assert [arena["threads"] for arena in found.arenas] == [1] * (threads + 1)


@pytest.mark.parametrize("kind, env, top_mib, setting, size", [
    ("tops", {}, 9.5, "mmap_threshold_bytes", 8 * MIB + 4096),
    ("padded", {"MALLOC_TOP_PAD_": str(16 * MIB)}, 16, "top_pad_bytes", 16 * MIB)])
def test_tops_that_a_trim_leaves(states, kind, env, top_mib, setting, size):
    found = states(kind, 3, env=env)
    assert found.state[setting] == size
    assert found.trimmed < MIB and found.state["trim_bytes"] < MIB
    assert found.top_bytes == sum(arena["top_bytes"] for arena in found.arenas[1:])
    assert found.top_bytes >= 3 * top_mib * MIB * 0.98
    assert found.top_bytes == pytest.approx(found.anonymous, abs=2 * MIB)


@WIDTHS
def test_thread_caches_are_not_releasable(states, flags):
    found = states("caches", 40, flags, env={"MALLOC_ARENA_MAX": "4"})
    without = states("caches", 40, flags, env={"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"})
    assert found.ledger["cached"] > 8 * MIB and without.ledger["cached"] < MIB / 2
    assert found.ledger["cached"] == pytest.approx(found.state["thread_cache_bytes"], rel=0.05)
    assert found.ledger["releasable"] < MIB and found.trimmed < MIB and found.ledger["unknown"] == 0
    assert (found.state["arena_max"], without.state["arena_max"], without.state["tcache_count"]) == (4, None, 0)
    assert sum(arena["threads"] for arena in found.arenas) == 41


def test_arenas_have_the_sizes_that_malloc_info_gives(states):
    found = states("large", 2)
    sizes = [int(size) for size in re.findall(r'<system type="current" size="(\d+)"', found.info)[:-1]]
    assert [arena["size_bytes"] for arena in found.arenas] == sizes[:1] + sizes[:0:-1]


def test_blocks_that_were_not_seen_are_unknown(states):
    found = states("unseen", 2)
    assert found.ledger["unknown"] == pytest.approx(2 * 8000 * 1008, rel=0.02)
    assert found.ledger["releasable"] < MIB and found.trimmed < MIB


def test_another_allocator_has_no_figures(traced):
    trace = traced("scenarios/arena_top.c", allocator="jemalloc").trace
    assert not sql(trace, "SELECT snapshot_id FROM malloc_state UNION SELECT snapshot_id FROM arenas")


def test_a_threaded_python(tmp_path):
    found = observe(tmp_path / "run.frag", PYTHON, PROGRAMS / "model/threaded.py")
    assert found.trimmed > 30 * MIB and found.state["trim_bytes"] == pytest.approx(found.trimmed, abs=MIB)
