"""Sanitizers, debuggers, limits and forks work as they would untraced."""
import signal

import pytest

from capture import MODES, is_whole, launcher, leaks, notes
from support import MIB, fragtrace, need, record, row, run, sql, value

CURRENT, FUTURE, ON_FAULT = 1, 2, 4  # of mlockall


@pytest.fixture
def disturbed(program):
    return program("capture/disturbed.c")


@pytest.mark.parametrize("compiler, sanitizer", [("clang", "thread"), ("clang", "memory"), ("clang", "address"),
                                                 ("gcc", "thread")])
def test_a_sanitized_program_starts(compiler, sanitizer, program, trace):
    built = program("capture/disturbed.c", f"-fsanitize={sanitizer}", compiler=need(compiler))
    # Older sanitizers cannot cope with the address randomisation of newer kernels.
    result = run("setarch", "-R", *launcher("record", trace), built, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert (result.stdout, result.stderr) == ("ok\n", "")


def test_a_guard_put_over_used_stack_is_not_read(disturbed, trace):
    record(trace, disturbed, "guard")
    assert leaks(trace)["leak_here"] == (60, 3)


def test_the_checking_allocator_reports_an_overrun(disturbed, trace):
    checking = {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": "3"}
    plain = run(disturbed, "overrun", env=checking, status=-signal.SIGABRT)
    assert plain.stderr in record(trace, disturbed, "overrun", env=checking, status=-signal.SIGABRT).stderr


@pytest.mark.parametrize("functions, patched", [(["munmap"], True), (["mmap", "_exit", "mremap", "brk"], False)])
def test_breakpoints_on_patched_functions(functions, patched, disturbed, trace):
    commands = ["set breakpoint pending on", *(f"break {name}" for name in functions), "break main", "run",
                "delete", "continue"]
    output = record(trace, need("gdb"), "-nx", "-batch", *(f"-ex={command}" for command in commands), disturbed).stdout
    assert "ok\n" in output and "exited normally" in output
    assert leaks(trace) == {"leak_here": (20, 1)}
    assert not patched or "breakpoint" not in notes(trace)


def test_a_subreaper_has_no_child_of_the_tracers(disturbed, trace):
    run(disturbed, "as-subreaper", *launcher("preload", trace), disturbed, "reap-all")
    assert is_whole(trace)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("flags, spare", [(CURRENT, 200_000), (CURRENT | FUTURE, 200_000), (CURRENT, -200_000),
                                          (CURRENT | FUTURE | ON_FAULT, 4_000_000)])
def test_mlockall_has_the_result_that_it_has_untraced(mode, flags, spare, program, trace):
    command = program("capture/locks_all.c")
    arguments = run(command, 0, 0, 0).stdout.strip(), spare, flags
    outcome, locked = run(command, *arguments).stdout.split()
    assert outcome == ("locked" if spare > 0 else "refused")
    traced_outcome, traced_locked = run(*launcher(mode, trace), command, *arguments).stdout.split()
    # The loader keeps a few more pages for the shim, and the stack may be deeper.
    assert traced_outcome == outcome and abs(int(traced_locked) - int(locked)) < 40_000


@pytest.mark.parametrize("name, call", [("mlock", "mlock"), ("mlockall", "mlock"), ("mmap", "mmap"), ("brk", "brk"),
                                        ("malloc", "malloc"), ("mremap", "mremap"), ("stack", "mmap")])
def test_the_limit_on_locked_memory_is_named(name, call, program, trace):
    record(trace, program("capture/refusals.c"), name)
    assert row(trace, "SELECT call, function, cause, limit_name, limit_bytes FROM failures") == {
        "call": call, "function": "is_refused", "cause": "rlimit", "limit_name": "RLIMIT_MEMLOCK", "limit_bytes": MIB}
    assert "RLIMIT_MEMLOCK" in fragtrace("report", trace).stdout


def test_the_limit_on_threads_is_named(program, trace):
    record(trace, program("capture/refusals.c"), "thread")
    assert row(trace, "SELECT call, function, cause, limit_name FROM failures") == {
        "call": "pthread_create", "function": "is_refused", "cause": "rlimit", "limit_name": "threads"}
    assert "RLIMIT_NPROC" in fragtrace("report", trace).stdout


def test_children_inherit_exactly_while_other_threads_allocate(traced):
    trace = traced("capture/busy_fork.c").trace
    exact = sql(trace, """SELECT unmatched_frees, complete FROM processes
                          WHERE process_id NOT IN (SELECT process_id FROM notes WHERE text GLOB '*approximate*')""")
    assert len(exact) > 25 and all(process == {"unmatched_frees": 0, "complete": 1} for process in exact)


def test_a_thread_that_fork_waits_for_is_let_go_and_the_child_says_so(traced):
    trace = traced("capture/fork_needs_lock.c").trace
    child = row(trace, "SELECT unmatched_frees, complete FROM processes WHERE process_id = 2")
    assert child == {"unmatched_frees": 1, "complete": 0} and "approximate" in notes(trace)


def test_a_raw_fork_is_noted_as_approximate(program, trace):
    record(trace, program("capture/faults.c"), "raw-fork", status=7)
    assert value(trace, "SELECT process_id FROM notes WHERE text GLOB '*approximate*'") == 2


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("arguments", [[], ["abort"]])
def test_a_thread_that_faults_during_the_last_snapshot_changes_no_status(program, trace, mode, arguments):
    run(program("capture/late_fault.c"), *arguments, status=3)
    run(*launcher(mode, trace), program("capture/late_fault.c"), *arguments, status=3)
    assert value(trace, "SELECT exit_status FROM processes") == 3 and is_whole(trace)
