"""The manual's commands for a debug container, in namespaces and cgroups like those that Kubernetes makes."""
import shlex
from pathlib import Path

import pytest

from capture import NOBODY
from manual import blocks
from support import BUILD, MIB, ROOT, row, run, sql, value, wait_until
from systemd_units import install, unit

pytestmark = pytest.mark.only_in("systemd")
MOUNTS = "mount -t proc proc /proc; umount /sys/fs/cgroup; mount -o ro -t cgroup2 none /sys/fs/cgroup"
# A runtime's default capabilities, and the one that the profile `general` adds.
CAPABILITIES = ("chown dac_override fsetid fowner mknod net_raw setgid setuid setfcap setpcap net_bind_service "
                "sys_chroot kill audit_write sys_ptrace").split()


def test_the_recipe(program, tmp_path):
    server = install(program("service/prefork.c"))
    (recipe,) = [text for text in blocks(ROOT / "docs/production.md") if "inspect PID" in text]
    # The server is PID 1 under another user, and fragtrace is not in its file system.
    start = (f"{MOUNTS}; mount -t tmpfs none {BUILD}; mkfifo /run/input; "
             f"exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups {server} 2 <>/run/input")
    with unit("unshare", "--pid", "--fork", "--kill-child", "--mount", "--cgroup", "sh", "-c", start,
              MemoryMax="200M", KillSignal="SIGKILL") as container:
        wait_until(lambda: "ready" in container.journal(), "the server")
        outer = container.show("MainPID")
        first = Path(f"/proc/{outer}/task/{outer}/children").read_text().strip()
        debug = ["nsenter", "--target", first, "--pid", "unshare", "--mount", "--cgroup", "sh", "-c",
                 f'{MOUNTS}; exec setpriv --bounding-set=-all,+{",+".join(CAPABILITIES)} "$@"', "sh"]
        for line in recipe.splitlines():
            words = [{"PID": "1", "5m": "20s"}.get(word, word) for word in shlex.split(line)]
            print(run(*debug, *words, cwd=tmp_path, timeout=600).stdout)
    for name in "now.frag", "run.frag":
        found = sql(tmp_path / name, "SELECT pid, live_blocks > 0 AND parent_id = 1 AS walked FROM processes "
                                     "JOIN snapshots USING (process_id) WHERE kind = 'end' ORDER BY pid")
        assert [bool(each["walked"]) for each in found] == [False, True, True] and found[0]["pid"] == 1
        assert row(tmp_path / name, "SELECT max(limit_bytes) AS bytes FROM cgroup_timeline") == {"bytes": 200 * MIB}
        assert value(tmp_path / name, "SELECT max(traced_processes) FROM cgroup_timeline") == 3
