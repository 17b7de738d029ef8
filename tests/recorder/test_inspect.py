"""`fragtrace inspect` against /proc, on a stopped process."""
import os
import re
import signal
from pathlib import Path

import pytest

from capture import NOBODY, copy_for_anyone, need_root, start
from support import PYTHON, fragtrace, row, run, sql, value, wait_until


@pytest.fixture(scope="module")
def stopped():
    process = start(PYTHON, "-c", "import mmap; m = mmap.mmap(-1, 1 << 24, mmap.MAP_PRIVATE); "
                                  "m[::8192] = bytes([1]) * 2048; print(flush=True); input()")
    process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: "stopped" in Path(f"/proc/{process.pid}/status").read_text(), "it to stop")
    yield process.pid
    process.kill()
    process.wait()


def kernel_bytes(pid, file, *fields):
    text = Path(f"/proc/{pid}/{file}").read_text()
    return sum(int(re.search(rf"^{field}:\s+(\d+)", text, re.M)[1]) * 1024 for field in fields)


@pytest.mark.parametrize("env", [{}, {"FRAGTRACE_NO_PAGEMAP_SCAN": "1"}], ids=["scan", "pagemap"])
def test_figures_and_map_equal_proc(env, stopped, tmp_path):
    trace = tmp_path / "now.frag"
    fragtrace("inspect", stopped, "-o", trace, env=env)
    assert row(trace, "SELECT virtual_bytes, private_bytes, resident_bytes FROM snapshots") == {
        "virtual_bytes": kernel_bytes(stopped, "status", "VmSize"),
        "private_bytes": kernel_bytes(stopped, "status", "VmData", "VmStk"),
        "resident_bytes": kernel_bytes(stopped, "smaps_rollup", "Rss")}
    regions = sql(trace, "SELECT printf('%08x-%08x', address, address + size_bytes) AS range, permissions "
                         "FROM regions ORDER BY address")
    lines = Path(f"/proc/{stopped}/maps").read_text().splitlines()
    assert [list(region.values()) for region in regions] == [
        line.split()[:2] for line in lines if "vsyscall" not in line]
    assert value(trace, "SELECT count(*) FROM pages WHERE resident AND size_bytes = 4096") >= 2046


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
