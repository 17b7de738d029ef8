"""`attach` begins with what `inspect --heap` finds."""
import pytest

from attaching import attached
from support import MIB, PYTHON, fragtrace, need_walkable, row, sql, under, value
from walking import idle, ledger

LAST = "snapshot_id = (SELECT max(snapshot_id) FROM snapshots)"
SCRIPT = """import json, sys, threading, time, ssl, decimal
threading.stack_size(1 << 20)
threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
kept = [str(n) * 3 for n in range(200000)] + [bytes(1000) for _ in range(5000)]
print(json.dumps({"label": "idle"}), flush=True)
sys.stdin.read()
"""


def ledger_of_attach(pid, trace):
    with attached(pid, trace):
        pass
    return {r["category"]: r["bytes"] for r in sql(trace, f"SELECT * FROM ledger WHERE {LAST}")}


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc", "mimalloc"])
def test_the_ledgers_agree(program, trace, tmp_path, allocator):
    need_walkable(allocator)
    command = (PYTHON, "-c", SCRIPT) if allocator == "glibc" else (program("model/slab_states.c"), "survivors", 1)
    with idle(*command, env=under(allocator) | {"MALLOC_CONF": "dirty_decay_ms:-1"}) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        found = ledger_of_attach(target.pid, tmp_path / "attached.frag")
        target.finish()
    walked = ledger(trace)
    # Python's older small objects are `mapped` to attach.
    groups = [("live", "pinned", "releasable", "mapped")] if allocator == "glibc" else [
        ("live",), ("pinned",), ("releasable",), ("mapped",)]
    for group in *groups, ("static",), ("stack",), ("unknown",):
        assert sum(map(found.get, group)) == pytest.approx(sum(map(walked.get, group)), abs=MIB), group


def test_memory_that_was_not_read_is_no_hole(program, trace):
    with idle(program("model/heap_states.c"), "own_brk", 0) as target:
        with attached(target.pid, trace):
            pass
    assert value(trace, "SELECT max(bytes) FROM ledger WHERE category = 'releasable'") == 0
    report = " ".join(fragtrace("report", trace).stdout.split())
    assert "before tracing began are unknown" in report and "Nothing wrong" not in report
    assert value(trace, "SELECT count(*) FROM holes WHERE scope = 'heap'") == 0
    assert row(trace, "SELECT max(largest_hole_bytes) AS largest, max(holes) AS holes FROM heaps") == {
        "largest": None, "holes": None}
