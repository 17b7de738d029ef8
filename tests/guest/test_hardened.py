"""Units that systemd confines can be recorded."""
from pathlib import Path

from capture import is_whole, leaks
from support import TOOL
from systemd_units import install, unit

HARDENING = {"SystemCallFilter": "@system-service", "MemoryDenyWriteExecute": "yes", "ProtectSystem": "strict",
             "DynamicUser": "yes", "StateDirectory": "hardened"}


def test_a_hardened_unit_records(program):
    trace, case = Path("/var/lib/hardened/run.frag"), install(program("cases/vfork_spawn.c"))
    with unit(TOOL, "record", "-o", trace, "--", case, trace.parent, **HARDENING) as service:
        assert service.wait() == "success", service.journal()
    assert is_whole(trace)
    assert leaks(trace) == {"leak_in_parent": (330, 3), "leak_in_spawned": (440, 2)}
