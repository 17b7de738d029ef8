"""The process outlives `attach`, however that ends, and a refusal leaves it as it was."""
import concurrent.futures
import contextlib
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from attaching import attached, request, running, start_attach
from support import (PROGRAMS, PYTHON, TOOL, fragtrace, need, need_calls_to_outlast_the_helper, run, suspend, value,
                     wait_until)

SERVICE = "attach/service.c"
CYCLES = [3, pytest.param(200, marks=pytest.mark.long)]


def cycle(pid, trace, count):
    for _ in range(count):
        assert "idle hooks" not in fragtrace("attach", pid, "-o", trace, "--duration", "10ms").stderr


def status(pid):
    return Path(f"/proc/{pid}/status").read_text()


def read_only_contents(pid, name):
    """What a module's unwritable pages hold: its code, symbols and bound addresses."""
    contents = []
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if name in line and line.split()[1] in ("r--p", "r-xp"):
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                contents.append(os.pread(memory.fileno(), end - start, start))
    return b"".join(contents)


@contextlib.contextmanager
def under_load(work):
    ending = threading.Event()

    def repeat():
        while not ending.is_set():
            work()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        load = pool.submit(repeat)
        try:
            yield
        finally:
            ending.set()
        load.result()


@pytest.mark.parametrize("mode", ["read", "epoll_wait", "nanosleep", "vectors"])
def test_the_borrowed_thread_goes_on_as_it_was(program, trace, mode):
    with running(program(SERVICE), mode) as service:
        cycle(service.pid, trace, 2)


def test_detaching_undoes_every_change(program, trace):
    with running(program(SERVICE, "-Wl,-z,now")) as service:
        address = service.ask("nothing")
        before = {name: read_only_contents(service.pid, name) for name in ("/service", "/libc.so", "/ld-linux")}
        with attached(service.pid, trace):
            assert service.ask("nothing") == address
            assert read_only_contents(service.pid, "/libc.so") != before["/libc.so"]
        assert all(contents == read_only_contents(service.pid, name) for name, contents in before.items())
        assert service.ask("leak") == address


@pytest.mark.parametrize("count", CYCLES)
def test_cycles_on_threads_that_malloc_and_mmap(program, trace, count):
    with running(program(SERVICE), "busy") as service:
        cycle(service.pid, trace, count)
        assert Path(f"/proc/{service.pid}/maps").read_text().count("memfd:") <= 8


@pytest.mark.parametrize("count", CYCLES)
def test_cycles_on_a_python_server(tmp_path, trace, count):
    with running(PYTHON, PROGRAMS / "attach/server.py", tmp_path / "socket") as server:
        with under_load(lambda: request(tmp_path / "socket", "/page")):
            cycle(server.pid, trace, count)


@pytest.mark.parametrize("count", CYCLES)
def test_cycles_on_redis(tmp_path, trace, count):
    rounds = []

    def redis(*words):
        return run(need("redis-cli"), "-s", tmp_path / "socket", *words, status=None).stdout.strip()

    def load():
        rounds.append(run("redis-benchmark", "-s", tmp_path / "socket", "-c", 4, "-n", 2000, "-q", "-r", 1000,
                          "eval", "redis.call('set', KEYS[1], 'v') return redis.call('incr', 'count')", 1,
                          "key:__rand_int__"))
    with subprocess.Popen([need("redis-server"), "--port", "0", "--save", "", "--unixsocket", tmp_path / "socket"],
                          stdout=subprocess.DEVNULL, cwd=tmp_path) as server:
        try:
            wait_until(lambda: redis("ping") == "PONG", "Redis to start")
            with under_load(load):
                cycle(server.pid, trace, count)
            assert int(redis("get", "count")) == 2000 * len(rounds)
            redis("shutdown", "nosave")
            assert server.wait(60) == 0
        finally:
            server.kill()


