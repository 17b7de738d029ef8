"""Earlier traces of the same name: kept, numbered, and untouched by a recording that never begins."""
import os
import signal

import pytest

from attaching import attached, running
from capture import MODES, NOBODY, copy_for_anyone, is_whole, launcher, need_root, start
from support import TOOL, fragtrace, record, run, value, wait_until

IDLE = ["sh", "-c", "echo ready; exec cat"]


def commands(folder):
    """The first command in each file of the folder."""
    return {path.name: value(path, "SELECT command FROM processes LIMIT 1") for path in folder.iterdir()}


def state(folder):
    return {path.name: (path.stat().st_ctime_ns, path.read_bytes()) for path in folder.iterdir()}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("keep, kept", [("", 1), ("0", 0), ("2", 2), ("1000000000000", 3)])
def test_traces_are_numbered_from_the_newest(mode, keep, kept, trace):
    for turn in range(4):
        run(*launcher(mode, trace), "echo", turn, env={"FRAGTRACE_KEEP": keep})
    assert commands(trace.parent) == {"run.frag": "echo 3"} | {
        f"run.frag.{age}": f"echo {3 - age}" for age in range(1, kept + 1)}


def test_every_command_takes_the_option(trace):
    with running(*IDLE) as service:
        record(trace, "echo", "record")
        fragtrace("check", "-o", trace, "--keep", 3, "--", "true")
        with attached(service.pid, trace, "--keep", 3):
            pass
        assert f"{trace}.1" in fragtrace("inspect", service.pid, "-o", trace, "--keep", 3).stderr
    assert commands(trace.parent) == {"run.frag": "cat", "run.frag.1": "cat", "run.frag.2": "true",
                                      "run.frag.3": "echo record"}
    assert [value(f"{trace}{age}", "SELECT end_reason FROM recording") for age in ("", ".1")] == [
        "inspect", "interrupted"]


@pytest.mark.parametrize("keep", ["0", "1"])
def test_a_recording_that_does_not_begin_touches_nothing(keep, program, trace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("broken")
    run("gcc", "-shared", "-o", folder / "libgone.so", "-x", "c", "/dev/null")
    needy = program("capture/crowd.c", f"-L{folder}", "-Wl,--no-as-needed", "-lgone")
    record(trace, "true")
    record(trace, "true")
    before, env = state(trace.parent), {"FRAGTRACE_KEEP": keep}
    assert "left as it was" in record(trace, needy, env=env, status=127).stderr
    record(trace, "no-such-command", env=env, status=127)
    run("prlimit", "--fsize=10", *launcher("record", trace), "true", env=env, status=125)
    with running(*IDLE) as service:
        run("prlimit", "--fsize=1000", TOOL, "attach", service.pid, "-o", trace, env=env,
            status=125)
        run("env", "--ignore-signal=XFSZ", "prlimit", "--fsize=100", TOOL, "inspect",
            service.pid, "-o", trace, env=env, status=2)
    assert state(trace.parent) == before


def test_a_numbered_file_that_is_no_trace_is_left_alone(trace):
    record(trace, "true")
    (trace.parent / "run.frag.1").write_text("my notes")
    before = state(trace.parent)
    assert "run.frag.1 exists and is not a trace" in record(trace, "true", status=125).stderr
    assert state(trace.parent) == before


def test_a_link_stays_a_link(trace, tmp_path_factory):
    link = tmp_path_factory.mktemp("links") / "latest"
    link.symlink_to(trace)
    for word in "first", "second":
        record(link, "echo", word)
    assert link.is_symlink() and commands(trace.parent) == {"run.frag": "echo second", "run.frag.1": "echo first"}


def test_a_restart_does_not_wait_for_a_stray_worker(trace):
    first = start(*launcher("preload", trace), "sh", "-c", "exec 3<&0; cat <&3 & kill -KILL $$")
    assert first.wait(30) == -signal.SIGKILL
    record(trace, "echo", "again")
    first.stdin.close()
    wait_until(lambda: value(f"{trace}.1", "SELECT intact FROM recording"), "the first trace to end")
    assert value(f"{trace}.1", "SELECT ended_by FROM processes LIMIT 1") == "signal"
    assert commands(trace.parent)["run.frag"] == "echo again" and is_whole(trace)


def test_a_trace_that_cannot_be_moved_is_replaced_only_on_request(open_folder):
    need_root("run as another user")
    tree, trace = copy_for_anyone(open_folder / "tools"), open_folder / "closed/run.frag"
    trace.parent.mkdir(0o755)
    trace.touch()
    os.chown(trace, NOBODY, NOBODY)
    run(*launcher("record", trace, **tree), "echo", "first", user=NOBODY)
    assert "--keep 0" in run(*launcher("record", trace, **tree), "true", user=NOBODY, status=125).stderr
    assert commands(trace.parent) == {"run.frag": "echo first"}
    run(*launcher("record", trace, **tree), "echo", "second", user=NOBODY, env={"FRAGTRACE_KEEP": "0"})
    assert commands(trace.parent) == {"run.frag": "echo second"}
