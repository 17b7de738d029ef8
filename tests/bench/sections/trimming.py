"""`trim --every` against a program that trims itself."""
import re
import statistics
import subprocess
import time
from pathlib import Path

from measure import MIB, ROOT, TOOL, compile_c, report, spawn

ROUNDS = 5
BURSTS = 60  # in each round, of 48 MiB each, one after another
IDLE_SECONDS = 3


def serve(mode: str, trimmed: bool) -> tuple[float, float]:
    """The medians of the seconds that a round's bursts take, and of the size at the end of the pause after them."""
    command = [compile_c(ROOT / "tests/programs/attach/bursts.c"), mode]
    seconds, sizes = [], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as service:
        assert service.stdin and service.stdout and service.stdout.readline() == b"ready\n"
        tool = spawn(TOOL, "trim", service.pid, "--every", "1s") if trimmed else None
        for _ in range(ROUNDS):
            start = time.perf_counter()
            service.stdin.write(b"b" * BURSTS + b"\n")
            service.stdout.readline()
            seconds.append(time.perf_counter() - start)
            time.sleep(IDLE_SECONDS)
            totals = Path(f"/proc/{service.pid}/smaps_rollup").read_text()
            sizes.append(int(re.findall(r"Anonymous: *(\d+)", totals)[0]) * 1024)
    assert service.returncode == 0 and (tool is None or tool.wait() == 0)
    return statistics.median(seconds), statistics.median(sizes)


def trimming() -> None:
    """trim --every 1s under repeated bursts"""
    plain_seconds, plain_size = serve("idle", trimmed=False)
    inside_seconds, inside_size = serve("trimming", trimmed=False)
    seconds, size = serve("idle", trimmed=True)
    report("idle MiB above malloc_trim from inside", (size - inside_size) / MIB, at_most=max(5, inside_size / MIB / 10),
           detail=f"{size / MIB:.1f} against {inside_size / MIB:.1f} MiB; {plain_size / MIB:.1f} with neither")
    report("throughput, against never trimming", plain_seconds / seconds, at_least=0.97,
           detail=f"{plain_seconds / inside_seconds:.2f} with malloc_trim from inside")


SECTIONS = [trimming]
