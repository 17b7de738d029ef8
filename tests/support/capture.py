"""What the tests of the shim and the recorder share."""
import glob
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import BUILD, SHIM, TOOL, sql, wait_until

MODES = ["record", "preload"]
NOBODY = 65534


def launcher(mode, trace, shim=SHIM, tool=TOOL):
    """The words that go before a command to trace it, with `fragtrace record` or a bare LD_PRELOAD."""
    if mode == "record":
        return [tool, "record", "-o", trace, "--"]
    return ["env", f"LD_PRELOAD={shim}", f"FRAGTRACE_OUTPUT={trace}"]


def start(*command, **options):
    """Starts a command with pipes for its standard streams."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([str(word) for word in command], text=True, **{**streams, **options})


def leaks(trace):
    """Bytes and blocks by the innermost function named leak_*, over all processes."""
    rows = sql(trace, """SELECT f.function, sum(l.bytes) AS bytes, sum(l.blocks) AS blocks
        FROM leaks l JOIN frames f USING (stack_id)
        WHERE f.depth = (SELECT min(depth) FROM frames WHERE stack_id = l.stack_id AND function GLOB 'leak_*')
        GROUP BY 1""")
    return {row["function"].split("(")[0]: (row["bytes"], row["blocks"]) for row in rows}


def is_whole(trace):
    """Whether the file is intact, every process complete and every free matched."""
    return sql(trace, """SELECT intact, min(complete) AS complete, sum(unmatched_frees) AS unmatched
                         FROM recording, processes""") == [{"intact": 1, "complete": 1, "unmatched": 0}]


def notes(trace):
    return "\n".join(row["text"] for row in sql(trace, "SELECT text FROM notes"))


def recorder_of(trace):
    """The pid of the recorder that has this trace open. A window may be replacing the file meanwhile."""
    def find():
        for descriptor in map(Path, glob.iglob("/proc/[0-9]*/fd/*")):  # Path.glob fails if a process exits
            try:
                if os.readlink(descriptor) == str(trace):
                    return int(descriptor.parts[2])
            except OSError:
                continue
        return None
    return wait_until(find, f"a process that is writing {trace}", seconds=5)


def need_root(why):
    if os.geteuid() != 0:
        pytest.skip(f"only root can {why}")


def copy_for_anyone(folder):
    """Copies the built tree where an ordinary user can run it and write; gives arguments for launcher()."""
    for part in "bin", "lib":
        shutil.copytree(BUILD / part, folder / part)
    folder.chmod(0o777)
    return {"shim": folder / "lib/libfragtrace.so", "tool": folder / "bin/fragtrace"}
