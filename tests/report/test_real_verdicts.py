"""Verdicts on real programs: their causes, and remedies that work."""
import json
import subprocess
from pathlib import Path

import pytest

from support import MIB, PROGRAMS, TOOL, fragtrace, need, printed, record, run

pytestmark = pytest.mark.long


def report(trace, *flags):
    return json.loads(fragtrace("report", "--json", trace, *flags).stdout)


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
