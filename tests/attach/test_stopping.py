"""A process that is stopped, or lends a thread, gives the results that it would have given.

STOPS sets how many times each test stops its process, and RUNS how often each faulty case is run.
"""
import os
import subprocess
import time
from pathlib import Path

import pytest

from attaching import running
from support import TOOL, fragtrace, value, wait_until

STOPS = int(os.environ.get("STOPS", 4))
RUNS = int(os.environ.get("RUNS", 1))
CALLS = "attach/blocked_calls.c"
PLACES = "attach/hard_places.c"


@pytest.fixture
def stop(tmp_path):
    """stop(way, pid) stops the process once in that way."""
    def once(way, pid, **options):
        flags = {"inspect": ["--heap"], "attach": ["--duration", "1ms"]}[way]
        return fragtrace(way, pid, "-o", tmp_path / "run.frag", *flags, **options).stderr
    return once


def stop_until_all_time_out(service, stop):
    """The stops come more often than a timeout, so one that started anew would never end."""
    for _ in range(STOPS):
        service.ask("step")
        stop()
    wait_until(lambda: stop() and service.ask("step") == "\n", "the timed calls to time out", 60)


@pytest.mark.parametrize("way", ["inspect", "attach"])
def test_every_blocking_call_gives_its_usual_result(program, stop, way):
    with running(program(CALLS)) as service:
        stop_until_all_time_out(service, lambda: stop(way, service.pid))


def test_scans_leave_blocking_calls_alone(program, tmp_path):
    with running(TOOL, "record", "--holders", "-o", tmp_path / "run.frag", "--", program(CALLS)) as launcher:
        for _ in range(STOPS):
            launcher.ask("step")
            fragtrace("mark", launcher.pid, "stop")


@pytest.mark.parametrize("call", ["pipe-writev", "recv", "epoll", *(
    pytest.param(call, marks=pytest.mark.long) for call in ("timed-recv", "inline-epoll", "signal", "poll", "sleep"))])
def test_a_borrowed_thread_finishes_its_call(program, stop, call):
    with running(program(CALLS), call) as service:
        stop_until_all_time_out(service, lambda: stop("attach", service.pid))


def test_a_32_bit_program_is_not_stopped_in_a_call_that_would_be_cut_short(program, stop):
    with running(program(CALLS, "-m32"), "recv") as service:
        service.ask("step")
        wait_until(lambda: "State:\tS" in Path(f"/proc/{service.pid}/status").read_text(), "it to wait")
        assert "would cut that short" in stop("inspect", service.pid, status=2)


@pytest.mark.parametrize("work", ["pipeline", "endless"])
def test_a_call_that_keeps_moving_is_not_cut_short(program, stop, work):
    with running(program(PLACES), work) as service:
        for _ in range(STOPS):
            stop("inspect", service.pid)


@pytest.mark.parametrize("place", ["unblocked", "suspended", "old-frame", "dlerror"])
def test_a_safe_place_is_used_and_left_as_it_was(program, stop, place):
    with running(program(PLACES), place) as service:
        stop("attach", service.pid)


def code_and_map(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    ranges = [[int(end, 16) for end in line.split()[0].split("-")] for line in maps.splitlines() if " r-xp " in line]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        code = [os.pread(memory.fileno(), end - start, start) for start, end in ranges]
    return maps, code, os.listdir(f"/proc/{pid}/fd")


@pytest.mark.parametrize("place, cause", [
    ("full", "three free descriptors"),
    pytest.param("handler", "signal handler", marks=pytest.mark.long),
    pytest.param("iterating", "loader's lock", marks=pytest.mark.long)])
def test_a_refusal_leaves_the_process_as_it_was(program, stop, place, cause):
    with running(program(PLACES), place) as service:
        service.ask("")
        before = code_and_map(service.pid)
        assert cause in stop("attach", service.pid, status=125)
        assert code_and_map(service.pid) == before


@pytest.mark.parametrize("name, way, threads", [
    ("blocked_write", "inspect", 3), ("blocked_write", "attach", 3), ("attach_plugin_lock", "attach", 2),
    pytest.param("attach_in_handler", "attach", 1, marks=pytest.mark.long),
    pytest.param("per_cpu_counter", "attach", 2, marks=pytest.mark.long)])
def test_a_program_that_was_once_harmed(program, stop, tmp_path, name, way, threads):
    """These end by themselves after a few seconds, perhaps before the tool has had its turn."""
    source = f"faults/{name}.c"
    if name == "attach_plugin_lock":
        (tmp_path / "plugin1.so").symlink_to(program(source, "-DPLUGIN", "-shared", "-fPIC"))
    for _ in range(RUNS):
        with subprocess.Popen([program(source, "-rdynamic")], stdout=subprocess.PIPE, cwd=tmp_path) as process:
            try:
                wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) >= threads, "its threads")
                time.sleep(0.2)
                stop(way, process.pid, status=None)
                assert process.communicate(timeout=30)[0] == b"ok\n"
            finally:
                process.kill()


@pytest.mark.long
def test_a_queue_that_was_given_free_does_not_leak(program, tmp_path):
    for _ in range(RUNS):
        with subprocess.Popen([program("faults/attach_copied_free.c")], stdout=subprocess.PIPE) as process:
            wait_until(lambda: "State:\tS" in Path(f"/proc/{process.pid}/status").read_text(), "it to start")
            fragtrace("attach", process.pid, "-o", tmp_path / "run.frag")
            assert process.communicate()[0] == b"ok\n"
        assert value(tmp_path / "run.frag", "SELECT count(*) FROM leaks WHERE function = 'make_message'") == 0
