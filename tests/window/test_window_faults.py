"""A window when it is read, killed, moved, short of room or misused."""
import fcntl
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

import trace_writer
from capture import need_root, recorder_of
from following import Follower, serving, work
from support import MIB, SHIM, TOOL, fragtrace, record, row, run, sql, value

FLAGS = ["--window", "64K"]
LEAKED_BYTES = 100 << 10
LEAKED = "SELECT bytes FROM leaks WHERE function = 'leak' AND process_id = 1"


@pytest.fixture
def service(program):
    return program("window/service.c")


def test_a_reader_gets_every_event_so_far_at_any_moment(service, tmp_path):
    trace = tmp_path / "run.frag"
    with serving(trace, service, 0, flags=FLAGS) as running:
        for rounds in range(4, 44, 4):
            work(running, 4)
            assert row(trace, f"SELECT intact, end_reason, ({LEAKED}) AS bytes FROM recording") == \
                {"intact": 1, "end_reason": "running", "bytes": rounds * LEAKED_BYTES}
        assert "another recording" in record(trace, "true", status=125).stderr
    assert value(trace, "SELECT window_start_ns FROM recording") > 0


def has_open(pid, path):
    try:
        return any(link.samefile(path) for link in Path(f"/proc/{pid}/fd").iterdir())
    except OSError:
        return False


@pytest.fixture
def sleeper():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process


def test_a_second_recording_is_refused_while_the_first_swaps_its_file(tmp_path, sleeper):
    fragtrace("inspect", sleeper.pid, "-o", trace := tmp_path / "run.frag")
    (compacted := tmp_path / "next").write_bytes(contents := trace.read_bytes())
    with trace.open("rb") as old, compacted.open("rb") as new:
        fcntl.flock(old, fcntl.LOCK_EX)
        fcntl.flock(new, fcntl.LOCK_EX)
        with subprocess.Popen([TOOL, "record", "-o", trace, "--", "true"], stderr=subprocess.PIPE, text=True) as second:
            while second.poll() is None and not has_open(second.pid, trace):
                time.sleep(0.001)
            compacted.rename(trace)
            fcntl.flock(old, fcntl.LOCK_UN)
            assert "another recording" in second.stderr.read()
        assert second.returncode == 125
        assert old.read() == contents, "a reader may still be on the old file"


