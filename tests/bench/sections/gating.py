"""How the comparison with a baseline scales."""
import subprocess
import sys
from pathlib import Path

from measure import ROOT, TOOL, measure, medians, report

RUNS = 5


def trace(count, prefix, size):
    """The trace of a program with so many leaking functions."""
    name = f"{prefix}{count}-{size}"
    Path(f"{name}.c").write_bytes(subprocess.check_output(
        [sys.executable, ROOT / "tests/programs/faults/many_sites.py", str(count), prefix, str(size)]))
    subprocess.run(["gcc", "-g", f"{name}.c", "-o", name], check=True)
    measure(TOOL, "record", "--holders", "-o", f"{name}.frag", "--", f"./{name}")
    return f"{name}.frag"


def renamed_sites(counts=(3200, 32000)):
    """check --baseline after every function was renamed"""
    for count in counts:
        measure(TOOL, "check", trace(count, "old", 100), "--baseline", f"{count}.json", "--update")
    for name, size, status in ("with the same blocks", 100, 0), ("with larger blocks", 200, 1):
        # Without a cache, each run also loads its trace.
        commands = [["sh", "-c", f'rm -rf "$XDG_CACHE_HOME"; "$@"; [ $? = {status} ]', "sh", TOOL, "check",
                     trace(count, "new", size), "--baseline", f"{count}.json"] for count in counts]
        few, many = medians(RUNS, *commands, figure="cpu")
        report(f"ten times the sites, {name}", many / few, at_most=15,
               detail=f"{many:.2f} against {few:.2f} CPU seconds")


SECTIONS = [renamed_sites]
