"""fragtrace top and fragtrace mark, on running processes."""
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import MIB, PYTHON, ROOT, TOOL, fragtrace, need, run, sql, wait_until

SAMPLE = "pools/segments.c"


@contextlib.contextmanager
def recording(trace, *command, flags=()):
    """Records a command that first prints its pid, and that runs until its input ends."""
    words = [TOOL, "record", *flags, "-o", trace, "--", "sh", "-c", 'echo $$; exec "$@"', "sh", *command]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as launcher:
        def finish():
            launcher.stdin.close()
            launcher.wait(timeout=30)
        pid = int(launcher.stdout.readline())
        yield SimpleNamespace(pid=pid, trace=trace, launcher=launcher, finish=finish,
                              first_line=launcher.stdout.readline())


@pytest.fixture
def sample(program, tmp_path):
    """The sample pool under a name of its own, paused at "busy"."""
    executable = shutil.copy(program(SAMPLE), tmp_path / f"pool-{uuid.uuid4().hex}")
    with recording(tmp_path / "run.frag", executable, "wait") as running:
        running.executable = Path(executable)
        # It still allocates stdin's buffer after its first line. The second field is the call's first argument.
        wait_until(lambda: Path(f"/proc/{running.pid}/syscall").read_text().split()[1:2] == ["0x0"], "it to read")
        yield running


@pytest.fixture
def terminal(tmp_path):
    """A shell in a tmux server of its own."""
    def tmux(*arguments):
        return run(need("tmux"), "-f", "/dev/null", "-S", "tmux", *arguments, cwd=tmp_path).stdout

    def shows(text):
        return wait_until(lambda: text in (screen := tmux("capture-pane", "-p")) and screen, repr(text))

    tmux("new-session", "-d", "-x", "100", "-y", "30", "env PS1=ready: bash --norc --noprofile")
    yield SimpleNamespace(
        tmux=tmux, shows=shows, type=lambda *keys: tmux("send-keys", *keys),
        top=lambda pid: tmux("send-keys", f"{shlex.quote(str(TOOL))} top {pid} -d 50ms; echo status=$?", "Enter"),
        in_use=lambda: tmux("display-message", "-p", "#{alternate_on}#{cursor_flag}#{wrap_flag}").strip() != "011")
    tmux("kill-server")


def reading(target):
    return json.loads(fragtrace("top", target, "--json", "--count=1", "--interval=10ms").stdout)


def test_counters_equal_the_pools_own_and_a_snapshots(sample):
    counters = reading(sample.pid)
    own = json.loads(sample.first_line)
    del own["label"]
    assert counters["pools"] == [{"name": "buffers", **own}]
    fragtrace("mark", sample.pid, "now")
    columns = "virtual_bytes reserved_bytes private_bytes live_usable_bytes live_blocks largest_free_bytes".split()
    (snapshot,) = sql(sample.trace, "SELECT * FROM snapshots WHERE label = 'now'")
    assert {name: counters[name] for name in columns} == {name: snapshot[name] for name in columns}
    assert abs(counters["resident_bytes"] - snapshot["resident_bytes"]) < MIB
    assert counters["allocations_per_second"] == 0 and counters["allocations"] >= 100


def test_counters_are_right_while_snapshots_are_taken(traced):
    assert traced("recorder/asks_counters.c", flags=(f"-I{ROOT}",)).printed["end"] == {
        "label": "end", "answers": 48, "wrong": 0}


def test_plain_lines_and_rates(tmp_path):
    script = ("import select, sys\nprint(flush=True)\n"
              "while not select.select([sys.stdin], [], [], 0.001)[0]: bytes(9999)")
    with recording(tmp_path / "run.frag", PYTHON, "-c", script) as running:
        lines = fragtrace("top", running.pid, "-n", "2", "-d", "300ms").stdout.splitlines()
    first, second = [{key: int(number) for key, number in re.findall(r"(\w+)=(\d+)", line)} for line in lines]
    rate = (second["allocations"] - first["allocations"]) / (second["time_ns"] - first["time_ns"]) * 1e9
    assert second["allocations_per_second"] == pytest.approx(rate, abs=1) and rate > 0