def test_a_bare_preload_has_a_window_and_follows_its_file(service, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    moved = tmp_path / "elsewhere/moved.frag"
    variables = {"LD_PRELOAD": str(SHIM), "FRAGTRACE_OUTPUT": "run.frag", "FRAGTRACE_WINDOW": "64K"}
    with serving(None, service, 0, env=variables, launcher=False, cwd=tmp_path) as running:
        work(running, 20)
        os.kill(recorder := recorder_of(tmp_path / "run.frag"), signal.SIGSTOP)
        (tmp_path / "run.frag").rename(moved)
        os.kill(recorder, signal.SIGCONT)
        work(running, 20)
    assert value(moved, LEAKED) == 40 * LEAKED_BYTES
    assert value(moved, "SELECT window_start_ns > duration_ns / 2 FROM recording") == 1
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["elsewhere", "moved.frag"]


def test_a_window_that_is_never_filled_changes_nothing(service, tmp_path):
    record(trace := tmp_path / "run.frag", service, 1, flags=["--window", "64M"], input="xxx")
    assert row(trace, "SELECT intact, window_start_ns FROM recording") == {"intact": 1, "window_start_ns": None}


@pytest.mark.parametrize("output, size, complaint", [("/dev/null", "1M", "not a regular file"),
                                                     ("run.frag", "0", "limit of 0"), ("run.frag", "big", "big")])
def test_misuse_is_refused_before_the_command_runs(tmp_path, output, size, complaint):
    result = record(tmp_path / output, "echo", "ran", flags=["--window", size], status=125)
    assert complaint in result.stderr and result.stdout == ""


def test_a_disk_with_no_room_for_the_second_file_loses_nothing(service, tmp_path):
    need_root("mount a file system")
    if run("unshare", "--mount", "true", status=None).returncode != 0:
        pytest.skip("mount namespaces are not allowed here")
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=720K none disk && "$@" && cp disk/run.frag . && ls -A disk >left'
    result = run("unshare", "--mount", "sh", "-ec", script, "sh", TOOL, "record", "-o", "disk/run.frag", "--window",
                 "320K", "--", service, 0, input="x" * 32, cwd=tmp_path)
    assert "could not be compacted (No space left on device)" in result.stderr
    assert row(tmp_path / "run.frag", f"SELECT intact, ({LEAKED}) AS bytes FROM recording") == \
        {"intact": 1, "bytes": 32 * LEAKED_BYTES}
    assert (tmp_path / "left").read_text() == "run.frag\n"


def test_a_compaction_that_fails_loses_nothing_and_is_tried_again(service, tmp_path):
    """With no descriptor to spare, the recorder cannot create the second file."""
    trace = tmp_path / "run.frag"
    with serving(trace, service, 0, flags=FLAGS) as running:
        work(running, 7)
        recorder = recorder_of(trace)
        limit = re.search(r"open files +(\d+)", Path(f"/proc/{recorder}/limits").read_text())[1]
        run("prlimit", "--pid", recorder, "--nofile=3:")
        work(running, 20)
        run("prlimit", "--pid", recorder, f"--nofile={limit}:")
        overgrown = trace.stat().st_size
        work(running, 20)
    assert "could not be compacted (Too many open files)" in running.said
    assert trace.stat().st_size < overgrown
    assert row(trace, f"SELECT intact, ({LEAKED}) AS bytes FROM recording") == {"intact": 1, "bytes": 47 * LEAKED_BYTES}
    assert len(sql(trace, "SELECT * FROM notes WHERE text LIKE '%could not be compacted%'")) == 1


def test_forged_checkpoints_do_not_crash_the_reader(tmp_path):
    widths = [2, 6, 6, 21, 5, 7, 3, 7, 6, 12, 7, 6, 9, 9, 2, 5, 17, 5]
    draw = random.Random(1)
    trace = trace_writer.Trace()
    trace.site("f")
    trace.site("g")
    for _ in range(20):
        trace.process()
        trace.map_heap(4)
        for part in draw.choices(range(len(widths)), k=60):
            scale = 2 if part in (0, 1, 4, 5, 10, 11) else 1  # a difference has its sign in bit 0
            cells = [draw.randrange(2) * scale for _ in range(widths[part])]
            if part in (0, 1, 3, 4):
                cells[part == 4] = (trace_writer.HEAP + draw.randrange(4) * 4096) * scale
                cells[1 + (part == 4)] = draw.choice([0, 24, 4096, 9000])
            trace.sized(53, part + 2, "text", 1, *cells)
        trace.snapshot(trace_writer.MARK, [1, 0, 1, 1], "mark")
        trace.end_process()
    fragtrace("load", "--full", trace.save(tmp_path / "forged.frag"), "-o", tmp_path / "forged.db")
    assert row(tmp_path / "forged.db", "SELECT intact, (SELECT count(*) FROM processes) AS n FROM recording") == \
        {"intact": 1, "n": 20}


@pytest.mark.long
def test_the_recorder_and_the_checkpoint_stay_flat(service, tmp_path):
    follower, peaks = Follower(tmp_path / "run.frag"), []
    with serving(follower.trace, service, 4, flags=FLAGS) as running:
        for _ in range(4):
            work(running, 130, follower.look)
            status = Path(f"/proc/{recorder_of(follower.trace)}/status").read_text()
            peaks.append(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) << 10)
    sizes = follower.checkpoint_bytes
    assert peaks[-1] - peaks[1] < MIB
    assert max(sizes) < 1.5 * max(sizes[:len(sizes) // 2])


@pytest.mark.long
def test_a_killed_recorder_always_leaves_a_file_that_loads(service, tmp_path):
    draw = random.Random(17)
    while_compacting = 0
    for attempt in range(50):
        trace = tmp_path / f"{attempt}.frag"
        with serving(trace, service, 0, flags=["--window", "32K"]) as running:
            work(running, 12)
            recorder = recorder_of(trace)
            running.stdin.write(b"x" * 20)
            time.sleep(draw.uniform(0, 0.05))
            os.kill(recorder, signal.SIGSTOP)
            while_compacting += any(name.read_text() == "compact\n"
                                    for name in Path(f"/proc/{recorder}/task").glob("*/comm"))
            os.kill(recorder, signal.SIGKILL)
        found = row(trace, f"SELECT window_start_ns, damage, ({LEAKED}) AS bytes FROM recording")
        assert found["window_start_ns"] > 0 and re.search("cut short|before its end", found["damage"])
        assert found["bytes"] % LEAKED_BYTES == 0 and found["bytes"] >= 6 * LEAKED_BYTES
    assert while_compacting > 0
