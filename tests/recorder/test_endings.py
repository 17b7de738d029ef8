"""The recorder ends when it should, and only then: pipes, sandboxes, forks that come to nothing."""
import errno
import os
import select
from pathlib import Path

import pytest

from capture import MODES, is_whole, launcher, notes, start
from support import PYTHON, run, sql, value, wait_until

PIDFD_OPEN = 434


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


def test_a_trace_can_go_through_a_pipe(pipe, trace):
    recording = start(*launcher("record", pipe), "sh", "-c", "exit 5")
    trace.write_bytes(pipe.read_bytes())
    assert recording.wait(30) == 5 and is_whole(trace)


@pytest.mark.parametrize("mode, status, output", [("record", 125, ""), ("preload", 0, "ran\n")])
def test_a_pipe_without_a_reader_is_refused(mode, status, output, pipe):
    result = run(*launcher(mode, pipe), "echo", "ran", status=status)
    assert "pipe that nothing reads" in result.stderr and result.stdout == output


def test_sigterm_ends_the_wait_for_a_reader(pipe):
    recording = start(*launcher("record", pipe), "echo", "ran")
    wait_until(Path(f"/proc/{recording.pid}/task/{recording.pid}/children").read_text, "it to fork")
    recording.terminate()
    assert recording.communicate(timeout=30)[0] == "" and recording.returncode == 125


@pytest.mark.long
def test_sigterm_ends_a_recording_whose_reader_has_stalled(pipe):
    with open(pipe, "r+b", buffering=0) as reader:
        recording = start(*launcher("record", pipe), PYTHON, "-c",
                          "import random\nwhile True: bytearray(random.randrange(600, 9000))")
        wait_until(lambda: not select.select([], [reader], [], 0)[1], "the pipe to fill")
        wait_until(lambda: recording.terminate() or recording.poll() is not None, "it to end")
    assert "takes no more data" in recording.stderr.read()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("error", [errno.ENOSYS, errno.EPERM])
def test_without_pidfds_deaths_are_seen_in_proc(mode, error, program, trace):
    result = run(program("recorder/without_call.c"), PIDFD_OPEN, error, *launcher(mode, trace),
                 "sh", "-c", "sh -c 'exit 3'; sh -c 'kill -KILL $$' 2>/dev/null; exit 4", status=4)
    wait_until(lambda: value(trace, "SELECT intact FROM recording"), "the trace to end")
    ends = sql(trace, "SELECT ended_by, exit_status FROM processes WHERE ended_by != 'exec' ORDER BY process_id")
    assert [end["ended_by"] for end in ends] == ["exit", "exit", "signal"]
    assert [end["exit_status"] for end in ends[:2]] == [4, 3]
    assert is_whole(trace) and notes(trace) == "" and "fragtrace" not in result.stderr
