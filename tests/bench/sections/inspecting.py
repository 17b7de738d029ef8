"""What `inspect --heap` costs the process, and how that grows."""
import statistics
import subprocess
from pathlib import Path

from measure import HERE, MIB, TOOL, build_release, compile_c, measure, report


def inspect_once(tool, *command):
    """The seconds of one plain copy of the heap, of the stop as the process saw it, and of the command; and the
    command's peak resident bytes."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          bufsize=0) as target:
        copy = float(target.stdout.readline())
        whole = measure("/usr/bin/time", "-f", "%M", "-o", "peak",
                        tool, "inspect", target.pid, "--heap", "-o", "now.frag").wall
        target.stdin.write(b"\n")
        return copy, float(target.stdout.readline()), whole, int(Path("peak").read_text()) * 1024


def inspect_in_turn(runs, tools, *arguments):
    """For each tool, the medians of those figures."""
    rounds = [[inspect_once(tool, *arguments) for tool in tools] for _ in range(runs)]
    return [[statistics.median(column) for column in zip(*results)] for results in zip(*rounds)]


def walk():
    """inspect --heap, on heaps of 100 and 1,000 MiB"""
    stalls = compile_c(HERE / "stalls.c")
    medians = {}
    for mib in 100, 1000:
        copy, stop, *_ = medians[mib] = inspect_in_turn(3, [TOOL], stalls, mib)[0]
        report(f"stop, against one copy of {mib:,} MiB", stop / copy, at_most=2,
               detail=f"{stop * 1000:.0f} ms against {copy * 1000:.0f}")
    for name, column in ("stop", 1), ("whole command", 2):
        small, large = medians[100][column], medians[1000][column]
        report(f"{name} per MiB, at ten times the size", large / small / 10, at_most=1.2,
               detail=f"{small:.2f} to {large:.2f} s")


def large_walk(mib=4096):
    """inspect --heap, on 4 GiB of 1 KiB blocks"""
    tools = build_release(), TOOL
    for name, *command in (("C", compile_c(HERE / "stalls.c"), mib, 1024),
                           ("Python", "/usr/bin/python3", HERE / "stalls.py", mib)):
        (_, old_stop, _, _), (_, stop, _, peak) = inspect_in_turn(5, tools, *command)
        report(f"{name}: memory taken, against the heap", peak / (mib * MIB), at_most=0.2,
               detail=f"{peak / MIB:.0f} MiB")
        report(f"{name}: stop, against 0.2.0", stop / old_stop, at_most=1,
               detail=f"{stop * 1000:.0f} ms against {old_stop * 1000:.0f}")


SECTIONS = [walk, large_walk]
