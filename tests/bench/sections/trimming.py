"""`trim --every` against a program that trims itself."""
import contextlib
import re
import statistics
import subprocess
import time
from pathlib import Path

from measure import MIB, ROOT, TOOL, compile_c, report, spawn

ROUNDS = 15
IDLE_SECONDS = 3


def busy_spell(service, bursts):
    """The seconds that so many bursts take, of 48 MiB each, one after another."""
    start = time.perf_counter()
    service.stdin.write(b"b" * bursts + b"\n")
    service.stdout.readline()
    return time.perf_counter() - start


def size_of(service):
    return int(re.findall(r"Anonymous: *(\d+)", Path(f"/proc/{service.pid}/smaps_rollup").read_text())[0]) * 1024


def serve(bursts):
    """Each round's seconds and the median idle sizes of three services: left alone, trimming itself, and trimmed."""
    program, seconds, sizes = compile_c(ROOT / "tests/programs/attach/bursts.c"), [], []
    with contextlib.ExitStack() as stack:
        services = [stack.enter_context(subprocess.Popen([program, mode], stdin=subprocess.PIPE,
                                                         stdout=subprocess.PIPE, bufsize=0))
                    for mode in ("idle", "trimming", "idle")]
        assert all(service.stdout.readline() == b"ready\n" for service in services)
        tool = spawn(TOOL, "trim", services[-1].pid, "--every", "1s")
        for _ in range(ROUNDS):
            seconds.append([busy_spell(service, bursts) for service in services])
            time.sleep(IDLE_SECONDS)
            sizes.append([size_of(service) for service in services])
    assert tool.wait() == 0 and all(service.returncode == 0 for service in services)
    return seconds, [statistics.median(column) for column in zip(*sizes)]


def trimming():
    """trim --every 1s under repeated bursts"""
    # Whoever trims, the first burst after a pause faults its pages in again. That is most of a short spell's cost.
    for bursts, least in (60, None), (600, 0.97):
        rounds, (plain_size, inside_size, size) = serve(bursts)
        inside, ours = [[seconds[0] / seconds[way] for seconds in rounds] for way in (1, 2)]
        low, middle, high = statistics.quantiles(ours)
        report("idle MiB above malloc_trim from inside", (size - inside_size) / MIB,
               at_most=max(5, inside_size / MIB / 10),
               detail=f"{size / MIB:.1f} against {inside_size / MIB:.1f} MiB; {plain_size / MIB:.1f} with neither")
        report(f"throughput in spells of {rounds[0][0]:.1f} s, against no trim", middle, at_least=least,
               detail=f"quartiles {low:.2f} and {high:.2f}; {statistics.median(inside):.2f} with malloc_trim inside")


SECTIONS = [trimming]
