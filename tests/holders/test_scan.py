"""record --holders: which blocks are lost, and what holds the others."""
import os
import re
import resource

import pytest

from support import PROGRAMS, PYTHON, SHIM, fragtrace, need, printed, record, row, run, sql, under, value

PLANTED = "holders/planted.c"
AT_END = "snapshot_id IN (SELECT snapshot_id FROM snapshots WHERE kind = 'end')"


def scan(folder, *command, **options):
    record(folder / "run.frag", *command, flags=["--holders"], **options)
    return folder / "run.frag"


def lost(trace, where=AT_END):
    return {(each["function"], each["state"]): each["blocks"] for each in sql(
        trace, f"SELECT function, state, sum(blocks) AS blocks FROM reachability WHERE state != 'reachable' AND {where}"
               " GROUP BY 1, 2")}


def valgrind_lost_bytes(*command, **options):
    """Its own mappings lie low by default, where small integers look like pointers."""
    log = run(need("valgrind"), "--leak-check=summary", "--aspace-minaddr=0x1ff000000", "--run-libc-freeres=no",
              "--run-cxx-freeres=no", *command, **options).stderr
    return sum(int(figure.replace(",", "")) for figure in re.findall(r"(?:definitely|indirectly) lost: ([\d,]+)", log))


def lost_bytes(trace):
    return value(trace, f"SELECT total(bytes) FROM reachability WHERE state != 'reachable' AND {AT_END}")


def test_lost_blocks_among_held_ones(program, tmp_path):
    trace = scan(tmp_path, program("diagnoses/lost_among_held.cpp"))
    assert lost(trace) == {("parse_header", "lost"): 2000}
    payloads = sql(trace, "SELECT holder, kind, blocks, path FROM holders WHERE function = 'make_payload' ORDER BY 1")
    assert [(each["holder"], each["kind"], each["blocks"]) for each in payloads] == [
        ("audit_log", "global", 10000), ("sessions", "global", 1000)]
    assert payloads[0]["path"].endswith(" -> main -> make_payload")
    by_state = f"SELECT state, sum({{}}) AS bytes FROM {{}} WHERE {AT_END} GROUP BY 1"
    assert sql(trace, by_state.format("size_bytes", "blocks")) == sql(trace, by_state.format("bytes", "reachability"))


@pytest.mark.parametrize("allocator, flags", [("glibc", ()), ("glibc", ("-O0",)), ("glibc", ("-m32",)),
                                              ("jemalloc", ())])
def test_planted_leaks_and_odd_holders(program, tmp_path, allocator, flags):
    trace = scan(tmp_path, program(PLANTED, *flags), "oddly", env=under(allocator))
    assert lost(trace) == {
        ("lose_list", "lost"): 1, ("lose_list", "indirect"): 99, ("lose_cycle", "lost"): 1,
        ("lose_cycle", "indirect"): 1, ("lose_with_owner", "lost"): 1, ("lose_large", "lost"): 1,
        ("lose_on_ended_stack", "lost"): 1, ("lose_last", "lost"): 1}
    held = {each["bytes"]: each for each in sql(trace, "SELECT * FROM holders")}
    assert [held[size]["holder"] for size in (401, 402, 403, 409, 410)] == ["plain", "inside", None, "tagged", "roomy"]
    assert [held[size]["kind"] for size in (400, 403, 404, 405, 406)] == [
        "thread", "several", "mapping", "thread", "thread"]
    assert held[400]["holder"] == f"thread {value(trace, 'SELECT pid FROM processes')}" != held[405]["holder"]
    assert row(trace, "SELECT holder, blocks, path FROM holders WHERE function = 'keep_in_queue'") == {
        "holder": "queue", "blocks": 50, "path": "keep_in_queue"}


def test_an_old_pointer_under_a_blocks_last_bytes_holds_nothing(program, tmp_path):
    assert lost(scan(tmp_path, program("holders/torn.c"))) == {("lose_table", "lost"): 1}


@pytest.mark.parametrize("allocator", ["tcmalloc", "mimalloc"])
def test_other_allocators(program, tmp_path, allocator):
    found = lost(scan(tmp_path, program(PLANTED), "oddly", env=under(allocator)))
    assert found.get(("lose_list", "lost"), 0) + found["lose_list", "indirect"] >= 90
    assert all(function.startswith("lose_") for function, _ in found)


@pytest.mark.long
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
@pytest.mark.parametrize("name", ["planted", "perl", "as"])
def test_lost_bytes_agree_with_valgrind(program, tmp_path, name, allocator):
    command = {"planted": [program(PLANTED)], "perl": [need("perl"), "-e", "my %h = map { $_ => [$_] } 1 .. 1000"],
               "as": [need("as"), "-o", tmp_path / "empty.o", "/dev/null"]}[name]
    expected = valgrind_lost_bytes(*command)
    assert expected > 0
    assert lost_bytes(scan(tmp_path, *command, env=under(allocator))) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
