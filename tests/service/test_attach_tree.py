"""`attach --tree`: a server with the workers that it has already."""
import json
import os
import signal

from attaching import attached, running
from capture import leaks, notes
from support import fragtrace, sql, suspend, value

PREFORK = "service/prefork.c"


def await_workers(tool):
    """What the tool says until it has attached to them all."""
    said = ""
    while "descendants too" not in said:
        line = tool.stderr.readline()
        assert line, said
        said += line
    return said


def test_old_and_new_workers_are_traced_and_released(program, trace):
    with running(program(PREFORK), 3) as server:
        old = server.ask("pids").split()
        with attached(server.pid, trace, "--tree") as tool:
            assert "tracing 3 of" in await_workers(tool)
            server.ask("leak")
            new = server.ask("replace").split()[0]
        server.ask("leak")
        with attached(server.pid, trace.with_name("again.frag"), "--tree") as tool:
            assert "tracing 3 of" in await_workers(tool)
    found = sql(trace, "SELECT pid, parent_id, unmatched_frees FROM processes ORDER BY process_id")
    assert found == [{"pid": int(pid), "parent_id": None if pid == server.pid else 1, "unmatched_frees": 0}
                     for pid in (server.pid, *old, new)]
    assert leaks(trace) == {"leak_in_worker": (3 * 1000 * 1024 + 1000 * 2000, 4000)}
    for pid in old[1:]:
        classes = json.loads(fragtrace("report", "--json", trace, "--pid", pid).stdout)["block_classes"]
        assert 1000 <= sum(each["blocks"] for each in classes) < 1010
        assert 2000 <= value(trace, f"""SELECT live_blocks FROM snapshots JOIN processes USING (process_id)
                                        WHERE pid = {pid} AND kind = 'end'""") < 2010


def test_without_it_the_workers_are_mentioned(program, trace):
    with running(program(PREFORK), 2) as server:
        assert "has 2 descendants" in fragtrace("attach", server.pid, "-o", trace, "--duration", "10ms").stderr
    assert "--tree" in notes(trace) and value(trace, "SELECT count(*) FROM processes") == 1


def test_a_worker_that_refuses_is_left_out(program, trace):
    with running(program(PREFORK), 2) as server:
        suspended, other = map(int, server.ask("pids").split())
        suspend(suspended)
        with attached(server.pid, trace, "--tree") as tool:
            assert "tracing 1 of" in await_workers(tool)
        os.kill(suspended, signal.SIGCONT)
        server.ask("leak")
    assert [each["pid"] for each in sql(trace, "SELECT pid FROM processes")] == [server.pid, other]
    assert f"Process {suspended} is left out" in notes(trace)


def test_the_duration_begins_once_all_have_joined(program, trace):
    with running(program(PREFORK), 5) as server:
        fragtrace("attach", "--tree", server.pid, "-o", trace, "--duration", "1ms")
    assert value(trace, "SELECT count(*) FROM processes") == 6


def test_an_early_end_leaves_no_worker_hooked(program, trace):
    with running(program(PREFORK), 20) as server:
        with attached(server.pid, trace, "--tree"):
            pass
        assert value(trace, "SELECT intact FROM recording") == 1
        assert value(trace, "SELECT count(*) FROM processes") == 21 or "ended before" in notes(trace)
        server.ask("leak")