def test_a_process_is_followed_across_exec(tmp_path):
    with recording(tmp_path / "run.frag", "sh", "-c", "echo; read line; exec cat") as running:
        with subprocess.Popen([TOOL, "top", str(running.pid), "--json", "-d", "10ms"], stdout=subprocess.PIPE) as top:
            commands = (json.loads(line)["command"] for line in top.stdout)
            assert next(commands).startswith("sh -c")
            print(file=running.launcher.stdin, flush=True)
            assert "cat" in commands
            running.finish()
            top.communicate()
    assert top.returncode == 0


def test_a_process_is_found_by_name_unless_that_is_ambiguous(sample, tmp_path):
    assert reading(sample.executable.name)["pid"] == sample.pid
    with recording(tmp_path / "other.frag", sample.executable, "wait") as other:
        errors = fragtrace("top", sample.executable.name, status=2).stderr
    assert "ambiguous" in errors and str(sample.pid) in errors and str(other.pid) in errors


@pytest.mark.parametrize("command", [["top"], ["mark", "label"]])
def test_wrong_targets_are_explained(command):
    def errors(target):
        return fragtrace(command[0], target, *command[1:], status=2).stderr
    assert "is not traced" in errors(os.getpid()) and "fragtrace record" in errors(os.getpid())
    assert "no process 99999999" in errors(99999999)
    assert "no process is named" in errors(uuid.uuid4().hex + "x")


def test_the_launchers_pid_stands_for_its_command(sample):
    assert reading(sample.launcher.pid)["pid"] == sample.pid
    fragtrace("mark", sample.launcher.pid, "from outside")
    assert sql(sample.trace, "SELECT pid FROM snapshots JOIN processes USING (process_id) "
                             "WHERE label = 'from outside'") == [{"pid": sample.pid}]


def test_metrics_are_replaced_whole_and_withdrawn_at_the_end(sample, tmp_path):
    metrics = tmp_path / "service.prom"
    with subprocess.Popen([TOOL, "top", str(sample.pid), "-q", "-d", "10ms", "--openmetrics", metrics]) as top:
        wait_until(metrics.exists, "the first reading")
        for _ in range(2000):
            text = metrics.read_text()
            assert text.endswith("# EOF\n")
        assert f'fragtrace_pool_reused_total{{pid="{sample.pid}",pool="buffers"}} 60\n' in text
        sample.finish()
    assert top.returncode == 0
    assert re.fullmatch(r"(#.*\n)*fragtrace_up{.*} 0\n# EOF\n", metrics.read_text())


def test_metrics_never_replace_a_trace(sample):
    assert "trace" in fragtrace("top", sample.pid, "--openmetrics", sample.trace, status=2).stderr
    assert sql(sample.trace, "SELECT intact FROM recording") == [{"intact": 1}]


@pytest.mark.long
def test_promtool_accepts_the_metrics(sample, tmp_path):
    fragtrace("top", sample.pid, "-n", "1", "--openmetrics", tmp_path / "service.prom")
    run(need("promtool"), "check", "metrics", input=(tmp_path / "service.prom").read_text())


def test_the_screen_follows_the_terminals_size(sample, terminal):
    terminal.top(sample.pid)
    screen = terminal.shows("buffers")
    assert re.search(r"live \(usable size\) +6\.2\d MiB", screen)
    assert re.search(r"buffers +6.25 MiB +3.75 MiB +60 +100 +60", screen)
    terminal.tmux("resize-window", "-x", "30", "-y", "8")
    lines = terminal.shows("q quits").splitlines()
    assert len(lines) == 8 and "buffers" not in "".join(lines)
    wait_until(lambda: f"pid {sample.pid}" in terminal.shows("q quits").splitlines()[0], "a shorter heading")
    terminal.tmux("resize-window", "-x", "100", "-y", "30")
    assert terminal.shows("buffers").count("largest free region") == 1


