"""What script frames and --objects cost."""
import subprocess

from measure import BUILD, HERE, ROOT, TOOL, compile_c, medians, report, traced

WORKLOAD = HERE / "workloads/objects.py"


def recorded(option, *command):
    return [TOOL, "record", option, "-o", "run.frag", "--", *command]


def objects():
    """Python's small objects, against memray"""
    subprocess.check_output([ROOT / "scripts/conda-env", BUILD / "memray", "python=3.12", "memray"])
    python = BUILD / "memray/bin/python"
    memray = [python, "-m", "memray", "run", "--trace-python-allocators", "--native", "-f", "-o", "peer", WORKLOAD]
    native, peer, ours = medians(3, [python, WORKLOAD], memray, recorded("--objects", python, WORKLOAD))
    report("time that --objects adds, against memray", (ours - native) / (peer - native), at_most=0.5,
           detail=f"memray {peer / native:.1f}x, fragtrace {ours / native:.1f}x")


def script_frames():
    """Script frames"""
    # Perl's own time varies from run to run by more than fragtrace adds to it.
    programs = ("Python", 7, ["/usr/bin/python3", WORKLOAD]), ("Perl", 21, ["perl", HERE / "others/hashes.pl"])
    for name, runs, command in programs:
        ways = command, ["heaptrack", "-o", "peer", *command], traced(*command), recorded("--no-scripts", *command)
        native, peer, ours, without = medians(runs, *[["env", "PYTHONMALLOC=malloc", *way] for way in ways])
        report(f"lead over heaptrack on {name}", (peer - native) / max(ours - native, 0.02 * native), at_least=3,
               detail=f"{ours / native:.2f}x, and {without / native:.2f}x with --no-scripts")
    churn = [compile_c(HERE / "workloads/churn.c"), 1, 10**7]
    ours, without = medians(5, traced(*churn), recorded("--no-scripts", *churn))
    report("a native program, against --no-scripts", ours / without, at_most=1.05)


SECTIONS = [objects, script_frames]
