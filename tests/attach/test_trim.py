"""`trim` returns what it predicts, and harms nothing. TRIMS sets how often a busy program is trimmed."""
import json
import os
import re
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

from attaching import running
from support import (LIBRARIES, MIB, TOOL, fragtrace, need, need_calls_to_outlast_the_helper, need_walkable, run, under,
                     wait_until)
from trimming import KEEPING, anonymous_bytes, close_to, trim

BURSTS = "attach/bursts.c"
TRIMS = int(os.environ.get("TRIMS", 5))


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc", "mimalloc"])
def test_it_returns_what_it_predicts(program, allocator):
    need_walkable(allocator)
    with running(program(BURSTS), "idle", env=under(allocator) | KEEPING) as service:
        service.ask("b")
        before, maps = anonymous_bytes(service.pid), Path(f"/proc/{service.pid}/maps").read_text()
        (dry,) = trim(service.pid, "--dry-run")
        assert anonymous_bytes(service.pid) == before
        (real,) = trim(service.pid)
        gain = before - anonymous_bytes(service.pid)
        assert set(re.findall(r"/\S+", Path(f"/proc/{service.pid}/maps").read_text())) == set(re.findall(r"/\S+", maps))
    assert list(real) == ["pid", "allocator", "call", "predicted_bytes", "returned_bytes", "stopped_ns"]
    assert (real["pid"], real["allocator"]) == (service.pid, allocator) and real["stopped_ns"] > 0
    assert dry == real | {"returned_bytes": None, "stopped_ns": 0}
    assert real["returned_bytes"] == pytest.approx(gain, abs=MIB / 8)
    assert gain > 15 * MIB or allocator == "mimalloc"  # whose pages each hold a survivor
    assert real["predicted_bytes"] == close_to(gain)


def test_the_text_has_both_figures_and_a_small_gain_can_be_left(program):
    with running(program(BURSTS), "idle") as service:
        service.ask("b")
        assert "malloc_trim would return 4" in fragtrace("trim", service.pid, "--min", "1G").stdout
        assert re.fullmatch(rf"Process {service.pid} \(bursts\): glibc's malloc_trim returned 4\S+ MiB "
                            r"\(predicted: 4\S+ MiB\)\. It was stopped for .*s\.\n",
                            fragtrace("trim", service.pid).stdout)


def test_an_allocator_that_only_a_plugin_uses_is_passed_over(program):
    library = under("mimalloc")["LD_PRELOAD"]
    script = f"import ctypes, sys; ctypes.CDLL('{library}'); print('ready', flush=True); sys.stdin.read()"
    with running("/usr/bin/python3", "-c", script) as service:
        assert trim(service.pid)[0]["allocator"] == "glibc"


def test_a_linked_allocator_is_called_only_if_it_exports_its_function(program):
    archive = LIBRARIES / "libjemalloc_pic.a"
    if not archive.exists():
        pytest.skip("libjemalloc-dev is not installed; run scripts/deps test")
    with running(program(BURSTS, archive, "-lm", "-s"), "idle", env=KEEPING) as service:
        service.ask("b")
        before = anonymous_bytes(service.pid)
        said = fragtrace("trim", service.pid, status=125).stderr
        assert anonymous_bytes(service.pid) == before
    assert "does not export mallctl" in said and "MEMORY PURGE" in said and "dirty_decay_ms:0" in said
    with running(program(BURSTS, archive, "-lm", "-rdynamic", "-s"), "idle", env=KEEPING) as service:
        service.ask("b")
        assert trim(service.pid)[0]["returned_bytes"] > 15 * MIB


def test_a_tree_is_trimmed_whole(program):
    with running("sh", "-c", '"$0" idle; true', program(BURSTS)) as shell:
        shell.ask("b")
        assert [each["pid"] for each in trim(shell.pid)] == [shell.pid]
        root, child = trim(shell.pid, "--tree")
    assert root["pid"] == shell.pid and child["returned_bytes"] > 30 * MIB


