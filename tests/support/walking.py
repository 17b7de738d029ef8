"""For tests that walk the heap of a running program, or of its core."""
import contextlib
import json
import os
import resource
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import fragtrace, need, printed, run, sql, wait_until

BLOCKS = "SELECT count(*), sum(address % 1000003), sum(size_bytes) FROM blocks"


@contextlib.contextmanager
def idle(*command, env=None, asleep=True, **options):
    """Runs a program up to its "idle" line. finish() lets it go on, and gives all that it printed."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          stderr=subprocess.DEVNULL, env=os.environ | (env or {}), **options) as process:
        output = ""
        while '"idle"' not in output:
            output += process.stdout.readline() or pytest.fail("the program ended")
        wait_until(lambda: not asleep or ") S" in Path(f"/proc/{process.pid}/stat").read_text(), "it to sleep")

        def finish():
            rest = process.communicate()[0]
            assert process.returncode == 0
            return printed(output + rest)
        yield SimpleNamespace(pid=process.pid, output=output, printed=printed(output), finish=finish,
                              wait=process.wait)


def ledger(trace):
    return {r["category"]: r["bytes"] for r in sql(trace, "SELECT * FROM ledger")}


def verdict(trace, *words):
    found = json.loads(fragtrace("report", "--json", trace, *words).stdout)["verdict"]
    return found["kind"], found["cause"]


def gcore(pid, folder):
    run(need("gcore"), "-o", folder / "gdb", pid)
    return folder / f"gdb.{pid}"


def kernel_core(target, folder):
    """Ends a program that was started in that folder."""
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        pytest.skip("kernel.core_pattern is not `core`")
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    if most != resource.RLIM_INFINITY:
        pytest.skip("the size of cores is limited")
    resource.prlimit(target.pid, resource.RLIMIT_CORE, (most, most))
    os.kill(target.pid, signal.SIGABRT)
    target.wait()
    (core,) = folder.glob("core*")
    return core


def dump(writer, target, folder):
    return gcore(target.pid, folder) if writer == "gdb" else kernel_core(target, folder)
