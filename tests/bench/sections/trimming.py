"""`trim --every` against a program that trims itself."""
import contextlib
import re
import statistics
import subprocess
import time
from pathlib import Path

from measure import MIB, ROOT, TOOL, compile_c, report, spawn, spread

ROUNDS = 15
IDLE_SECONDS = 3


def ask(service, request):
    """The seconds that it takes over the request."""
    start = time.perf_counter()
    service.stdin.write(request + b"\n")
    service.stdout.readline()
    return time.perf_counter() - start


def size_of(service):
    return int(re.findall(r"Anonymous: *(\d+)", Path(f"/proc/{service.pid}/smaps_rollup").read_text())[0]) * 1024


def serve(bursts):
    """Each round's seconds for so many bursts of 48 MiB, and the median idle sizes, of four services: left alone,
    trimming itself each second, told to trim once after each spell, and under `trim --every`."""
    program, seconds, sizes = compile_c(ROOT / "tests/programs/attach/bursts.c"), [], []
    with contextlib.ExitStack() as stack:
        services = [stack.enter_context(subprocess.Popen([program, mode], stdin=subprocess.PIPE,
                                                         stdout=subprocess.PIPE, bufsize=0))
                    for mode in ("idle", "trimming", "idle", "idle")]
        assert all(service.stdout.readline() == b"ready\n" for service in services)
        tool = spawn(TOOL, "trim", services[-1].pid, "--every", "1s")
        for _ in range(ROUNDS):
            seconds.append([ask(service, b"b" * bursts) for service in services])
            ask(services[2], b"t")
            time.sleep(IDLE_SECONDS)
            sizes.append([size_of(service) for service in services])
    assert tool.wait() == 0 and all(service.returncode == 0 for service in services)
    return seconds, [statistics.median(column) for column in zip(*sizes)]


def paces(seconds, other_seconds):
    return [other / own for own, other in zip(seconds, other_seconds)]


def trimming():
    """trim --every 1s under repeated bursts"""
    # Whatever is small when idle must fault its pages in again. The service that is told when to trim pays only that.
    for bursts, least in (60, None), (600, 0.97):
        rounds, (plain_size, inside_size, _, size) = serve(bursts)
        plain, inside, told, ours = zip(*rounds)
        spell = f"throughput in spells of {statistics.median(plain):.1f} s"
        report("idle MiB above malloc_trim from inside", (size - inside_size) / MIB,
               at_most=max(5, inside_size / MIB / 10),
               detail=f"{size / MIB:.1f} against {inside_size / MIB:.1f} MiB; {plain_size / MIB:.1f} with neither")
        report(f"{spell}, against no trim", statistics.median(paces(ours, plain)), at_least=least,
               detail=f"{spread(paces(ours, plain))}; {statistics.median(paces(inside, plain)):.2f} with malloc_trim "
                      f"each second, {statistics.median(paces(told, plain)):.2f} with one after each spell")
        report(f"{spell}, against that one", statistics.median(paces(ours, told)), at_least=0.97,
               detail=spread(paces(ours, told)))


SECTIONS = [trimming]
