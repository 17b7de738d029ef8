"""`fragtrace inspect` against /proc, on a stopped process."""
import json
import os
import re
from pathlib import Path

import pytest

from capture import NOBODY, copy_for_anyone, need_root, start
from support import (MIB, PAGE, PYTHON, fragtrace, kernel_bytes, resident_bytes_during, row, run, sql, suspend, value,
                     wait_until)
from trace_writer import LAST, READ_WRITE, REGION, SNAPSHOT, SNAPSHOT_DONE, Trace, encode


@pytest.fixture(scope="module")
def stopped():
    process = start(PYTHON, "-c", "import mmap; m = mmap.mmap(-1, 4096 * mmap.PAGESIZE, mmap.MAP_PRIVATE); "
                                  "m.madvise(mmap.MADV_NOHUGEPAGE); "
                                  "m[::2 * mmap.PAGESIZE] = bytes([1]) * 2048; print(flush=True); input()")
    process.stdout.readline()
    suspend(process.pid)
    yield process.pid
    process.kill()
    process.wait()


@pytest.mark.parametrize("env", [{}, {"FRAGTRACE_NO_PAGEMAP_SCAN": "1"}], ids=["scan", "pagemap"])
def test_figures_and_map_equal_proc(env, stopped, tmp_path):
    trace = tmp_path / "now.frag"
    resident = resident_bytes_during(stopped, lambda: fragtrace("inspect", stopped, "-o", trace, env=env))
    assert row(trace, "SELECT virtual_bytes, private_bytes, resident_bytes FROM snapshots") == {
        "virtual_bytes": kernel_bytes(stopped, "status", "VmSize"),
        "private_bytes": kernel_bytes(stopped, "status", "VmData", "VmStk"),
        "resident_bytes": resident}
    regions = sql(trace, "SELECT printf('%08x-%08x', address, address + size_bytes) AS range, permissions "
                         "FROM regions ORDER BY address")
    lines = Path(f"/proc/{stopped}/maps").read_text().splitlines()
    assert [list(region.values()) for region in regions] == [
        line.split()[:2] for line in lines if "vsyscall" not in line]
    assert value(trace, f"SELECT count(*) FROM pages WHERE resident AND size_bytes = {PAGE}") >= 2046


def test_every_reader_accepts_it(stopped, tmp_path):
    trace = tmp_path / "now.frag"
    fragtrace("inspect", stopped, "-o", trace)
    assert "resident" in fragtrace("report", trace).stdout.lower()
    for words in (["load", trace], ["html", trace], ["diff", trace, trace],
                  ["export", trace, "--format", "openmetrics"]):
        fragtrace(*words, cwd=tmp_path)
    assert "inspected, not traced" in fragtrace("check", trace, "--max-resident", "1G", status=3).stdout


def test_no_such_process(tmp_path):
    assert "no process" in fragtrace("inspect", 2**31 - 1, status=2, cwd=tmp_path).stderr
    assert "not a pid" in fragtrace("inspect", "redis", status=2, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == []


def test_no_permission(stopped, open_folder):
    need_root("run as another user")
    result = run(copy_for_anyone(open_folder)["tool"], "inspect", stopped, status=2, user=NOBODY, cwd=open_folder)
    assert "Permission denied" in result.stderr and "root" in result.stderr


@pytest.fixture(scope="module")
def neighbours(program, tmp_path_factory):
    """What the program printed, its inspection, and the kernel's count of its private bytes."""
    trace = tmp_path_factory.mktemp("neighbours") / "now.frag"
    library = program("recorder/neighbours.c", "-DLIBRARY", "-shared", "-fPIC")
    with start(program("recorder/neighbours.c"), library) as process:
        places = json.loads(process.stdout.readline())
        wait_until(lambda: Path(f"/proc/{process.pid}/syscall").read_text().split()[1:2] == ["0x0"], "it to read")
        fragtrace("inspect", process.pid, "-o", trace)
        return places, trace, kernel_bytes(process.pid, "status", "VmData", "VmStk")


def segment_at(trace, address):
    return row(trace, f"""SELECT s.type, s.size_bytes FROM regions r JOIN segments s USING (segment_id)
                          WHERE {address} BETWEEN r.address AND r.address + r.size_bytes - 1""")


def test_a_library_has_its_own_data_and_no_more(neighbours):
    places, trace, _ = neighbours
    assert segment_at(trace, places["above"])["type"] == "anonymous"
    assert segment_at(trace, places["data"] + 19 * MIB) == {
        "type": "image", "size_bytes": pytest.approx(20 * MIB, abs=MIB // 8)}


@pytest.mark.parametrize("name, size_bytes", [("thread", 3 * MIB), ("guarded", 2 * MIB), ("guarded_too", 2 * MIB)])
def test_stacks_are_found_by_either_kind_of_guard(name, size_bytes, neighbours):
    places, trace, _ = neighbours
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 15):
        pytest.skip("Linux before 6.15 does not show guard pages")
    assert segment_at(trace, places[name]) == {"type": "stack", "size_bytes": size_bytes + 4096}


def test_all_of_a_mapping_that_grows_down_is_private(neighbours):
    _, trace, private_bytes = neighbours
    assert value(trace, "SELECT private_bytes FROM snapshots") == private_bytes


def test_named_mappings_are_not_the_brk_heap(tmp_path):
    regions = [(1, 1, READ_WRITE, "[heap]"), (64, 2, READ_WRITE, "[anon: glibc: malloc arena]"),
               (66, 62, 0, "[anon: glibc: malloc arena]"), (128, 64, READ_WRITE, "[anon: glibc: malloc arena]"),
               (200, 4, READ_WRITE, "[anon: glibc: pthread stack: 7]"), (210, 3, READ_WRITE, "[anon:cache]")]
    trace = Trace()
    trace.process(allocator="glibc")
    trace.sized(SNAPSHOT, LAST, 15, "", 1, 1, 1)
    for start_mib, size_mib, flags, name in regions:
        trace.sized(REGION, start_mib * MIB, size_mib * MIB, flags, 0, name)
    trace.sized(SNAPSHOT_DONE)
    trace.index += encode(1, 1, LAST, 0, 0)
    trace.end_process()
    found = sql(trace.save(tmp_path / "named.frag"), "SELECT type, size_bytes FROM segments ORDER BY address")
    assert [(segment["type"], segment["size_bytes"] // MIB) for segment in found] == [
        ("heap", 1), ("heap", 64), ("heap", 64), ("stack", 4), ("anonymous", 3)]
