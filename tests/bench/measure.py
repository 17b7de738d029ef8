"""Ways to measure a command, and the table of targets that the benchmarks fill."""
import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / os.environ.get("BUILD", "build")
TOOL = BUILD / "bin/fragtrace"
RELEASE = "e872361"  # the commit of version 0.2.0
MIB = 1 << 20
missed = []


def compile_c(source):
    subprocess.run(["gcc", "-O2", "-g", "-pthread", "-fno-optimize-sibling-calls", f"-I{ROOT / 'tests/programs'}",
                    source, "-o", source.stem], check=True)
    return f"./{source.stem}"


def build_release():
    """The command of version 0.2.0, built in the current folder."""
    subprocess.run(["git", "-C", ROOT, "archive", "--prefix=old/", "-o", f"{os.getcwd()}/old.tar", RELEASE], check=True)
    subprocess.run("tar -xf old.tar && make -sC old -j$(nproc) BUILD=build", shell=True, check=True)
    return "old/build/bin/fragtrace"


def spawn(*command):
    return subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def measure(*command):
    """Wall and CPU seconds of a command that must succeed."""
    start = time.perf_counter()
    process = spawn(*command)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, f"failed: {command}"
    return SimpleNamespace(wall=time.perf_counter() - start, cpu=usage.ru_utime + usage.ru_stime)


def load():
    """Loads run.frag into run.db. A child's peak starts from its parent's, so a small parent measures it."""
    wall = measure("/usr/bin/time", "-f", "%M", "-o", "peak", TOOL, "load", "run.frag", "-o", "run.db").wall
    return SimpleNamespace(wall=wall, peak=int(Path("peak").read_text()) * 1024)


def in_turn(runs, *commands):
    """Rounds in which each command runs once, so that a change in the machine's speed touches them all alike."""
    return [[measure(*command) for command in commands] for _ in range(runs)]


def medians_of(rounds, figure="wall"):
    return [statistics.median(getattr(run, figure) for run in column) for column in zip(*rounds)]


def medians(runs, *commands, figure="wall"):
    return medians_of(in_turn(runs, *commands), figure)


def lead(native, peer, ours):
    """Added time under 2% of the run is noise, and must not inflate it."""
    return (peer - native) / max(ours - native, 0.02 * native)


def spread(figures):
    return f"{min(figures):.2f} to {max(figures):.2f}"


def uncached(*command):
    """The command, which has to load its trace anew."""
    return ["sh", "-c", 'rm -rf "$XDG_CACHE_HOME"; exec "$@"', "sh", *command]


def traced(*command):
    return [TOOL, "record", "-o", "run.frag", "--", *command]


def sampled(*command):
    return [TOOL, "record", "--sample", "64", "-o", "run.frag", "--", *command]


def children(pid):
    """The launcher's children: the command, then the recorder."""
    while len(found := Path(f"/proc/{pid}/task/{pid}/children").read_text().split()) < 2:
        time.sleep(0.001)
    return found


def recorder_peak(launcher):
    """Waits for the launcher to end; gives its recorder's peak resident bytes."""
    status, peak = Path(f"/proc/{children(launcher.pid)[1]}/status"), 0
    while launcher.poll() is None:
        try:
            peak = int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024
        except (OSError, IndexError):
            pass
        time.sleep(0.005)
    return peak


def record(*command):
    """Records to run.frag; gives the wall seconds and the recorder's peak resident bytes."""
    start = time.perf_counter()
    peak = recorder_peak(spawn(*traced(*command)))
    return SimpleNamespace(wall=time.perf_counter() - start, peak=peak)


def value(database, query):
    return next(iter(json.loads(subprocess.check_output([TOOL, "sql", "--json", database, query]))[0].values()))


def report(name, figure, at_most=None, at_least=None, detail=""):
    """Prints one figure, and whether it meets its target if it has one."""
    target = ""
    if at_most is not None or at_least is not None:
        met = figure <= at_most if at_most is not None else figure >= at_least
        target = f"{'<=' if at_most is not None else '>='} {at_most or at_least:<5} {'met' if met else 'MISSED'}"
        if not met:
            missed.append(name)
    print(f"{name:48} {figure:8.2f}  {target:16} {detail}".rstrip(), flush=True)
