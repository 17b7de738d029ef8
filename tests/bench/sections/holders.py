"""What a pointer scan costs."""
import json
import statistics
import subprocess

from measure import HERE, MIB, ROOT, TOOL, measure, medians, recorder_peak, report, value


def scanned(*command):
    return [TOOL, "record", "--holders", "-o", "run.frag", "--", *command]


def hoard(blocks, size):
    """What the program printed, and the recorder's peak bytes and the scan's seconds."""
    with subprocess.Popen(scanned("./hoarding", str(blocks), str(size), "copy"), stdout=subprocess.PIPE) as launcher:
        peak = recorder_peak(launcher)
        figures = json.load(launcher.stdout)
    return {**figures, "peak": peak, "scan": value("run.frag", "SELECT max(scan_ns) FROM scans") / 1e9}


def scans():
    """Pointer scans: the pause, memory and scale"""
    subprocess.run(["gcc", "-O2", "-pthread", f"-I{ROOT / 'preload/include'}",
                    ROOT / "tests/programs/holders/hoarding.c", "-o", "hoarding"], check=True)
    count = 5 * 10**6
    rounds = [[hoard(2**17, 4096), hoard(count // 10, 64), hoard(count, 64)] for _ in range(7)]
    pages, few, many = [{key: statistics.median(run[key] for run in runs) for key in runs[0] if key != "label"}
                        for runs in zip(*rounds)]
    for name, run in ("4 KiB", pages), ("64-byte", many):
        report(f"stop against one copy, {name} blocks", run["stopped"] / run["fresh_copy"], at_most=2,
               detail=f"{run['stopped'] * 1000:.0f} ms for {run['resident'] // MIB} MiB;"
                      f" {run['stopped'] / run['warm_copy']:.1f}x a copy into touched memory;"
                      f" the mark took {run['marked'] * 1000:.0f} ms")
    beyond = [run["peak"] - run["resident"] for run in (few, many)]
    report("bytes a block beyond the copy", (beyond[1] - beyond[0]) / (count - count // 10), at_most=100)
    report("scan time at ten times the blocks", many["scan"] / few["scan"], at_most=15, detail=f"{many['scan']:.2f} s")


def valgrind():
    """A scanned run against Valgrind's leak check"""
    for name, command in [("sqlite", ["sqlite3", ":memory:", f".read '{HERE / 'workloads/orders.sql'}'"]),
                          ("python", ["/usr/bin/python3", HERE / "workloads/objects.py"])]:
        with_malloc = ["env", "PYTHONMALLOC=malloc"]
        peer = measure(*with_malloc, "valgrind", "--leak-check=full", *command).wall
        (ours,) = medians(3, [*with_malloc, *scanned(*command)])
        report(f"{name}, against Valgrind", ours / peer, at_most=0.2, detail=f"{ours:.2f} s against {peer:.1f} s")


SECTIONS = [scans, valgrind]
