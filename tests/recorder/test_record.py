"""`fragtrace record` as a stand-in for the command: statuses, signals, streams, files and limits."""
import os
import pty
import shutil
import signal

import pytest

from capture import MODES, NOBODY, copy_for_anyone, is_whole, launcher, leaks, need_root, notes, start
from support import PYTHON, TOOL, fragtrace, record, row, run, sql, under, value, wait_until


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 42", 42), ("kill -TERM $$", -signal.SIGTERM)])
def test_exit_status(script, status, trace):
    record(trace, "sh", "-c", script, status=status)
    assert value(trace, "SELECT exit_status FROM processes") == (status if status >= 0 else 128 - status)


def test_streams_descriptors_and_signal_settings_are_the_commands_own(trace):
    script = "cat; echo oops >&2; ls /proc/self/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status"
    wrapper = ["env", "--ignore-signal=PIPE", "--block-signal=USR1"]
    plain = run(*wrapper, "bash", "-c", script, input="hello\n")
    traced = run(*wrapper, *launcher("record", trace), "bash", "-c", script, input="hello\n")
    assert (traced.stdout, traced.stderr) == (plain.stdout, plain.stderr)


def test_closed_standard_streams_stay_closed(trace):
    run("sh", "-c", '"$@" <&- >&- 2>&-', "sh", *launcher("record", trace), "sh", "-c", "test ! -e /proc/self/fd/1")
    assert is_whole(trace)


# The handler must not re-enter a buffered stream, and runs only once a blocking call returns.
COUNT_SIGNALS = """import os, select, signal, sys
seen = []
signal.signal(int(sys.argv[1]), lambda *_: (seen.append(1), os.write(1, b"got\\n")))
print("ready", sys.stdin.isatty(), flush=True)
while not select.select([sys.stdin], [], [], 0.05)[0]: pass
sys.exit(10 + len(seen))"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_signals_are_passed_on(number, trace):
    process = start(*launcher("record", trace), PYTHON, "-c", COUNT_SIGNALS, int(number))
    process.stdout.readline()
    process.send_signal(number)
    assert process.stdout.readline() == "got\n"
    process.communicate("\n")
    assert process.returncode == 11


def test_a_signal_to_the_group_arrives_once(trace):
    script = """import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [40, 41])
