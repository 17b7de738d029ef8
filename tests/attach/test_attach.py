"""What `attach` records."""
import json
import os
import shutil
import subprocess

import pytest

from attaching import attached, request, running
from support import (BUILD, MIB, PROGRAMS, PYTHON, fragtrace, need, need_walkable, row, run, sql, under, value,
                     wait_until)

SERVICE = "attach/service.c"
NOBODY = 65534


def leaked(trace):
    return value(trace, "SELECT sum(allocations) FROM sites WHERE function = 'leak_later'")


def test_the_report_shows_old_waste_and_names_a_later_leak(program, trace):
    with running(program(SERVICE)) as service:
        service.ask("bloat")
        with attached(service.pid, trace):
            service.ask("free")
            for _ in range(6):
                service.ask("leak")
                fragtrace("mark", service.pid, "round")
    assert row(trace, "SELECT coverage, unmatched_frees FROM processes") == {
        "coverage": "attached", "unmatched_frees": 0}
    assert leaked(trace) == 6000
    report = json.loads(fragtrace("report", "--json", trace).stdout)
    findings = {finding["cause"]: finding for finding in report["findings"]}
    assert findings["survivors"]["bytes"] > 30 * MIB
    assert findings["leak"]["sites"][0]["function"] == "leak_later"
    assert "attached" in [note["kind"] for note in report["notes"]]
    assert ") at the end, after " in fragtrace("report", trace, "--at", "end").stdout.splitlines()[0]
    assert "before attaching" in findings["survivors"]["summary"]
    assert "12,500 blocks of 504 B" in findings["survivors"]["summary"]
    text = fragtrace("report", trace).stdout
    assert "Before attaching, by type and size" in text and "stack is unknown" not in text and "no stack)" not in text


