"""How `inspect --tree` grows with the number of workers."""
import subprocess

from measure import ROOT, TOOL, compile_c, medians, report

FEW, MANY = 20, 200


def workers():
    """inspect --tree, on 20 and 200 workers"""
    prefork = compile_c(ROOT / "tests/programs/service/prefork.c")
    for flags in [], ["--heap"]:
        seconds = []
        for count in FEW, MANY:
            with subprocess.Popen([prefork, str(count)], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
                server.stdout.readline()
                seconds += medians(5, [TOOL, "inspect", "--tree", server.pid, *flags, "-o", "now.frag"])
        report(" ".join(["inspect --tree", *flags]) + ", at ten times the workers", seconds[1] / seconds[0], at_most=12,
               detail=f"{seconds[0]:.2f} to {seconds[1]:.2f} s")


SECTIONS = [workers]