@pytest.mark.parametrize("marks", [10, pytest.param(200, marks=pytest.mark.long)])
def test_nothing_reachable_is_lost_while_threads_pass_blocks(program, tmp_path, allocator, marks):
    trace = scan(tmp_path, program("holders/passing.c"), 1, marks, env=under(allocator))
    assert value(trace, "SELECT count(*) FROM scans") == marks + 1
    assert {function for function, _ in lost(trace, "1")} == {"lose_one"}
    assert sql(trace, "SELECT * FROM snapshots s JOIN scans USING (snapshot_id) WHERE live_blocks - 4 >"
                      " (SELECT sum(blocks) FROM reachability r WHERE r.snapshot_id = s.snapshot_id)") == []


def test_a_child_answers_only_for_its_own_blocks(program, tmp_path):
    trace = scan(tmp_path, program("holders/forking.c"))
    assert sql(trace, "SELECT forked, sum(blocks) AS blocks FROM reachability JOIN snapshots USING (snapshot_id)"
                      " JOIN processes USING (process_id) WHERE state = 'lost' GROUP BY 1") == [
        {"forked": 0, "blocks": 3}, {"forked": 1, "blocks": 5}]
    assert value(trace, "SELECT holder FROM holders WHERE bytes = 999") == "table"
    assert value(trace, "SELECT blocks FROM holders WHERE kind = 'parent'") == 3


def test_the_variable_under_a_bare_preload(program, tmp_path):
    trace = tmp_path / "run.frag"
    run(program(PLANTED), env={"LD_PRELOAD": str(SHIM), "FRAGTRACE_OUTPUT": str(trace), "FRAGTRACE_HOLDERS": "1"})
    assert lost(trace)["lose_list", "indirect"] == 99


def test_without_the_option_no_state_is_known(traced):
    trace = traced(PLANTED).trace
    assert sql(trace, "SELECT DISTINCT state FROM blocks") == [{"state": None}]
    assert sql(trace, "SELECT * FROM reachability") == []


def assert_refused(trace, reason):
    assert reason in value(trace, "SELECT text FROM notes WHERE text LIKE '%not scanned%'")
    assert sql(trace, "SELECT * FROM scans JOIN snapshots USING (snapshot_id) WHERE kind = 'mark'") == []
    assert value(trace, "SELECT min(complete) FROM processes") == 1


def test_a_process_that_a_debugger_has_is_not_scanned(program, tmp_path):
    assert_refused(scan(tmp_path, program("holders/debugged.c")), "is tracing it")


def test_a_scan_that_would_not_fit_is_refused(program, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))
    result = record(tmp_path / "run.frag", program("holders/hoarding.c"), 170, 1 << 20, flags=["--holders"],
                    preexec_fn=limit)
    assert printed(result.stdout)["full"]["resident"] > 170 << 20
    assert_refused(tmp_path / "run.frag", "the scan needs")


def test_no_contents_reach_the_database(tmp_path):
    trace = scan(tmp_path, PYTHON, "-c", "kept = [b'sec' + b'ret' * n for n in range(1, 500)]")
    fragtrace("load", "--full", trace, "-o", tmp_path / "run.db")
    assert value(trace, "SELECT count(*) FROM scans") == 1
    assert b"retretret" not in (tmp_path / "run.db").read_bytes()


@pytest.mark.parametrize("allocator, flags", [("glibc", ()), ("glibc", ("-m32",)), ("jemalloc", ())])
def test_packed_pointers_and_those_that_the_kernel_keeps(program, tmp_path, allocator, flags):
    trace = scan(tmp_path, program("holders/disguised.c", *flags), env=under(allocator))
    assert lost(trace) == {("lose_one", "lost"): 1}
    held = {each["holder"] for each in sql(trace, "SELECT holder FROM holders")}
    assert held >= {"packed_list", "an epoll instance", "a timer"}
    assert flags or held >= {"bit_field", "counted", "compact", "tagged_small", "six_bytes"}


def test_a_new_threads_argument_is_never_lost(program, tmp_path):
    """THREAD_RUNS sets the number of runs. Before the first instruction of a thread, only the shim has its argument."""
    for _ in range(int(os.environ.get("THREAD_RUNS", 5))):
        assert lost(scan(tmp_path, program("faults/thread_argument_lost.c"))) == {}
    assert lost(scan(tmp_path, program("holders/unstarted.c")), "1") == {}


def test_a_process_is_scanned_after_its_main_thread_has_left(program, tmp_path):
    trace = scan(tmp_path, program("faults/main_thread_gone.c"))
    assert value(trace, f"SELECT count(*) FROM scans WHERE {AT_END}") == 1 and lost(trace) == {}
    assert "global" in {each["kind"] for each in sql(trace, "SELECT kind FROM holders")}


@pytest.mark.long
@pytest.mark.parametrize("flags", [[], ["-buildmode=pie", "-ldflags=-s"]])
def test_go_is_scanned_at_its_exit(tmp_path, flags):
    run(need("go"), "build", *flags, "-o", tmp_path / "forgetting", PROGRAMS / "holders/forgetting.go", timeout=600)
    trace = scan(tmp_path, tmp_path / "forgetting", status=3)
    assert 98000 <= lost_bytes(trace) <= 100000
    assert value(trace, f"SELECT state FROM blocks WHERE size_bytes = 777 AND {AT_END}") == "reachable"