@pytest.mark.parametrize("rate", [1, 16])
def test_a_samples_figures_are_marked_as_estimates(tmp_path, terminal, rate):
    with recording(tmp_path / "run.frag", "sh", "-c", "echo; read -r line", flags=["--sample", str(rate)]) as running:
        assert reading(running.pid)["sample_rate"] == rate
        line = fragtrace("top", running.pid, "-n", "1", "-d", "10ms", "--openmetrics", tmp_path / "top.prom").stdout
        assert f"sample_rate={rate}" in line.split()
        assert f'fragtrace_sample_rate{{pid="{running.pid}"}} {rate}\n' in (tmp_path / "top.prom").read_text()
        terminal.top(running.pid)
        screen = terminal.shows("q quits")
        marked = re.findall(r"^(\w.*?) +~\d", screen, re.M)
        assert marked == (["live (usable size)", "allocations", "allocated"] if rate > 1 else [])
        assert ("~ estimated from a sample of one page in 16" in screen) == (rate > 1)


@pytest.mark.parametrize("key", ["q", "C-c"])
def test_quitting_puts_the_terminal_back(sample, terminal, key):
    terminal.top(sample.pid)
    terminal.shows("q quits")
    assert terminal.in_use()
    terminal.type(key)
    terminal.shows("status=0")
    terminal.type("stty -a | grep -c -e '-icanon' -e '-echo ' | sed s/^/changed=/", "Enter")
    terminal.shows("changed=0")
    assert not terminal.in_use()


def test_suspending_puts_the_terminal_back(sample, terminal):
    terminal.top(sample.pid)
    terminal.shows("q quits")
    terminal.type("C-z")
    terminal.shows("Stopped")
    assert not terminal.in_use()
    terminal.type("fg", "Enter")
    terminal.shows("q quits")
    terminal.type("q")
    wait_until(lambda: not terminal.in_use(), "top to quit")


def test_top_ends_when_its_terminal_is_closed(sample):
    """The terminal is not its controlling one, so no signal tells it."""
    ours, its = os.openpty()
    with subprocess.Popen([TOOL, "top", str(sample.pid), "-d", "10ms"], stdin=its, stdout=its, stderr=its,
                          env={"TERM": "xterm"}, start_new_session=True) as top:
        os.close(its)
        os.read(ours, 1)
        os.close(ours)
        top.wait(timeout=30)


def test_the_last_figures_stay_when_the_process_ends(sample, terminal):
    terminal.top(sample.pid)
    terminal.shows("q quits")
    os.kill(sample.pid, signal.SIGKILL)
    screen = terminal.shows("status=0")
    assert "has ended" in screen and "buffers" in screen and not terminal.in_use()


def test_marks_divide_an_unmodified_program_into_phases(tmp_path):
    script = ("import sys\nkept = []\nprint(flush=True)\n"
              "for _ in sys.stdin: kept.append(b'x' * 10**6); print(flush=True)")
    label = 'r\u00f6und "1"'
    with recording(tmp_path / "run.frag", PYTHON, "-c", script) as running:
        for _ in range(4):
            print(file=running.launcher.stdin, flush=True)
            running.launcher.stdout.readline()
            assert fragtrace("mark", running.pid, label).stdout == ""
        assert "1,023" in fragtrace("mark", running.pid, "x" * 1024, status=2).stderr
    marks = sql(running.trace, "SELECT label, live_bytes FROM snapshots WHERE kind = 'mark' ORDER BY snapshot_id")
    assert [mark["label"] for mark in marks] == [label] * 4
    assert marks[3]["live_bytes"] - marks[0]["live_bytes"] == pytest.approx(3 * 10**6, abs=10**4)
