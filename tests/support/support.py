"""What the integration tests share: building programs, running fragtrace, reading its answers."""
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
TOOL = BUILD / "bin/fragtrace"
SHIM = BUILD / "lib/libfragtrace.so"
PROGRAMS = ROOT / "tests/programs"
PYTHON = "/usr/bin/python3"
MIB = 1 << 20
CFLAGS = ["-O2", "-g", "-pthread", "-fno-optimize-sibling-calls"]
IS_X86 = platform.machine() == "x86_64"
PAGE = os.sysconf("SC_PAGE_SIZE")
LIBRARIES = Path(f"/usr/lib/{platform.machine()}-linux-gnu")
ALLOCATORS = {
    "glibc": None,
    "jemalloc": LIBRARIES / "libjemalloc.so.2",
    "tcmalloc": LIBRARIES / "libtcmalloc_minimal.so.4",
    "mimalloc": min(LIBRARIES.glob("libmimalloc.so.?"), default=LIBRARIES / "libmimalloc.so.2"),
}
HAS_MIMALLOC_3 = ALLOCATORS["mimalloc"].name == "libmimalloc.so.3"


def run(*command, status=0, env=None, timeout=120, **options):
    """Runs a command to its end and checks its exit status, unless that is None. `env` adds variables."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace",
                            env={**os.environ, **(env or {})}, timeout=timeout, **options)
    assert status in (None, result.returncode), f"status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def fragtrace(*arguments, **options):
    return run(TOOL, *arguments, **options)


def record(trace, *command, flags=(), **options):
    return fragtrace("record", "-o", trace, *flags, "--", *command, **options)


def sql(file, query):
    """The query's rows, as dictionaries."""
    return json.loads(fragtrace("sql", "--json", file, query).stdout)


def row(file, query):
    (only,) = sql(file, query)
    return only


def value(file, query):
    (only,) = row(file, query).values()
    return only


def printed(output):
    """The JSON lines that a scenario printed, by label. A repeated label keeps its last line."""
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return {line["label"]: line for line in lines}


def advice(finding):
    """The text of all its remedies."""
    return " ".join(remedy["text"] for remedy in finding["remedies"])


def next_commands(report):
    return [" ".join(step["command"]) for step in report["next_steps"]]


def under(allocator):
    """Variables that put a program on this allocator. Skips the test where it is not installed."""
    library = ALLOCATORS[allocator]
    if library and not library.exists():
        pytest.skip(f"{library.name} is not installed; run scripts/deps test")
    return {"LD_PRELOAD": str(library)} if library else {}


def need_walkable(allocator):
    if allocator == "mimalloc" and HAS_MIMALLOC_3:
        pytest.skip("the heap of mimalloc 3 cannot be walked")


def need_calls_to_outlast_the_helper():
    if not IS_X86:
        pytest.skip("on aarch64 a call can fail if the ptrace helper itself is killed; see docs/aarch64.md")


def need_glibc_that_wastes_aligned_holes():
    if tuple(map(int, os.confstr("CS_GNU_LIBC_VERSION").split()[1].split(".")[:2])) >= (2, 38):
        pytest.skip("this glibc fits an aligned request into a hole of its own size")


def need_readable_ruby():
    """Skips the test where Ruby's frames are not among those that the shim reads."""
    if not run(need("ruby"), "-v").stdout.startswith("ruby 3.1."):
        pytest.skip("script frames need Ruby 3.1")


def need(program):
    """The path of a program. Skips the test where it is not installed."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed; run scripts/deps ci")


def wait_until(condition, what, seconds=30):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return result


def suspend(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: "\nState:\tT" in Path(f"/proc/{pid}/status").read_text(), f"process {pid} to stop")


def kernel_bytes(pid, file, *fields):
    text = Path(f"/proc/{pid}/{file}").read_text()
    return sum(int(re.search(rf"^{field}:\s+(\d+)", text, re.M)[1]) * 1024 for field in fields)


def resident_bytes_during(pid, action):
    """Repeats the action until the kernel counts the same before and after it: file pages are reclaimed at any time."""
    def attempt():
        before = kernel_bytes(pid, "smaps_rollup", "Rss")
        action()
        return kernel_bytes(pid, "smaps_rollup", "Rss") == before and before
    return wait_until(attempt, "the resident size to hold still")
