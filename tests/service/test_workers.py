"""Workers with the same finding are reported once, with their count and total."""
import json
import re

import pytest

from attaching import running
from capture import launcher
from support import MIB, PYTHON, fragtrace, run, sql

LEAKED = 1000 * 3 * 1024


def report(trace, *flags):
    return json.loads(fragtrace("report", "--json", trace, *flags).stdout)


@pytest.fixture(scope="module")
def leaking(program, tmp_path_factory):
    """Three workers leak across five marks, after one has been replaced."""
    trace = tmp_path_factory.mktemp("workers") / "run.frag"
    with running(*launcher("record", trace), program("service/prefork.c"), 3, 3) as server:
        server.ask("replace")
        for _ in range(5):
            server.ask("leak")
            fragtrace("mark", "--tree", server.pid, "round")
    return trace


@pytest.mark.parametrize("flags", [[], ["--at", "round"]], ids=" ".join)
def test_the_count_and_total_are_those_of_the_workers_own_reports(flags, leaking):
    whole = report(leaking, *flags, *(["--process", 5] if flags else []))
    verdict, workers = whole["verdict"], whole["verdict"]["workers"]
    assert verdict["kind"] == "growth" and sorted(workers["process_ids"]) == [3, 4, 5] and workers["count"] == 3
    own = [report(leaking, *flags, "--process", each)["verdict"]["bytes"] for each in workers["process_ids"]]
    assert workers["bytes"] == sum(own) and 3 * 4 * LEAKED <= sum(own) <= 3 * 6 * LEAKED
    assert whole["other_workers"] == []


def test_the_text_says_it_once(leaking):
    text = " ".join(fragtrace("report", leaking).stdout.split("\n\n")[2].split())
    assert text.count("Growth:") == 1 and "3 processes of this program have the same finding" in text


def test_a_healthy_master_points_to_its_workers(leaking):
    master = report(leaking, "--process", 1, "--at", "round")
    (other,) = master["other_workers"]
    assert master["verdict"]["workers"] is None and other["finding"]["workers"]["count"] == 3
    _, *words = master["next_steps"][-1]["command"]
    assert json.loads(fragtrace(*words, "--json").stdout)["process"]["pid"] == other["pid"]


def test_processes_that_ran_one_after_another_are_not_added_up(tmp_path):
    job = f"{PYTHON} -S -c 'import time; data = b\"x\" * (40 << 20); time.sleep(0.1)'"
    run(*launcher("record", tmp_path / "run.frag"), "sh", "-c", f"{job}; sleep 0.5; {job}; true")
    verdict = report(tmp_path / "run.frag")["verdict"]
    assert verdict["bytes"] >= 40 * MIB and verdict["workers"] is None


def test_what_workers_share_is_not_passed_off_as_their_ram(tmp_path):
    script = """import os, sys
data = b"x" * (40 << 20)
if os.fork() and os.fork():
    print("ready", flush=True)
sys.stdin.read()"""
    trace = tmp_path / "now.frag"
    with running(PYTHON, "-S", "-c", script) as server:
        fragtrace("inspect", "--tree", "--heap", server.pid, "-o", trace)
    verdict = report(trace)["verdict"]
    assert verdict["workers"]["count"] == 3 and verdict["workers"]["bytes"] >= 120 * MIB
    assert float(re.search(r"take ([\d.]+) MiB of RAM", verdict["summary"])[1]) == pytest.approx(
        sql(trace, "SELECT pss_bytes FROM tree_timeline")[0]["pss_bytes"] / MIB, rel=0.05)
