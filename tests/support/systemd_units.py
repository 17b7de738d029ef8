"""Running services under systemd, for the tests in tests/guest."""
import contextlib
import itertools
import shutil
from pathlib import Path

from support import run, wait_until

NUMBERS = itertools.count(1)
IS_CGROUP_V1 = Path("/sys/fs/cgroup/memory").is_dir()


def systemctl(*words, **options):
    return run("systemctl", *words, **options).stdout.strip()


def install(program):
    """A copy of the program where a unit with a /tmp of its own can run it."""
    return Path(shutil.copy(program, "/usr/local/bin"))


class Unit:
    def __init__(self, name):
        self.name = name

    def show(self, key):
        return systemctl("show", "--value", "-p", key, self.name)

    def journal(self):
        run("journalctl", "--sync")
        return run("journalctl", "-o", "cat", "-u", self.name).stdout

    def cgroup(self):
        """The folder of its memory controller."""
        return Path("/sys/fs/cgroup", "memory" if IS_CGROUP_V1 else "", self.show("ControlGroup").lstrip("/"))

    def wait(self):
        """Waits for it to end, and gives systemd's word for how: success, exit-code, signal, oom-kill..."""
        wait_until(lambda: self.show("SubState") in ("dead", "failed", "exited"), f"{self.name} to end", 300)
        return self.show("Result")


@contextlib.contextmanager
def unit(*command, **properties):
    """Starts a transient service, as in unit(TOOL, "record", ..., MemoryMax="100M"), and stops it afterwards."""
    name = f"trial{next(NUMBERS)}.service"
    run("systemd-run", "--remain-after-exit", f"--unit={name}",
        *(f"--property={key}={value}" for key, value in properties.items()), "--", *command)
    try:
        yield Unit(name)
    finally:
        systemctl("stop", name)
