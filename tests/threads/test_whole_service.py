"""A process tree as a whole: its total PSS, titles, and marks."""
import json
import re
import subprocess
from types import SimpleNamespace

import pytest

from support import MIB, TOOL, fragtrace, kernel_bytes, row, sql


@pytest.fixture(scope="module")
def service(program, tmp_path_factory):
    trace = tmp_path_factory.mktemp("service") / "run.frag"
    with subprocess.Popen([TOOL, "record", "-o", trace, "--", program("threads/service.c")],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recording:
        pids = [json.loads(recording.stdout.readline())["value"] for _ in range(4)]
        fragtrace("mark", "--tree", pids[0], "idle")
        pss_bytes = sum(kernel_bytes(pid, "smaps_rollup", "Pss") for pid in pids)
    return SimpleNamespace(trace=trace, pids=pids, pss_bytes=pss_bytes)


def test_a_tree_mark_reaches_every_process(service):
    rows = sql(service.trace, "SELECT pid FROM snapshots JOIN processes USING (process_id) WHERE label = 'idle'")
    assert sorted(row["pid"] for row in rows) == sorted(service.pids)


def test_the_total_is_the_kernels(service):
    report = json.loads(fragtrace("report", "--json", service.trace, "--at", "idle").stdout)
    assert report["tree"]["processes"] == 4
    assert report["tree"]["pss_bytes"] == pytest.approx(service.pss_bytes, rel=0.03)
    assert report["tree"]["live_bytes"] == pytest.approx(8 * MIB, rel=0.01)


def test_the_report_opens_with_the_total_and_uses_titles(service):
    text = fragtrace("report", service.trace, "--at", "idle").stdout
    assert re.match(r"All 4 processes: 5\d\.\d MiB", text)
    assert sorted(re.findall(r"worker (\d)", text)) == ["1", "2", "3"]


@pytest.mark.parametrize("when", ["busy", "busy#1", "label:busy"])
def test_a_label_picks_the_process_that_has_it(service, when):
    report = json.loads(fragtrace("report", "--json", service.trace, "--at", when).stdout)
    assert report["process"]["title"] == "worker 3"
    assert row(service.trace, "SELECT title, command FROM processes WHERE process_id = 1") == \
        dict.fromkeys(["title", "command"], report["process"]["command"])
