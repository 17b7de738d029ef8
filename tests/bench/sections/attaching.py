"""What `attach` leaves behind."""
import os
import statistics

from measure import HERE, TOOL, compile_c, measure, report, spawn


def cpu_after_detaching(*command):
    """The few milliseconds for which it is traced count too."""
    process = spawn(*command)
    measure(TOOL, "attach", process.pid, "-o", "run.frag", "--duration", "1ms")
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime


def detached():
    """churn after attach has come and gone, in CPU time"""
    churn = [compile_c(HERE / "workloads/churn.c"), 1, 2 * 10**7]
    rounds = [(measure(*churn).cpu, cpu_after_detaching(*churn)) for _ in range(3)]
    plain, after = map(statistics.median, zip(*rounds))
    report("churn after detaching, against untraced", after / plain, at_most=1.1,
           detail=f"{after:.2f} against {plain:.2f} s")


SECTIONS = [detached]
