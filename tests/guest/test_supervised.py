"""The manual's unit under systemd: activation, readiness, the watchdog, reloads, stops, crashes and kills."""
import contextlib
import re
import shutil
import socket
import time
from pathlib import Path

import pytest

from capture import is_whole
from manual import blocks
from support import ROOT, TOOL, fragtrace, row, run, value, wait_until
from systemd_units import Unit, systemctl, unit

UNITS = Path("/run/systemd/system")
TRACE = Path("/var/lib/server/run.frag")
SERVER = Unit("server.service")
ROOT_END = "SELECT ended_by, exit_status FROM processes WHERE process_id = 1"
WITHOUT_NOTIFY = "Type=simple\nWatchdogSec=0\n"
pytestmark = pytest.mark.only_in("systemd")


def ask(letter):
    """The server's pid, and how often it has reloaded."""
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(120)
        client.connect("/run/server.socket")
        client.sendall(letter.encode())
        return tuple(map(int, client.makefile().readline().split()))


def restart_by(letter):
    restarts = int(SERVER.show("NRestarts"))
    ask(letter)
    wait_until(lambda: int(SERVER.show("NRestarts")) > restarts, "a restart", 120)
    ask("-")


@pytest.fixture
def installed(program):
    """Installs the unit as printed, with more settings in a drop-in, and listens on its socket."""
    @contextlib.contextmanager
    def install(settings=""):
        shutil.copy(program("service/notifying.c"), "/usr/local/bin/server")
        (UNITS / SERVER.name).write_text(blocks(ROOT / "docs/production.md", "ini")[0])
        (UNITS / "server.socket").write_text("[Socket]\nListenStream=/run/server.socket\n")
        (UNITS / "server.service.d").mkdir(exist_ok=True)
        (UNITS / "server.service.d/test.conf").write_text(f"[Service]\nLimitCORE=0\n{settings}")
        shutil.rmtree(TRACE.parent, ignore_errors=True)
        run("journalctl", "--rotate", "--vacuum-time=1us")
        systemctl("daemon-reload")
        systemctl("start", "server.socket")
        try:
            yield
        finally:
            print(SERVER.journal())
            systemctl("stop", "server.socket", SERVER.name)
            systemctl("reset-failed")
    return install


@pytest.mark.parametrize("settings", ["", WITHOUT_NOTIFY, WITHOUT_NOTIFY + "KillMode=mixed\n"],
                         ids=["as printed", "simple", "mixed"])
def test_activation_reload_crash_and_stop(settings, installed):
    with installed(settings):
        first, _ = ask("w")
        wait_until(lambda: SERVER.show("ActiveState") == "active", "readiness")
        assert settings or SERVER.show("MainPID") == str(first)
        systemctl("reload", SERVER.name)
        assert wait_until(lambda: ask("-")[1], "the reload") == 1
        restart_by("c")
        assert "status=11/SEGV" in SERVER.journal()
        assert value(f"{TRACE}.1", "SELECT intact FROM recording") == 1
        assert row(f"{TRACE}.1", ROOT_END) in [{"ended_by": "signal", "exit_status": status}
                                               for status in (139, 139 if settings else None)]
        systemctl("stop", SERVER.name)
        assert (SERVER.show("Result"), SERVER.show("ExecMainStatus")) == ("success", "0")
        assert row(TRACE, ROOT_END) == {"ended_by": "exit", "exit_status": 0} and is_whole(TRACE)


def test_the_watchdog_bites_only_a_server_that_hangs(installed):
    with installed("WatchdogSec=4\n"):
        before = ask("-")
        time.sleep(6)
        assert ask("-") == before
        restart_by("h")
        assert "Watchdog timeout" in SERVER.journal()
        assert row(f"{TRACE}.1", ROOT_END)["ended_by"] == "signal"


def test_each_of_three_kills_for_memory_leaves_its_trace(installed):
    with installed("MemoryMax=64M\nMemorySwapMax=0\n"):
        for _ in range(3):
            restart_by("g")
    killed = re.findall(r"Killed process (\d+) \(server\)", run("dmesg").stdout)
    assert len(killed) == 3
    for age, pid in enumerate(reversed(killed), 1):
        assert row(f"{TRACE}.{age}", "SELECT intact, pid, oom_killed FROM recording, processes") == {
            "intact": 1, "pid": int(pid), "oom_killed": 1}
        verdict = fragtrace("report", f"{TRACE}.{age}").stdout.split("\n\n")[1]
        assert " killed " in verdict.lower().replace("\n", " ") and "leak_until_killed" in verdict


def test_a_daemon_is_followed_after_its_starter_has_left(tmp_path):
    trace, pid_file = tmp_path / "run.frag", tmp_path / "pid"
    (tmp_path / "start").write_text(f"sleep 1000 & echo $! >{pid_file}")
    with unit(TOOL, "record", "-o", trace, "sh", tmp_path / "start", Type="forking", PIDFile=pid_file) as service:
        daemon = service.show("MainPID")
        assert daemon == pid_file.read_text().strip()
        wait_until(lambda: run(TOOL, "mark", daemon, "later", status=None).returncode == 0, "the daemon to answer")
    assert value(trace, "SELECT intact FROM recording") == 1
    assert value(trace, "SELECT count(*) FROM snapshots WHERE label = 'later'") == 1
