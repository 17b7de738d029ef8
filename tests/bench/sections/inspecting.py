"""What `inspect --heap` costs the process, and how that grows."""
import statistics
import subprocess
from pathlib import Path

from measure import HERE, MIB, TOOL, compile_c, measure, report


def inspect_once(stalls, mib, *block_bytes):
    """The seconds of one plain copy of the heap, of the stop as the process saw it, and of the command; and the
    command's peak resident bytes."""
    with subprocess.Popen([stalls, str(mib), *block_bytes], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          bufsize=0) as target:
        copy = float(target.stdout.readline())
        whole = measure("/usr/bin/time", "-f", "%M", "-o", "peak",
                        TOOL, "inspect", target.pid, "--heap", "-o", "now.frag").wall
        target.stdin.write(b"\n")
        return copy, float(target.stdout.readline()), whole, int(Path("peak").read_text()) * 1024


def inspect_thrice(*arguments):
    return [statistics.median(column) for column in zip(*(inspect_once(*arguments) for _ in range(3)))]


def walk():
    """inspect --heap, on heaps of 100 and 1,000 MiB"""
    stalls = compile_c(HERE / "stalls.c")
    medians = {}
    for mib in 100, 1000:
        copy, stop, *_ = medians[mib] = inspect_thrice(stalls, mib)
        report(f"stop, against one copy of {mib:,} MiB", stop / copy, at_most=2,
               detail=f"{stop * 1000:.0f} ms against {copy * 1000:.0f}")
    for name, column in ("stop", 1), ("whole command", 2):
        small, large = medians[100][column], medians[1000][column]
        report(f"{name} per MiB, at ten times the size", large / small / 10, at_most=1.2,
               detail=f"{small:.2f} to {large:.2f} s")


def large_walk(mib=4096):
    """inspect --heap, on 4 GiB of 1 KiB blocks"""
    copy, stop, _, peak = inspect_thrice(compile_c(HERE / "stalls.c"), mib, "1024")
    report("memory taken, against the heap", peak / (mib * MIB), at_most=0.2, detail=f"{peak / MIB:.0f} MiB")
    # A stop for copying the heap, as --holders needs, takes 1.6 times as long as the copy itself.
    report("stop, against one copy of the heap", stop / copy, at_most=1.6,
           detail=f"{stop * 1000:.0f} ms against {copy * 1000:.0f}")


SECTIONS = [walk, large_walk]
