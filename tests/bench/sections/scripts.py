"""What script frames and Python's small objects cost."""
import subprocess
from pathlib import Path

from measure import BUILD, HERE, ROOT, TOOL, compile_c, lead, medians, report, traced

WORKLOAD = HERE / "workloads/objects.py"


def recorded(option, *command):
    return [TOOL, "record", option, "-o", "run.frag", "--", *command]


def objects():
    """Python's small objects, against memray"""
    subprocess.check_output([ROOT / "scripts/conda-env", BUILD / "memray", "python=3.12", "memray"])
    python = BUILD / "memray/bin/python"
    library = BUILD / "memray/lib/python3.12"
    programs = {"objects.py": [WORKLOAD],
                "compileall": ["-m", "compileall", "-qf", "-x", "lib2to3|site-packages|test", library],
                "lib2to3": ["-m", "lib2to3", library / "asyncio/tasks.py", library / "json", library / "html"]}
    memray = [python, "-m", "memray", "run", "-f", "-o", "peer"]
    for name, words in programs.items():
        native, peer, ours, whole_peer, whole = medians(
            5, [python, *words], [*memray, *words], traced(python, *words),
            [*memray, "--trace-python-allocators", *words], recorded("--objects", python, *words))
        for what, theirs, own, most in ("record", peer, ours, 1), ("--objects", whole_peer, whole, 0.33):
            report(f"{name}: what {what} adds, against memray", (own - native) / (theirs - native), at_most=most,
                   detail=f"memray {theirs / native:.2f}x, fragtrace {own / native:.2f}x")


def script_frames():
    """Script frames"""
    # Perl's own time varies from run to run by more than fragtrace adds to it.
    programs = ("Python", 7, ["/usr/bin/python3", WORKLOAD]), ("Perl", 21, ["perl", HERE / "others/hashes.pl"])
    for name, runs, command in programs:
        ways = command, ["heaptrack", "-o", "peer", *command], traced(*command), recorded("--no-scripts", *command)
        native, peer, ours, without = medians(runs, *[["env", "PYTHONMALLOC=malloc", *way] for way in ways])
        report(f"lead over heaptrack on {name}", lead(native, peer, ours), at_least=3,
               detail=f"{ours / native:.2f}x, and {without / native:.2f}x with --no-scripts")
    generated = []
    for lines in 10_000, 80_000:
        Path(f"long{lines}.py").write_text("".join(f"v{n} = [{n}, str({n})]\n" for n in range(lines)))
        generated.append(recorded("--objects", "/usr/bin/python3", f"long{lines}.py"))
    short, long = medians(3, *generated)
    report("a Python module of eight times the lines", long / short, at_most=12)
    churn = [compile_c(HERE / "workloads/churn.c"), 1, 10**7]
    ours, without = medians(5, traced(*churn), recorded("--no-scripts", *churn))
    report("a native program, against --no-scripts", ours / without, at_most=1.05)


SECTIONS = [objects, script_frames]
