"""`inspect --heap` and `--core`, against mallinfo2, a real trim and a recorded run."""
import os

import pytest

from support import BUILD, MIB, PROGRAMS, PYTHON, ROOT, fragtrace, record, row, sql, value
from walking import BLOCKS, dump, gcore, idle, ledger, verdict

STATES = "model/heap_states.c"


@pytest.mark.parametrize("flags", [(), ("-m32",)], ids=["64", "32"])
@pytest.mark.parametrize("kind, threads", [("mixed", 0), ("mixed", 3), ("fast_bins", 1), ("large", 1), ("caches", 9)])
def test_the_walk_equals_mallinfo_and_predicts_a_trim(program, trace, flags, kind, threads):
    with idle(program(STATES, *flags), kind, threads) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        lines = target.finish()
    state, found = row(trace, "SELECT * FROM malloc_state"), ledger(trace)
    assert state["in_use_bytes"] == lines["in_use"]["value"]
    assert state["trim_bytes"] == pytest.approx(lines["idle"]["anonymous"] - lines["trimmed"]["anonymous"], abs=MIB / 2)
    assert found["unknown"] == 0 and value(trace, "SELECT coverage FROM processes") == "heap"
    assert row(trace, "SELECT sum(bytes) AS live, sum(pinned_bytes) AS pinned FROM block_classes") == {
        "live": value(trace, "SELECT live_bytes FROM snapshots"), "pinned": pytest.approx(found["pinned"], rel=0.05)}


@pytest.mark.parametrize("kind, threads", [("mixed", 3), ("caches", 9)])
def test_it_finds_the_blocks_that_were_recorded(program, trace, tmp_path, kind, threads):
    recorded = tmp_path / "run.frag"
    with idle(program(STATES), kind, threads, env={
            "LD_PRELOAD": str(BUILD / "lib/libfragtrace.so"), "FRAGTRACE_OUTPUT": str(recorded)}) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        target.finish()
    query = "SELECT address, usable_bytes FROM blocks JOIN snapshots USING (snapshot_id) WHERE {} ORDER BY 1".format
    assert sql(trace, query("1")) == sql(recorded, query("label = 'idle'"))


@pytest.mark.parametrize("name, words", [(STATES, ("mixed", 0)), (STATES, ("tops", 3)), (STATES, ("caches", 90)),
                                         (STATES, ("survivors", 0)), (None, ())])
def test_the_verdict_is_that_of_a_recorded_run(program, trace, tmp_path, name, words):
    command = (program(name), *words) if name else (PYTHON, PROGRAMS / "model/threaded.py")
    with idle(*command) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        lines = target.finish()
    record(tmp_path / "run.frag", *command)
    kind, cause = verdict(tmp_path / "run.frag", "--at", "idle")
    assert verdict(trace) == (kind, cause) and cause is not None
    assert value(trace, "SELECT trim_bytes FROM malloc_state") == pytest.approx(
        lines["idle"]["anonymous"] - lines["trimmed"]["anonymous"], abs=MIB)


def test_it_leaves_open_whether_arenas_were_full_at_once(trace, tmp_path):
    """Threads that took turns leave the same heap as those that did not, and only then does one arena help."""
    command = PYTHON, PROGRAMS / "model/threaded.py", "turns"
    with idle(*command) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        target.finish()
    record(tmp_path / "run.frag", *command)
    assert verdict(tmp_path / "run.frag", "--at", "idle") == ("releasable", "arenas")
    assert verdict(trace) == ("releasable", "survivors")
    assert "MALLOC_ARENA_MAX would save some; only a recording" in " ".join(fragtrace("report", trace).stdout.split())


@pytest.mark.parametrize("threads", [0, 2])
def test_a_busy_process_is_walked_and_unharmed(program, trace, threads):
    with idle(program("model/busy_heap.c"), threads, asleep=False) as target:
        doubts = sum("Cannot tell" in fragtrace("inspect", target.pid, "--heap", "-o", trace).stderr for _ in range(6))
        target.finish()
    assert doubts <= 2


