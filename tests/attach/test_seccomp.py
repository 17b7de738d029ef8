"""No seccomp filter kills a process for a call that fragtrace had it make."""
import os
import shlex
from pathlib import Path

import pytest

from attaching import attached, running
from support import TOOL, fragtrace, run

FILTERED = "attach/filtered.c"
needs_reading = pytest.mark.skipif(os.geteuid() != 0 or "Seccomp:\t0" not in Path("/proc/self/status").read_text(),
                                   reason="only root with no filter of its own can read one")


@pytest.fixture
def attach(tmp_path):
    return ["attach", "-o", tmp_path / "run.frag", "--duration", "1ms"]


@needs_reading
def test_the_listed_calls_are_all_that_attach_and_trim_need(program, tmp_path):
    with running(program(FILTERED), "listed") as service:
        fragtrace("trim", service.pid)
        with attached(service.pid, tmp_path / "run.frag"):
            service.ask("")
            fragtrace("mark", service.pid, "filtered")


@needs_reading
def test_a_filter_that_kills_cannot_be_overruled(program, attach):
    with running(program(FILTERED), "no-socket") as service:
        said = fragtrace(*attach, service.pid, "--despite-seccomp", status=125).stderr
        fragtrace("trim", service.pid)
    assert "would kill it for calling socket" in said and "--despite" not in said
    with running(program(FILTERED), "no-madvise") as service:
        assert "would kill it for calling madvise" in fragtrace("trim", service.pid, status=125).stderr


def test_a_doubt_can_be_overruled(program, attach):
    with running(program(FILTERED), "no-internet") as service:
        assert "--despite-seccomp" in fragtrace(*attach, service.pid, status=125).stderr
        fragtrace(*attach, service.pid, "--despite-seccomp")


def test_as_many_filters_are_not_the_same_filters(program, attach):
    with running(program(FILTERED), "no-socket") as service:
        assert "seccomp filter" in run(program(FILTERED), "allowing", TOOL, *attach, service.pid, status=125).stderr


@pytest.mark.parametrize("name, status", [("allowing", 0), ("no-madvise", 125)])
def test_a_filter_from_a_common_ancestor_is_tried(program, name, status):
    script = f"sleep 60 & until grep -q '^[0-9]* (sleep) S' /proc/$!/stat; do :; done; {shlex.quote(str(TOOL))} trim $!"
    assert run(program(FILTERED), name, "sh", "-c", script + "; echo $?; kill $! && wait $!; echo $?").stdout.split()[
        -2:] == [str(status), "143"]