def kill_after_request(pid, trace, number):
    """strace kills attach as it is about to make that ptrace request on one of its threads."""
    return run(need("strace"), "-f", "-o", "/dev/null", "-e", "trace=ptrace", "-e",
               f"inject=ptrace:signal=KILL:when={number}", TOOL, "attach", pid, "-o", trace, "--duration", "10ms",
               status=None).returncode != 0


# Killed just as it stops a thread, attach cannot restart that thread's epoll_wait.
@pytest.mark.parametrize("mode, step", [("vectors", 41), ("epoll_wait", 41),
                                        pytest.param("vectors", 5, marks=pytest.mark.long)])
@pytest.mark.parametrize("earlier", [0, 1], ids=["loading", "joining"])
def test_being_killed_at_any_request_harms_nothing(program, trace, mode, step, earlier):
    if mode != "vectors":
        need_calls_to_outlast_the_helper()
    kills = 0
    for number in range(step, 300, step):
        with running(program(SERVICE), mode) as service:
            cycle(service.pid, trace, earlier)
            killed = kill_after_request(service.pid, trace, number)
            service.ask("leak")
        kills += killed
        if not killed:
            break
    assert kills > 0


@pytest.mark.parametrize("ending, mode", [(signal.SIGINT, "epoll_wait"), (signal.SIGKILL, "read")])
def test_a_second_attach_works_whenever_the_first_ended(program, trace, ending, mode):
    with running(program(SERVICE), mode) as service:
        for delay in (0.005, 0.01, 0.02, 0.04):
            with start_attach(service.pid, trace) as tool:
                time.sleep(delay)
                tool.send_signal(ending)
                tool.communicate()
        with start_attach(service.pid, trace) as tool:
            assert "tracing process" in tool.stderr.readline()
            tool.send_signal(ending)
            tool.communicate()
        for _ in range(3):
            service.ask("leak")
        with attached(service.pid, trace):
            service.ask("leak")
    assert value(trace, "SELECT sum(allocations) FROM sites WHERE function = 'leak_later'") == 1000


def assert_refused(pid, trace, *phrases):
    maps = Path(f"/proc/{pid}/maps").read_text()
    said = fragtrace("attach", pid, "-o", trace, status=125).stderr
    assert all(phrase in said for phrase in phrases), said
    assert not trace.exists() and Path(f"/proc/{pid}/maps").read_text() == maps


@pytest.mark.parametrize("flags, mode, cause, remedy", [
    (["-static"], "idle", "statically linked", "fragtrace inspect"),
    (["-m32"], "idle", "32-bit", "fragtrace record"),
    pytest.param([], "coroutine", "small stack", "inspect --heap", marks=pytest.mark.long)])
def test_a_refusal_names_the_cause_and_the_remedy(program, trace, flags, mode, cause, remedy):
    with running(program(SERVICE, *flags), mode) as service:
        service.ask("nothing")
        assert_refused(service.pid, trace, cause, remedy)


def test_a_process_that_is_taken_is_refused(program, tmp_path, trace):
    with running(program(SERVICE)) as service:
        service.ask("nothing")
        suspend(service.pid)
        assert_refused(service.pid, trace, "suspended", "kill -CONT")
        os.kill(service.pid, signal.SIGCONT)
        with subprocess.Popen([need("strace"), "-qo", "/dev/null", "-p", str(service.pid)]) as tracer:
            wait_until(lambda: f"TracerPid:\t{tracer.pid}" in status(service.pid), "strace")
            assert_refused(service.pid, trace, f"process {tracer.pid} is tracing it")
            tracer.terminate()
        with attached(service.pid, tmp_path / "first.frag"):
            assert_refused(service.pid, trace, "another `fragtrace attach`")
    with running(TOOL, "record", "-o", tmp_path / "first.frag", "--", program(SERVICE)) as launcher:
        launcher.ask("nothing")
        child = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()[0]
        assert_refused(child, trace, "fragtrace record")


@pytest.mark.parametrize("word, message", [("nginx", "is not a pid"), ("2147483647", "there is no process")])
def test_a_wrong_pid_is_explained(trace, word, message):
    assert message in fragtrace("attach", word, "-o", trace, status=125).stderr
