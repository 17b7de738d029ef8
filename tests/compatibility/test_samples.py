"""Files written by each format version still open. They hold a run of scenarios/registry.c, whose source gives
the figures. test_check_baseline.py opens the sample baseline."""
import re

import pytest

from support import ROOT, fragtrace, row, sql, value

SAMPLES = ROOT / "tests/samples"
RUNS = sorted([*SAMPLES.glob("trace-v*.frag"), *SAMPLES.glob("database-v*.db")])
each_run = pytest.mark.parametrize("sample", RUNS, ids=lambda path: path.name)


def test_there_is_a_sample_of_each_version(traced):
    fresh = traced("scenarios/registry.c").trace
    newest = {
        "trace-v{}.frag": int(re.search(r"TRACE_VERSION[ =]+(\d+)", (ROOT / "schema/trace_format.h").read_text())[1]),
        "database-v{}.db": value(fresh, "SELECT format_version FROM recording"),
    }
    wanted = [name.format(version) for name, last in newest.items() for version in range(1, last + 1)]
    assert [name for name in wanted if not (SAMPLES / name).exists()] == [], "run tests/samples/make-samples"


@pytest.mark.parametrize("name, arch, page_bytes", [("trace-v3.frag", "x86_64", 4096),
                                                    ("trace-v3-aarch64.frag", "aarch64", 16384)])
def test_a_trace_is_read_on_either_cpu(name, arch, page_bytes):
    assert row(SAMPLES / name, "SELECT arch, page_bytes FROM processes") == {"arch": arch, "page_bytes": page_bytes}


@each_run
def test_figures(sample):
    assert row(sample, "SELECT intact, complete, exit_status, allocator FROM recording, processes") == {
        "intact": 1, "complete": 1, "exit_status": 0, "allocator": "glibc"}
    leaks = sql(sample, "SELECT sum(bytes) AS bytes, sum(blocks) AS blocks FROM leaks")
    assert leaks == [{"bytes": 500 * 200 + 4000 * 300 + 800 * 100, "blocks": 500 + 4000 + 800}]
    marks = sql(sample, "SELECT live_bytes FROM snapshots WHERE label = 'refresh' ORDER BY snapshot_id")
    assert [mark["live_bytes"] for mark in marks] == [500 * 200 + min(n, 2) * 2000 * 300 + n * 100 * 100
                                                      for n in range(1, 9)]
    assert value(sample, "SELECT bytes_per_mark FROM growth WHERE verdict = 'growing'") == 100 * 100
    assert sql(sample, """SELECT snapshot_id FROM snapshots JOIN ledger USING (snapshot_id)
                          GROUP BY snapshot_id HAVING sum(bytes) <> resident_bytes""") == []
    assert sql(sample, """SELECT snapshot_id FROM snapshots s JOIN ledger USING (snapshot_id)
                          WHERE kind = 'mark' AND category <> 'unknown' GROUP BY snapshot_id
                          HAVING sum(bytes) <> (SELECT sum(resident_bytes) FROM regions
                                                WHERE snapshot_id = s.snapshot_id AND type <> 'tracer')""") == []


@each_run
def test_every_view_and_reader(sample, tmp_path):
    before = sample.read_bytes()
    views = sql(sample, "SELECT name FROM sqlite_schema WHERE type = 'view' AND name <> 'allocations'")
    assert len([view for view in views if sql(sample, f"SELECT * FROM {view['name']} LIMIT 1")]) >= 15
    assert "registry" in fragtrace("report", sample).stdout
    fragtrace("diff", sample, "--from", "refresh#1")
    fragtrace("check", sample, "--no-growth", status=1)
    fragtrace("html", sample, "-o", tmp_path / "run.html")
    assert "main" in fragtrace("export", sample, "--format", "folded").stdout
    assert sample.read_bytes() == before
