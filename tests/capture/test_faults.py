"""Whatever happens to the tracer, the program ends as it would have, and the user is told."""
import os
import shutil
import signal
from pathlib import Path

import pytest

from capture import MODES, NOBODY, copy_for_anyone, is_whole, launcher, leaks, need_root, notes, recorder_of, start
from support import fragtrace, printed, row, run, sql, value

STATUS = 7
pytestmark = pytest.mark.parametrize("mode", MODES)


@pytest.fixture
def faults(program):
    return program("capture/faults.c")


def start_waiting(mode, trace, faults):
    process = start(*launcher(mode, trace), faults, "wait")
    return process, int(process.stdout.readline())


def finish(process):
    """Lets it go on, checks that it ends normally, and gives its standard error."""
    output, errors = process.communicate("\n", timeout=60)
    assert (output, process.returncode) == ("ok\n", STATUS)
    return errors


def assert_incomplete(trace):
    assert value(trace, "SELECT coalesce(min(complete), 0) FROM processes") == 0
    fragtrace("check", trace, "--max-leaked", "1G", status=3)


def unshare(*flags):
    command = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), *flags]
    if run(*command, "true", status=None).returncode != 0:
        pytest.skip("namespaces are not allowed here")
    return command


def test_recorder_killed(mode, trace, faults):
    process, _ = start_waiting(mode, trace, faults)
    sql(trace, "SELECT 1")
    os.kill(recorder_of(trace), signal.SIGKILL)
    assert "recorder" in finish(process)
    assert leaks(trace) == {"leak_here": (1000, 1)}
    assert_incomplete(trace)


def test_recorder_stopped(mode, trace, faults):
    process, _ = start_waiting(mode, trace, faults)
    recorder = recorder_of(trace)
    os.kill(recorder, signal.SIGSTOP)
    try:
        assert "recorder" in finish(process)
    finally:
        if mode == "preload":
            os.kill(recorder, signal.SIGCONT)
    assert_incomplete(trace)
    assert "no progress" in notes(trace)


def test_disk_full(mode, tmp_path, faults):
    disk = tmp_path / "disk"
    disk.mkdir()
    script = 'mount -t tmpfs -o size=64k none "$0" && "$@"; status=$?; cp "$0/run.frag" "$0/.."; exit $status'
    result = run(*unshare("--mount"), "sh", "-c", script, disk, *launcher(mode, disk / "run.frag"), faults,
                 status=STATUS)
    assert result.stdout == "ok\n" and "No space left" in result.stderr
    assert_incomplete(tmp_path / "run.frag")


def test_file_size_limit(mode, trace, faults):
    result = run("prlimit", "--fsize=100000", *launcher(mode, trace), faults, status=STATUS)
    assert result.stdout == "ok\n" and "too large" in result.stderr
    assert_incomplete(trace)


def test_folder_removed(mode, tmp_path, faults):
    (tmp_path / "gone").mkdir()
    process, _ = start_waiting(mode, tmp_path / "gone/run.frag", faults)
    shutil.rmtree(tmp_path / "gone")
    assert "has been put back" in finish(process)
    assert is_whole(tmp_path / "gone/run.frag")


def test_descriptors_exhausted(mode, trace, faults):
    assert run(*launcher(mode, trace), faults, "descriptors", "soft", status=STATUS).stderr == ""
    assert leaks(trace) == {"leak_here": (3000, 3)} and is_whole(trace)


def test_descriptors_exhausted_for_good(mode, trace, faults):
    assert "descriptor" in run(*launcher(mode, trace), faults, "descriptors", "hard", status=STATUS).stderr
    assert leaks(trace) == {"leak_here": (2000, 2)}
    assert_incomplete(trace)


def test_recorder_short_of_descriptors(mode, trace, faults):
    run("prlimit", "--nofile=24", *launcher(mode, trace), faults, status=STATUS)
    assert leaks(trace) == {"leak_here": (1000, 1)} and is_whole(trace)
    result = run("prlimit", "--nofile=24", *launcher(mode, trace), "sh", "-c", "echo ok" + " | cat" * 8)
    assert result.stdout == "ok\n" and "untraced" in result.stderr
    fragtrace("check", trace, "--max-leaked", "1G", status=3)