def test_a_process_that_is_being_recorded_can_be_trimmed(program, tmp_path):
    with running(TOOL, "record", "-o", tmp_path / "run.frag", "--", program(BURSTS), "idle") as launcher:
        launcher.ask("b")
        assert max(each["returned_bytes"] for each in trim(launcher.pid, "--tree")) > 30 * MIB


@pytest.mark.parametrize("ending", ["exit", "interrupt"])
def test_it_trims_after_each_burst_until_it_is_ended(program, ending):
    with running(program(BURSTS), "idle") as service:
        with subprocess.Popen([TOOL, "trim", str(service.pid), "--every", "20ms", "--json"],
                              stdout=subprocess.PIPE) as tool:
            try:
                for _ in range(2):
                    service.ask("b")
                    wait_until(lambda: anonymous_bytes(service.pid) < 10 * MIB, "a trim")
                service.end() if ending == "exit" else tool.send_signal(signal.SIGINT)
                lines = [json.loads(line) for line in tool.communicate(timeout=60)[0].splitlines()]
            finally:
                tool.kill()
    assert tool.returncode == 0 and sum(line["returned_bytes"] for line in lines) > 60 * MIB


@pytest.mark.parametrize("mode", ["single", "threads", "signals", "forks"])
@pytest.mark.parametrize("allocator", ["glibc", pytest.param("jemalloc", marks=pytest.mark.long)])
def test_a_busy_program_keeps_its_results(program, mode, allocator):
    with running(program(BURSTS), mode, env=under(allocator)) as service:
        for _ in range(TRIMS):
            trim(service.pid)


@pytest.mark.parametrize("command", [
    ["trim", "--every", "1ms", "--min", "0"], ["attach", "-o", "run.frag", "--keep", "0"]], ids=["trim", "attach"])
@pytest.mark.parametrize("call", ["epoll", "pipe-write"])
def test_a_kill_of_the_command_changes_no_call(program, tmp_path, command, call):
    """It is killed, with its whole group, as soon as the process has a tracer, and then ever later."""
    with running(program("attach/blocked_calls.c"), call) as service:
        status = Path(f"/proc/{service.pid}/status")
        for step in range(TRIMS):
            service.ask("step")
            with subprocess.Popen([TOOL, *command, str(service.pid)], cwd=tmp_path, start_new_session=True,
                                  stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as tool:
                while "TracerPid:\t0" in status.read_text() and not select.select([tool.stdout], [], [], 0)[0]:
                    pass
                assert tool.poll() is None, tool.stdout.read()
                time.sleep(step % 20 * 0.0005)
                os.killpg(tool.pid, signal.SIGKILL)
                tool.communicate()


@pytest.mark.long
def test_a_kill_of_the_tracer_leaves_the_process_running(program):
    """strace kills it as it is about to make each ptrace request in turn."""
    need_calls_to_outlast_the_helper()
    with running(program(BURSTS), "idle") as service:
        for number in range(1, 1000, 1 if TRIMS > 5 else 7):
            service.ask("b" if number < 3 else "")
            if run(need("strace"), "-f", "-o", "/dev/null", "-e", "trace=ptrace", "-e",
                   f"inject=ptrace:signal=KILL:when={number}", TOOL, "trim", service.pid, status=None).returncode == 0:
                break
    assert number > 20


@pytest.mark.parametrize("flags, cause", [(["-static"], "statically linked"), (["-m32"], "32-bit")])
@pytest.mark.parametrize("every", [[], ["--every", "1s"]])
def test_a_program_that_cannot_be_trimmed_is_refused(program, flags, cause, every):
    with running(program(BURSTS, *flags), "idle") as service:
        assert cause in fragtrace("trim", service.pid, *every, status=125).stderr


@pytest.mark.parametrize("words, message", [
    (["nginx"], "is not a pid"), (["2147483647"], "there is no process"), (["2147483647", "--every", "0"], "above 0")])
def test_bad_input_is_explained(words, message):
    assert message in fragtrace("trim", *words, status=125).stderr
