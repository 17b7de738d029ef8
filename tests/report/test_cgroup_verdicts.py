"""What the report makes of a cgroup's ledger. The figures are written by hand; tests/guest has real ones."""
import json

import pytest

from cgroup_traces import OOM_KILL, SIGNAL, add_sample
from support import MIB, fragtrace, row
from trace_writer import LAST, PROCESS_END, Trace


def report(path, victim=None, **sample):
    trace = Trace()
    process = trace.process()
    trace.map_heap(4)
    add_sample(trace, **sample)
    if victim:
        add_sample(trace, **sample | {"traced": 0, "other": sample["traced"] + 1})  # it is exiting
        trace.wait(50_000)
        trace.sized(OOM_KILL, *([process, 100, MIB, "made"] if victim == "traced" else [0, 77, MIB, victim]))
        add_sample(trace, kills=1, traced=1, own=sample.get("own", True))
    trace.snapshot(LAST, [True] * 4)
    trace.sized(PROCESS_END, *([SIGNAL, 138] if victim == "traced" else [0, 1]), 1)
    return json.loads(fragtrace("report", "--json", trace.save(path)).stdout)["verdict"]


@pytest.mark.parametrize("sample, cause, problem, said", [
    (dict(tmpfs=201, page_cache=128, kernel=54, traced=75, holders=[("tmpfs", "/dev/shm/a/", 9, 200)]),
     "tmpfs", True, "9 files in /dev/shm/a/ with 200 MiB"),
    (dict(tmpfs=201, traced=75, limit=None), "tmpfs", False, "charged 276 MiB: 201 MiB for tmpfs"),
    (dict(untraced=440, traced=20, holders=[("untraced", "cron", 2, 440)]), "untraced", True, "2 processes named cron"),
    (dict(kernel=440, traced=20), "kernel", True, "440 MiB is kernel memory"),
    (dict(traced=460, processes=20), "workers", True, "about 23.0 MiB each"),
    (dict(traced=460, page_cache=30), None, True, "460 MiB for the traced"),
    (dict(page_cache=480, traced=20), "page_cache", False, "harmless"),
    (dict(kernel=470, dentries=460, traced=20), "page_cache", False, "harmless"),
])
def test_the_largest_part_leads(tmp_path, sample, cause, problem, said):
    verdict = report(tmp_path / "t.frag", **sample)
    assert (verdict["kind"], verdict["cause"], verdict["problem"]) == ("cgroup", cause, problem)
    assert said in verdict["summary"]


@pytest.mark.parametrize("sample", [
    dict(untraced=480, traced=10, own=False),
    dict(page_cache=4000, tmpfs=900, traced=10, own=False, limit=None),
    dict(untraced=480, traced=10, own=False, victim="other"),
    dict(traced=10, neighbours=480),
    dict(traced=100, tmpfs=40, page_cache=60),
])
def test_a_process_is_not_blamed_for_the_rest(tmp_path, sample):
    assert report(tmp_path / "t.frag", **sample)["kind"] != "cgroup"


@pytest.mark.parametrize("victim, sample, cause, said", [
    ("traced", dict(tmpfs=400, traced=20), "tmpfs", "made (pid 100) after 250 ms"),
    ("traced", dict(untraced=400, traced=90, own=False), "untraced", "400 MiB is held by other processes"),
    ("traced", dict(traced=90, neighbours=400), "untraced", "limit of /a.slice"),
    ("traced", dict(traced=90, limit=None), None, "whole machine"),
    ("traced", dict(traced=480, kernel=2), None, "480 MiB for the traced"),
    ("convert", dict(traced=20), "untraced", "convert (pid 77)"),
])
def test_the_moment_before_a_kill(tmp_path, victim, sample, cause, said):
    verdict = report(tmp_path / "t.frag", victim, **sample)
    assert (verdict["kind"], verdict["cause"], verdict["problem"]) == ("cgroup", cause, True)
    assert said in verdict["summary"] and "The kernel killed a process" in verdict["summary"]
    assert row(tmp_path / "t.frag", "SELECT oom_killed FROM processes") == {"oom_killed": victim == "traced"}
