"""What `inspect --heap` costs the process, and how that grows."""
import statistics
import subprocess

from measure import HERE, TOOL, compile_c, measure, report


def inspect_once(stalls, mib):
    """The seconds of one plain copy of the heap, of the stop as the process saw it, and of the command."""
    with subprocess.Popen([stalls, str(mib)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as target:
        copy = float(target.stdout.readline())
        whole = measure(TOOL, "inspect", target.pid, "--heap", "-o", "now.frag").wall
        target.stdin.write(b"\n")
        return copy, float(target.stdout.readline()), whole


def walk():
    """inspect --heap, on heaps of 100 and 1,000 MiB"""
    stalls = compile_c(HERE / "stalls.c")
    medians = {}
    for mib in 100, 1000:
        copy, stop, _ = medians[mib] = [
            statistics.median(column) for column in zip(*(inspect_once(stalls, mib) for _ in range(3)))]
        report(f"stop, against one copy of {mib:,} MiB", stop / copy, at_most=2,
               detail=f"{stop * 1000:.0f} ms against {copy * 1000:.0f}")
    for name, column in ("stop", 1), ("whole command", 2):
        small, large = medians[100][column], medians[1000][column]
        report(f"{name} per MiB, at ten times the size", large / small / 10, at_most=1.2,
               detail=f"{small:.2f} to {large:.2f} s")


SECTIONS = [walk]
