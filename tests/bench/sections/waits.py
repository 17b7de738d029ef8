"""How long a program waits for the recorder."""
import shutil
import statistics
import subprocess

from measure import ROOT, medians, report, traced

PROGRAMS = ROOT / "tests/programs/recorder"
CLONE, EAGAIN = 56, 11


def build(name, output, *flags):
    subprocess.run(["gcc", "-O2", "-g", "-pthread", "-fno-optimize-sibling-calls", f"-I{ROOT / 'preload/include'}",
                    PROGRAMS / name, "-o", output, *flags], check=True)
    return f"./{output}"


def bystanders():
    """Another thread's longest wait during a mark, against the caller's"""
    bystander = build("bystander.c", "bystander")
    # The kernel keeps mapping calls waiting while it walks one region, so the last has no target.
    for name, target, *arguments in [("1 GiB resident", 0.1, "1024", "0"), ("60,000 mappings", 0.1, "0", "60000"),
                                     ("1 GiB, and it loads libraries", None, "1024", "0", "libm.so.6")]:
        runs = [subprocess.check_output(traced(bystander, *arguments)).split() for _ in range(5)]
        caller, other = (statistics.median(float(figures[column]) for figures in runs) for column in (0, 1))
        report(name, other / caller, at_most=target, detail=f"{other * 1e3:.1f} against {caller * 1e3:.0f} ms")


def plugins():
    """Loading 1,000 plugins, and a fork that fails"""
    plugin = build("plugins.c", "plugin.so", "-DPLUGIN", "-shared", "-fPIC")
    for number in range(1000):
        shutil.copy(plugin, f"{number}.so")
    command = [build("plugins.c", "host"), ".", 1000]
    plain, ours, theirs = medians(5, command, traced(*command), ["heaptrack", "--raw", "-o", "heaptrack", *command])
    report("1,000 plugins, against heaptrack --raw", ours / theirs, at_most=1,
           detail=f"{ours:.2f} against {theirs:.2f} s; {plain:.2f} untraced")

    without = build("without_call.c", "without_call")
    failed, worked = medians(5, *(traced(without, call, EAGAIN, "perl", "-e", "fork; wait") for call in (CLONE, -1)))
    report("a failed fork, against one that works", failed / worked, at_most=3, detail=f"{failed:.3f} s")


SECTIONS = [bystanders, plugins]
