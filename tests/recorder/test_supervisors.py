"""What a supervisor or a container sees of `record`. tests/guest/test_supervised.py has the real systemd."""
import os
import shutil
import signal
import socket
import struct

import pytest

from capture import is_whole, launcher, need_root, recorder_of, start
from support import PYTHON, TOOL, row, run, value, wait_until

AS_UNIT = ["sh", "-c", 'SYSTEMD_EXEC_PID=$$ LISTEN_PID=$$ WATCHDOG_PID=$$ exec "$@"', "sh"]
STRAY_WORKER = "exec 3<&0; cat <&3 >/dev/null 2>&1 &"  # It ends with the test's end of standard input.
NOTIFY = """import os, socket
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
try: os.wait()
except ChildProcessError: print(os.listdir("/proc/self/fd"))"""


def is_finished(trace):
    """Reads a copy, so that no recorder can be asked for the rest."""
    return value(shutil.copy(trace, trace.with_suffix(".copy")), "SELECT intact FROM recording") == 1


@pytest.mark.parametrize("name", ["SEGV", "KILL", "TERM"])
def test_it_dies_of_the_commands_signal_and_does_not_wait_for_a_worker(name, trace):
    number = signal.Signals["SIG" + name]
    with start(*launcher("record", trace), "sh", "-c", f"ulimit -c 0; {STRAY_WORKER} kill -{name} $$") as process:
        ending = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert (ending.si_code, ending.si_status) == (os.CLD_KILLED, number)
        assert is_finished(trace)
    assert value(trace, "SELECT exit_status FROM processes WHERE process_id = 1") == 128 + number


def test_a_stop_does_not_wait_for_a_worker(trace):
    with start(*launcher("record", trace), "sh", "-c", f"trap 'exit 0' TERM; {STRAY_WORKER} echo; wait") as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 0 and is_finished(trace)


def test_a_unit_gets_its_variables_and_does_not_wait_for_a_worker(trace):
    with start(*AS_UNIT, *launcher("record", trace), "sh", "-c",
               f"{STRAY_WORKER} echo $$ $LISTEN_PID $WATCHDOG_PID $SYSTEMD_EXEC_PID; exit 3") as process:
        pid, *named = process.stdout.readline().split()
        assert named == [pid] * 3
        assert process.wait(30) == 3 and is_finished(trace)


def test_a_units_daemon_is_still_recorded(trace):
    with start(*AS_UNIT, *launcher("record", trace), "sh", "-c", STRAY_WORKER) as process:
        assert process.wait(30) == 0 and not is_finished(trace)
    wait_until(lambda: is_whole(trace), "the daemon to end")


def test_notifications_come_from_the_process_that_was_started(trace, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        manager.bind(str(tmp_path / "notify"))
        env = {"NOTIFY_SOCKET": manager.getsockname()}
        process = start(*launcher("record", trace), PYTHON, "-c", NOTIFY, env=os.environ | env)
        output = process.communicate(timeout=60)[0]
        text, [(_, _, sender)], _, _ = manager.recvmsg(100, 100)
        assert (text, struct.unpack("3i", sender)[0]) == (b"READY=1", process.pid)
        assert output == run(PYTHON, "-c", NOTIFY, env=env).stdout and is_finished(trace)


def test_under_runit_the_command_has_the_pid_that_was_started(trace, tmp_path):
    (tmp_path / "runsv").symlink_to("/bin/sh")
    supervisor = [tmp_path / "runsv", "-c", '"$@" & echo $!; wait', "sh"]
    started, own = run(*supervisor, *launcher("record", trace), "sh", "-c", "echo $$").stdout.split()
    assert started == own and is_finished(trace)


def test_a_script_that_a_service_runs_is_no_supervisor(trace):
    env = {"NOTIFY_SOCKET": "/nonexistent", "INVOCATION_ID": "1"}
    run(*AS_UNIT, "sh", "-c", '"$@"; true', "sh", *launcher("record", trace), "sh", "-c", "sleep 1.5 &", env=env)
    assert is_finished(trace) and is_whole(trace)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGABRT, signal.SIGHUP])
def test_a_signal_to_the_whole_service_ends_the_trace_after_the_server(number, trace):
    with start(*AS_UNIT, *launcher("record", trace), "sh", "-c", "echo; read line; exit 5") as process:
        process.stdout.readline()
        os.kill(recorder_of(trace), number)
        run(TOOL, "mark", process.pid, "still recording")
    assert row(trace, "SELECT ended_by, exit_status FROM processes") == {"ended_by": "exit", "exit_status": 5}


def test_a_service_starts_even_if_its_trace_cannot():
    result = run(*AS_UNIT, *launcher("record", "/dev/full"), "sh", "-c", "echo ran $LD_PRELOAD")
    assert result.stdout == "ran\n" and "runs untraced" in result.stderr


def test_as_pid_1_it_reaps_orphans_and_finishes_the_trace(trace):
    need_root("make a pid namespace")
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    if run(*container, "true", status=None).returncode != 0:
        pytest.skip("pid namespaces are not allowed here")
    script = "orphan=$(sleep 0.1 & echo $!); while test -e /proc/$orphan; do sleep 0.05; done; sleep 1000 & kill $$"
    run(*container, *launcher("record", trace), "sh", "-c", script, status=128 + signal.SIGTERM)
    assert is_finished(trace)