print(flush=True)
signal.sigwait([41])
sys.exit(sum(signal.sigtimedwait([40], 0) is not None for _ in range(3)))"""
    process = start(*launcher("record", trace), PYTHON, "-c", script, start_new_session=True)
    process.stdout.readline()
    os.killpg(process.pid, 40)  # Real-time signals queue, and are delivered lowest first.
    os.kill(process.pid, 41)
    assert process.wait(30) == 1


def test_the_job_stops_and_continues_with_the_command(trace):
    process = start(*launcher("record", trace), "sh", "-c", "kill -TSTP $$; exit 5", process_group=0)
    assert os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED).si_status == signal.SIGTSTP
    process.send_signal(signal.SIGCONT)
    assert process.wait(30) == 5


def test_ctrl_c_reaches_the_command_once(trace):
    keyboard, terminal = pty.openpty()
    process = start("setsid", "--ctty", *launcher("record", trace), PYTHON, "-c", COUNT_SIGNALS, 2, stdin=terminal)
    assert process.stdout.readline() == "ready True\n"
    os.write(keyboard, b"\x03")
    assert process.stdout.readline() == "got\n"
    os.write(keyboard, b"\n")
    assert process.wait(30) == 11 and is_whole(trace)


def test_commands_that_cannot_run_or_be_traced(program, tmp_path, trace):
    (tmp_path / "data").write_text("not a program")
    static = program("capture/crowd.c", "-static")
    for command, status, words in [("no-such-command", 127, "PATH"), (tmp_path / "data", 126, "chmod"),
                                   (tmp_path, 126, "folder"), (static, 125, "link it dynamically")]:
        assert words in record(trace, command, status=status).stderr
        assert not trace.exists()


def test_a_setuid_command_is_refused(tmp_path, trace):
    need_root("give a file to another user")
    copy = shutil.copy("/bin/true", tmp_path)
    os.chown(copy, NOBODY, NOBODY)
    os.chmod(copy, 0o4755)
    assert "setuid" in record(trace, copy, status=125).stderr


def test_a_static_descendant_is_named(program, trace):
    static = program("capture/crowd.c", "-static")
    record(trace, "sh", "-c", f"{static}; true")
    assert str(static) in notes(trace)
    assert "untraced" in record(trace, "env", static).stderr


def test_unwritable_output_runs_nothing(tmp_path):
    result = record(tmp_path / "missing/run.frag", "echo", "ran", status=125)
    assert result.stdout == "" and "No such file" in result.stderr and "folder" in result.stderr


@pytest.mark.parametrize("mode", MODES)
def test_only_a_trace_or_an_empty_file_is_replaced(mode, trace):
    trace.write_text("my notes")
    result = run(*launcher(mode, trace), "true", status=125 if mode == "record" else 0)
    assert "not a trace" in result.stderr and trace.read_text() == "my notes"
    trace.write_text("")
    for word in "first", "second":
        run(*launcher(mode, trace), "echo", word)
        assert value(trace, "SELECT command FROM processes") == f"echo {word}"
    assert trace.stat().st_mode & 0o777 == 0o600


def test_a_trace_being_written_can_be_read_but_not_replaced(program, trace):
    process = start(*launcher("record", trace), program("capture/faults.c"), "wait")
    process.stdout.readline()
    assert "being written" in record(trace, "true", status=125).stderr
    assert value(trace, "SELECT ended_by FROM processes") == "running"
    assert leaks(trace) == {"leak_here": (1000, 1)}
    process.communicate("\n")
    assert is_whole(trace)


def test_default_name_holds_the_pid(tmp_path):
    result = fragtrace("record", "sh", "-c", "echo $$", cwd=tmp_path)
    name = f"fragtrace.{result.stdout.strip()}.frag"
    assert os.listdir(tmp_path) == [name] and name in result.stderr


def test_the_users_own_preload_is_kept(trace):
    preload = under("jemalloc")
    assert preload["LD_PRELOAD"] in record(trace, "sh", "-c", "printenv LD_PRELOAD; true", env=preload).stdout
    assert {found["allocator"] for found in sql(trace, "SELECT allocator FROM processes")} == {"jemalloc"}


def test_a_tree_at_a_path_with_a_space(program, open_folder, trace):
    tree = copy_for_anyone(open_folder / "my tools: 1")
    run(*launcher("record", trace, **tree), "env", "-i", program("capture/crowd.c"))
    assert leaks(trace) == {"leak_once": (100, 1)}


def test_the_right_shim_across_exec(program, trace):
    narrow, wide = program("capture/faults.c", "-m32"), program("capture/crowd.c")
    assert record(trace, narrow, "system", f"{wide}; {narrow}", status=7).stderr == ""
    assert leaks(trace) == {"leak_here": (2000, 2), "leak_once": (100, 1)}
    assert value(trace, "SELECT count(DISTINCT arch) FROM processes") == 2 and is_whole(trace)


@pytest.fixture
def daemon(tmp_path):
    """A command that leaves a daemon behind, and the pipe whose closing ends that."""
    os.mkfifo(tmp_path / "pipe")
    with open(tmp_path / "pipe", "r+b", buffering=0) as pipe:
        yield ["sh", "-c", f"setsid cat <{tmp_path}/pipe >/dev/null 2>&1 & exit 3"], pipe


def test_a_daemon_is_named_and_awaited(daemon, trace):
    process = start(*launcher("record", trace), *daemon[0])
    assert "cat (" in process.stderr.readline()
    daemon[1].close()
    assert process.wait(30) == 3 and is_whole(trace)


@pytest.mark.parametrize("way", ["interrupt", "--no-wait"])
def test_the_wait_for_a_daemon_can_be_ended(way, daemon, trace):
    process = start(TOOL, "record", "-o", trace, *([way] if way == "--no-wait" else []), "--", *daemon[0])
    if way == "interrupt":
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
    assert process.wait(30) == 3
    assert row(trace, "SELECT intact, end_reason FROM recording") == {"intact": 1, "end_reason": "interrupted"}


def test_duration_limit(program, trace):
    process = start(TOOL, "record", "-o", trace, "--duration", "500ms", program("capture/faults.c"), "wait")
    wait_until(lambda: "--duration" in process.stderr.readline(), "the limit")
    assert row(trace, "SELECT intact, end_reason, ended_by FROM recording, processes") == {
        "intact": 1, "end_reason": "duration", "ended_by": "limit"}
    assert value(trace, "SELECT resident_bytes FROM snapshots WHERE kind = 'end'") > 0
    assert process.communicate("\n")[0].endswith("ok\n") and process.returncode == 7


def test_size_limit(program, trace):
    faults = program("capture/faults.c")
    result = record(trace, "sh", "-c", f"{faults}; {faults}", flags=["--max-size", "200K"], status=7)
    assert result.stdout == "ok\nok\n" and "--max-size" in result.stderr
    assert row(trace, "SELECT intact, end_reason FROM recording") == {"intact": 1, "end_reason": "max_size"}
    assert 150 << 10 < trace.stat().st_size <= 200 << 10
