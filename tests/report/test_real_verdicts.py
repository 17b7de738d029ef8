"""Verdicts on real programs: none for the healthy, and remedies that work for the others."""
import json
import subprocess
from pathlib import Path

import pytest

from support import MIB, PROGRAMS, PYTHON, ROOT, TOOL, fragtrace, need, printed, record, run, sql

pytestmark = pytest.mark.long

HEALTHY = {
    "compiler": ["g++", "-std=c++17", "-O2", "-S", "-o", "/dev/null", PROGRAMS / "diagnoses/lost_among_held.cpp"],
    "pipeline": ["bash", "-c", "seq 2000000 | sort -r | xz -T2 -1 | cksum"],
    "git": ["git", "-C", ROOT, "log", "-p", "-n", "60"],
    "perl": ["perl", "-e", "for my $round (1 .. 30) { my %seen = map { $_ => 'x' x 100 } 1 .. 20000 }"],
    "python": [PYTHON, "-c", "import json, time\nend = time.time() + 4\n"
                             "while time.time() < end: json.loads(json.dumps([{'n': n} for n in range(5000)]))"],
    "ruby": ["ruby", "-e", "stop = Time.now + 4; (1..5000).map { |n| n.to_s * 9 }.join while Time.now < stop"],
    "node": ["node", "-e", "for (const end = Date.now() + 4000; Date.now() < end;)"
                           " JSON.parse(JSON.stringify(Array.from({length: 5000}, (_, n) => ({n}))))"],
    "java": ["java", PROGRAMS / "capture/Words.java"],
}


def report(trace, *flags):
    return json.loads(fragtrace("report", "--json", trace, *flags).stdout)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_has_no_problem(name, tmp_path):
    trace = tmp_path / "run.frag"
    record(trace, need(HEALTHY[name][0]), *HEALTHY[name][1:], cwd=tmp_path)
    for process in sql(trace, "SELECT process_id FROM processes"):
        verdict = report(trace, "--process", process["process_id"])["verdict"]
        assert not verdict["problem"], verdict["summary"]


def test_rubys_busy_threads(tmp_path):
    trace, command = tmp_path / "run.frag", [need("ruby"), PROGRAMS / "report/busy_threads.rb"]
    figures = printed(record(trace, *command).stdout)
    idle, trimmed = figures["idle"]["anonymous"], figures["trimmed"]["anonymous"]
    remedies = report(trace, "--at", "idle")["verdict"]["remedies"]
    (promised,) = [remedy["saves_bytes"] for remedy in remedies if remedy["call"] == "malloc_trim"]
    assert promised == pytest.approx(idle - trimmed, abs=5 * MIB)
    for remedy in remedies:
        if remedy["environment"]:
            assert printed(run(*command, env=remedy["environment"]).stdout)["idle"]["anonymous"] < 0.8 * idle


@pytest.mark.parametrize("command, method, mebibytes", [
    (["node", "--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining",
      PROGRAMS / "store/uploads.js"], "keepUpload", 175),
    (["java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:+PreserveFramePointer", "-Xbatch",
      PROGRAMS / "report/DirectBuffers.java"], "keepBuffer", 53),
], ids=["node", "java"])
def test_a_runtimes_leaked_buffers_are_growth(command, method, mebibytes, tmp_path):
    trace = tmp_path / "run.frag"
    with subprocess.Popen([TOOL, "record", "-o", trace, "--", need(command[0]), *command[1:]], bufsize=0,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path) as runtime:
        for pid in map(int, runtime.stdout):
            fragtrace("mark", pid, "round")
            runtime.stdin.write(b"\n")
    Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    verdict = report(trace, "--at", "round")["verdict"]
    assert (verdict["cause"], verdict["bytes"]) == ("leak", pytest.approx(mebibytes * MIB, rel=0.15))
    assert method in fragtrace("report", trace, "--at", "round").stdout.split("Remedy:")[0]
