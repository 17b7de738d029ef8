"""What recording costs a program."""
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from measure import (BUILD, HERE, RELEASE, ROOT, TOOL, children, compile_c, in_turn, lead, medians, medians_of, report,
                     sampled, spawn, spread, traced)


def against_heaptrack(*launcher, runs):
    """The mean and least lead, and the worst ratios of time to an answer and of size."""
    command = [*launcher, sys.executable, HERE / "workloads/bench", "--prefix", BUILD, "--runs", str(runs)]
    table = subprocess.check_output(command, text=True)
    print(table, end="")
    return map(float, re.findall(r"[\d.]+", table.splitlines()[-1]))


def workloads():
    """Five workloads against heaptrack"""
    mean, least, answer, size = against_heaptrack(runs=5)
    report("mean lead over heaptrack", mean, at_least=14)
    report("least lead", least, at_least=8)
    report("time to an answer, worst ratio", answer, at_most=0.5)
    report("trace size, worst ratio", size, at_most=1)


def one_core():
    """The same, with the program and its tracer held to one core"""
    mean, *_ = against_heaptrack("taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), runs=3)
    report("mean lead on one core", mean, at_least=9)


def other_programs():
    scripts = HERE / "others"
    Path("rows.xml").write_text("<rows>" + "".join(f'<row id="{i}"><name>row {i}</name></row>' for i in range(400000))
                                + "</rows>")
    return [["perl", scripts / "hashes.pl"], ["lua5.4", scripts / "tables.lua"], ["ruby", scripts / "documents.rb"],
            ["node", scripts / "compress.js"], ["/usr/bin/python3", scripts / "parse_library.py"],
            ["jq", "-n", '[range(400000) | {id: ., name: "row-\\(.)"}] | group_by(.id % 100) | length'],
            ["bash", "-c", 'for ((i = 0; i < 200000; i++)); do x="${i}-${x:0:20}"; done'],
            ["xmllint", "--noout", "rows.xml"], ["git", "-C", ROOT, "--no-pager", "log", "-p", RELEASE],
            ["gdb", "-nx", "-batch", "-readnow", TOOL]]


def others():
    """Ten other programs"""
    for command in other_programs():
        rounds = in_turn(5, command, ["heaptrack", "-o", "peer", *command], traced(*command))
        native, peer, ours = medians_of(rounds)
        native_cpu, _, our_cpu = medians_of(rounds, "cpu")
        report(f"lead on {Path(command[0]).name}", lead(native, peer, ours), at_least=6,
               detail=f"{spread([lead(*(run.wall for run in runs)) for runs in rounds])}; untraced {native:.2f} s, "
                      f"heaptrack {peer / native:.2f}x, fragtrace {ours / native:.2f}x, "
                      f"CPU {our_cpu / native_cpu:.2f}x")


def cpu_seconds(pids):
    return sum(int(path.read_text().split()[0]) for pid in pids
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def fixed():
    """Fixed costs"""
    launcher = spawn(*traced("sleep", 6))
    pids = [launcher.pid, *children(launcher.pid)]
    time.sleep(1)
    before = cpu_seconds(pids)
    time.sleep(4)
    report("idle, percent of a core", (cpu_seconds(pids) - before) / 4 * 100, at_most=1)
    launcher.wait()

    peer, ours = medians(21, ["heaptrack", "-o", "peer", "/bin/true"], traced("/bin/true"))
    report("/bin/true, against heaptrack", ours / peer, at_most=1, detail=f"{ours * 1000:.1f} ms")

    script = ["sh", "-c", "for i in $(seq 500); do /bin/true; done"]
    native, full, sample = medians(9, script, traced(*script), sampled(*script))
    report("a shell that runs 500 programs, over untraced", full / native, at_most=3, detail=f"of {native:.2f} s")
    report("the same, sampled", sample / native, at_most=3)

    crowd = compile_c(ROOT / "tests/programs/capture/crowd.c")
    for name, kind, count in [("thread", "short-threads", 20000), ("fork", "processes", 1000),
                              ("spawned program", "programs", 1000)]:
        native, ours = medians(3, [crowd, kind, count], traced(crowd, kind, count))
        report(f"microseconds added to each {name}", (ours - native) / count * 1e6,
               detail=f"{ours / native:.2f}x")


def threads():
    """The shim's CPU time per event, two threads against one"""
    churn, operations = compile_c(HERE / "workloads/churn.c"), 10**7
    # Under a bare preload the recorder is nobody's child, so its time is not counted.
    preload = ["env", f"LD_PRELOAD={BUILD}/lib/libfragtrace.so", "FRAGTRACE_OUTPUT=/dev/null"]
    one, two = [churn, 1, operations], [churn, 2, operations // 2]
    native1, ours1, native2, ours2 = medians(5, one, [*preload, *one], two, [*preload, *two], figure="cpu")
    costs = [(ours - native) / (2 * operations) * 1e9 for native, ours in ((native1, ours1), (native2, ours2))]
    report("two threads against one", costs[1] / costs[0], at_most=1.25, detail=f"{costs[0]:.0f} to {costs[1]:.0f} ns")


SECTIONS = [workloads, one_core, others, fixed, threads]