@pytest.mark.parametrize("flags", [(), ("-s", "-no-pie")], ids=["pie", "stripped"])
@pytest.mark.parametrize("source", ["process", "core"])
def test_types_and_holders(program, trace, tmp_path, flags, source):
    with idle(program("model/objects.cpp", *flags)) as target:
        words = (target.pid, "--heap") if source == "process" else ("--core", gcore(target.pid, tmp_path))
        fragtrace("inspect", *words, "--holders", "-o", trace)
    assert sql(trace, "SELECT type, blocks FROM block_classes WHERE type NOTNULL ORDER BY 1") == [
        {"type": "shop::Order", "blocks": 20000}, {"type": "shop::Refund", "blocks": 10000}]
    assert 495 <= value(trace, "SELECT blocks FROM reachability WHERE state = 'lost'") <= 500
    holder = row(trace, "SELECT holder, blocks FROM holders ORDER BY bytes DESC LIMIT 1")
    assert holder["holder"] == ("unnamed data of objects" if flags else "orders")
    assert 29950 <= holder["blocks"] <= 30001, "a stale pointer gives a block a second holder"
    text = fragtrace("report", trace).stdout
    assert "shop::Refund" in text and holder["holder"] in text and "stack is unknown" not in text
    assert text.splitlines()[0].endswith(" when inspected")


@pytest.mark.parametrize("flags", [(), ("-m32",)], ids=["64", "32"])
@pytest.mark.parametrize("writer", ["gdb", "kernel"])
def test_a_core_gives_the_same_blocks(program, trace, tmp_path, flags, writer):
    with idle(program(STATES, *flags), "mixed", 1, cwd=tmp_path) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        core = dump(writer, target, tmp_path)
    assert "does not say which pages" in fragtrace("inspect", "--core", core, cwd=tmp_path).stderr
    dumped = tmp_path / f"fragtrace.{target.pid}.frag"
    assert row(dumped, BLOCKS) == row(trace, BLOCKS)
    assert ledger(dumped)["releasable"] == pytest.approx(ledger(trace)["releasable"], abs=MIB)
    assert value(dumped, "SELECT in_use_bytes FROM malloc_state") == target.printed["in_use"]["value"]

    os.truncate(core, core.stat().st_size // 2)
    cut = fragtrace("inspect", "--core", core, "-o", trace, status=2 if writer == "gdb" else 0)
    assert "cut short" in cut.stderr


@pytest.mark.parametrize("kind, reason", [("overrun", "impossible size"), ("own_brk", "called sbrk"),
                                          ("written_after_free", "free lists of arena 0")])
def test_it_cannot_tell(program, trace, kind, reason):
    with idle(program(STATES), kind, 0) as target:
        assert reason in fragtrace("inspect", target.pid, "--heap", "-o", trace).stderr
    assert value(trace, "SELECT live_bytes FROM snapshots") is None
    text = " ".join(fragtrace("report", trace).stdout.split())
    assert "Cannot tell" in text and reason in text and "Nothing wrong" not in text


def test_bad_input(tmp_path):
    (tmp_path / "empty").touch()
    for words, message in [(["--core", "empty"], "not a core"), (["--core", PYTHON], "not a core"),
                           (["--core", "."], "not a regular file"), (["--core", "gone"], "No such file"),
                           ([], "either a PID or"), ([os.getpid(), "--core", "empty"], "either a PID or"),
                           ([os.getpid(), "--holders"], "add --heap")]:
        assert message in fragtrace("inspect", *words, status=2, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == ["empty"]


@pytest.mark.parametrize("seed", sorted((ROOT / "tests/fuzz/core_corpus").iterdir()), ids=lambda seed: seed.name)
def test_the_fuzzers_seeds_can_be_walked(trace, seed):
    fragtrace("inspect", "--core", seed, "-o", trace)
    assert value(trace, "SELECT count(*) FROM blocks") >= 10