@pytest.mark.parametrize("pattern", ["0", "255", "65", "noise"])
def test_rings_overwritten(mode, pattern, trace, faults):
    result = run(*launcher(mode, trace), faults, "scribble", pattern, status=STATUS)
    assert result.stdout == "ok\n" and "overwrote" in result.stderr
    assert_incomplete(trace)


@pytest.mark.parametrize("proc", [[], ["--mount-proc"]], ids=["outer-proc", "own-proc"])
def test_program_is_pid_1(mode, proc, trace, faults):
    namespace = unshare("--pid", "--fork", *proc)
    words = [*launcher(mode, trace), *namespace] if mode == "record" else [*namespace, *launcher(mode, trace)]
    run(*words, faults, "reap", status=STATUS)
    assert leaks(trace) == {"leak_here": (1000, 1)} and is_whole(trace)
    assert value(trace, "SELECT min(resident_bytes) FROM snapshots WHERE kind = 'end'") > 0


def test_undumpable_program(mode, open_folder, faults):
    trace = open_folder / "run.frag"
    user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
    output = run(*launcher(mode, trace, **copy_for_anyone(open_folder)), shutil.copy(faults, open_folder),
                 "undumpable", status=STATUS, **user).stdout
    size = value(trace, "SELECT virtual_bytes + tracer_virtual_bytes FROM snapshots WHERE kind = 'mark'")
    assert size == printed(output)["undumpable"]["virtual"]
    assert leaks(trace) == {"leak_here": (2000, 2)}
    assert "cannot be read" in fragtrace("report", trace, "--process", "2").stdout


def test_system_after_clearenv(mode, trace, faults):
    run(*launcher(mode, trace), faults, "system", faults, status=STATUS)
    assert leaks(trace) == {"leak_here": (2000, 2)} and is_whole(trace)


def test_fork_by_raw_system_call(mode, trace, faults):
    run(*launcher(mode, trace), faults, "raw-fork", status=STATUS)
    assert leaks(trace) == {"leak_here": (2000, 2)} and is_whole(trace)


def test_exit_by_raw_system_call(mode, trace, faults):
    run(*launcher(mode, trace), "sh", "-c", f"exec {faults} raw-exit")
    assert row(trace, "SELECT ended_by, exit_status FROM processes WHERE process_id = 2") == {
        "ended_by": "exit", "exit_status": 0}


def test_crash(mode, trace, faults):
    run(*launcher(mode, trace), faults, "crash", status=-signal.SIGABRT)
    found = row(trace, "SELECT ended_by, exit_status FROM processes")
    assert found["ended_by"] == "signal" and found["exit_status"] in (134, None if mode == "preload" else 134)
    assert leaks(trace) == {"leak_here": (1000, 1)} and is_whole(trace)


def test_an_unrelated_process_cannot_join(mode, trace, faults):
    process, pid = start_waiting(mode, trace, faults)
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    stolen = dict(entry.split("=", 1) for entry in entries if entry.startswith(("LD_PRELOAD", "FRAGTRACE")))
    assert "untraced" in run(faults, env=stolen, status=STATUS).stderr
    finish(process)
    assert value(trace, "SELECT group_concat(pid) FROM processes") == str(pid)
    assert trace.stat().st_mode & 0o777 == 0o600


def test_a_change_of_user_is_followed(mode, open_folder, faults):
    need_root("change user")
    trace = open_folder / "run.frag"
    run(*launcher(mode, trace, **copy_for_anyone(open_folder)), "setpriv", f"--reuid={NOBODY}",
        shutil.copy(faults, open_folder), "raw-fork", status=STATUS)
    assert leaks(trace) == {"leak_here": (2000, 2)} and is_whole(trace)