def test_old_blocks_have_the_classes_that_inspect_gives(program, trace, tmp_path):
    query = "SELECT type, min_bytes, blocks, bytes FROM block_classes WHERE blocks >= 500 ORDER BY 1, 2"
    with subprocess.Popen([program("model/objects.cpp")], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        fragtrace("inspect", target.pid, "--heap", "-o", tmp_path / "walk.frag")
        fragtrace("attach", target.pid, "-o", trace, "--duration", "10ms", "--sample", 4)
    assert sql(trace, query) == sql(tmp_path / "walk.frag", query)
    assert "shop::Order" in fragtrace("report", trace).stdout


def test_every_free_of_busy_threads_matches(program, trace):
    with running(program(SERVICE), "busy") as service:
        for _ in range(2):
            fragtrace("attach", service.pid, "-o", trace, "--duration", "50ms")
            assert value(trace, "SELECT unmatched_frees FROM processes") == 0
            assert value(trace, "SELECT allocations FROM sites WHERE function = 'churn' ORDER BY 1 DESC LIMIT 1") > 0
            assert value(trace, "SELECT max(live_blocks) FROM snapshots") < 4 * 64 + 100  # and the loader's


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc", "mimalloc"])
def test_calls_through_copied_pointers_are_seen(program, trace, allocator):
    with running(program(SERVICE), env=under(allocator)) as service, attached(service.pid, trace):
        service.ask("copies")
    assert value(trace, "SELECT sum(allocations) FROM sites WHERE function = 'use_copies'") >= 300
    assert value(trace, "SELECT count(*) FROM leaks WHERE function = 'use_copies'") == 0
    assert value(trace, "SELECT unmatched_frees FROM processes") == 0


def test_top_counts_the_old_blocks(program, trace):
    with running(program(SERVICE)) as service:
        service.ask("bloat")
        with attached(service.pid, trace):
            reading = json.loads(fragtrace("top", service.pid, "--count", 1, "--json").stdout)
    assert 12500 <= reading["live_blocks"] < 12500 + 100  # and the loader's


def test_a_sample_estimates_the_old_blocks_and_matches_their_frees(program, trace):
    with running(program(SERVICE)) as service:
        service.ask("bloat")
        with attached(service.pid, trace, "--sample", 8):
            service.ask("free")
    assert row(trace, "SELECT sample_rate, unmatched_frees FROM processes") == {"sample_rate": 8, "unmatched_frees": 0}
    assert value(trace, "SELECT live_bytes FROM snapshots ORDER BY time_ns DESC LIMIT 1") == pytest.approx(
        11500 * 504, rel=0.15)


def test_a_window_keeps_the_old_blocks(program, trace):
    with running(program(SERVICE), "busy") as service:
        service.ask("bloat")
        with attached(service.pid, trace, "--window", "1M"):
            first = trace.stat().st_ino
            wait_until(lambda: trace.stat().st_ino != first, "the window to move")
            service.ask("free")
    assert value(trace, "SELECT unmatched_frees FROM processes") == 0
    assert 0 < value(trace, "SELECT live_blocks FROM snapshots ORDER BY time_ns DESC LIMIT 1") - 11500 < 4 * 64 + 100


def test_the_trace_ends_with_the_process(program, trace):
    with running(program(SERVICE)) as service, attached(service.pid, trace) as tool:
        service.ask("leak")
        service.end()
        assert tool.wait(60) == 0
    assert row(trace, "SELECT exit_status, complete FROM processes") == {"exit_status": 0, "complete": 1}


def test_children_are_traced_only_while_attached(program, trace):
    with running(program(SERVICE)) as service:
        with attached(service.pid, trace):
            service.ask("child")
        service.ask("child")
    assert [each["exit_status"] for each in sql(trace, "SELECT exit_status FROM processes")] == [None, 0, 3]
    assert leaked(trace) == 1000


def test_libraries_come_and_go_around_attaching(program, trace):
    with running(program(SERVICE)) as service:
        for _ in range(2):
            service.ask("library")
            with attached(service.pid, trace):
                for _ in range(4):
                    service.ask("library")
            assert value(trace, "SELECT unmatched_frees FROM processes") == 0


def test_python_lines_are_named_at_each_attach(tmp_path, trace):
    with running(PYTHON, PROGRAMS / "attach/server.py", tmp_path / "socket") as server:
        for _ in range(2):
            with attached(server.pid, trace):
                for _ in range(20):
                    request(tmp_path / "socket", "/leak")
            assert value(trace, "SELECT sum(allocated_bytes) FROM sites JOIN stacks USING (stack_id) "
                                "WHERE stacks.script_function = 'remember'") == pytest.approx(2_000_000, rel=0.01)
            assert value(trace, "SELECT unmatched_frees FROM processes") == 0


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc", "mimalloc"])
def test_old_blocks_of_another_allocator_are_known(program, trace, allocator):
    need_walkable(allocator)
    with running(program(SERVICE), env=under(allocator)) as service:
        service.ask("bloat")
        with attached(service.pid, trace):
            service.ask("free")
            service.ask("leak")
    assert leaked(trace) == 1000
    assert value(trace, "SELECT unmatched_frees FROM processes") == 0
    assert "before tracing began are unknown" not in " ".join(fragtrace("report", trace).stdout.split())


def test_a_process_in_other_namespaces_that_cannot_see_fragtrace(program, trace):
    if run(need("unshare"), "-mn", "true", status=None).returncode != 0:
        pytest.skip("needs the right to make namespaces")
    hide = f'mount -t tmpfs none {BUILD} && exec $1'
    with running("unshare", "-mn", "sh", "-c", hide, "sh", program(SERVICE)) as service:
        descriptors = os.listdir(f"/proc/{service.pid}/fd")
        for _ in range(2):
            with attached(service.pid, trace):
                service.ask("leak")
            assert leaked(trace) == 1000
        assert os.listdir(f"/proc/{service.pid}/fd") == descriptors


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_an_ordinary_user_attaches_only_to_their_own_process(program, open_folder):
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, open_folder / part)
    tool, trace = open_folder / "bin/fragtrace", open_folder / "run.frag"
    own = shutil.copy(program(SERVICE), open_folder)
    with running(own, user=NOBODY, group=NOBODY) as service:
        with attached(service.pid, trace, tool=tool, user=NOBODY, group=NOBODY):
            service.ask("leak")
    with running(own) as service:
        refusal = run(tool, "attach", service.pid, "-o", trace, user=NOBODY, group=NOBODY, status=125).stderr
    assert "belongs to another user" in refusal and leaked(trace) == 1000


def test_an_option_that_needs_the_whole_run_is_refused_with_another_way(program, trace):
    with running(program(SERVICE)) as service:
        assert "--heap --holders" in fragtrace("attach", service.pid, "-o", trace, "--holders", status=125).stderr
    assert not trace.exists()
