"""Units that systemd confines can be recorded, attached to and trimmed."""
import shutil
from pathlib import Path

from capture import is_whole, leaks
from support import TOOL, fragtrace, wait_until
from systemd_units import install, unit

HARDENING = {"SystemCallFilter": "@system-service", "MemoryDenyWriteExecute": "yes", "ProtectSystem": "strict",
             "DynamicUser": "yes", "StateDirectory": "hardened"}


def test_a_hardened_unit_records(program):
    trace, case = Path("/var/lib/hardened/run.frag"), install(program("cases/vfork_spawn.c"))
    for folder in "bin", "lib":  # the unit has a /tmp of its own, and the checkout may be in the real one
        shutil.copytree(TOOL.parents[1] / folder, f"/opt/{folder}", symlinks=True)
    with unit("/opt/bin/fragtrace", "record", "-o", trace, "--", case, trace.parent, **HARDENING) as service:
        assert service.wait() == "success", service.journal()
    assert is_whole(trace)
    assert leaks(trace) == {"leak_in_parent": (330, 3), "leak_in_spawned": (440, 2)}


def test_the_filter_of_a_hardened_unit_is_no_obstacle(tmp_path):
    with unit("sleep", 1000, **HARDENING) as service:
        pid = service.show("MainPID")
        wait_until(lambda: "(sleep) S" in Path(f"/proc/{pid}/stat").read_text(), "it to sleep", 300)
        assert "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()
        fragtrace("trim", pid)
        fragtrace("attach", pid, "-o", tmp_path / "run.frag", "--duration", "10ms")
        assert service.show("SubState") == "running"
