"""The report's verdicts, checked against what the programs and the kernel say, and its form."""
import csv
import io
import json
import os
import pty
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support import HAS_MIMALLOC_3, MIB, PROGRAMS, PYTHON, TOOL, advice, fragtrace, need, printed, record, run, under

PATTERNS = "report/patterns.c"
SURVIVORS = "scenarios/survivors.c"


def report(file, *flags):
    return json.loads(fragtrace("report", "--json", file, *flags).stdout)


def verdict(file, *flags):
    return report(file, *flags)["verdict"]


def text(file, *flags):
    """The text report, with wrapped lines joined."""
    return " ".join(fragtrace("report", file, *flags).stdout.split())


def returned(figures, before, after):
    return figures[before]["resident"] - figures[after]["resident"]


def test_pinned(traced):
    survivors = traced(SURVIVORS)
    found = verdict(survivors.trace, "--at", "idle")
    assert (found["kind"], found["sites"][0]["function"]) == ("pinned", "login_token")
    assert found["bytes"] > 0.85 * survivors.printed["idle"]["resident"]
    assert "login_token" in advice(found) and "malloc_trim" not in advice(found)
    assert "cache_entry" not in found["summary"]
    assert "--isolate login_token" in text(survivors.trace)


def test_releasable(traced):
    survivors = traced(SURVIVORS, "64")
    found = verdict(survivors.trace, "--at", "idle")
    assert found["kind"] == "releasable" and "malloc_trim(0)" in advice(found)
    assert "MALLOC_TRIM_THRESHOLD_" not in advice(found)
    assert found["bytes"] == pytest.approx(returned(survivors.printed, "idle", "trimmed"), abs=5 * MIB)


def test_the_report_opens_on_the_worst_moment_and_the_end_points_to_it(traced):
    trace = traced(SURVIVORS, "64").trace
    whole = report(trace)
    assert (whole["when"], whole["why"], whole["verdict"]["kind"]) == ("idle", "its worst moment", "releasable")
    other = report(trace, "--at", "end")["other_moments"][0]
    assert (other["when"], other["verdict"]["kind"]) == ("idle", "releasable")
    assert f"fragtrace report {trace} --at idle" in text(trace, "--at", "end")


@pytest.mark.parametrize("shape, kind", [
    (("700", "24", "3"), "pinned"), (("3000", "100", "1"), "pinned"),
    (("700", "24", "200"), "releasable"), (("60000", "3000", "5"), "releasable"),
])
def test_other_interleavings(traced, shape, kind):
    pattern = traced(PATTERNS, "interleave", *shape, "malloc_trim", "0")
    whole = report(pattern.trace, "--at", "idle")
    assert whole["verdict"]["kind"] == kind and "keep_session" in whole["verdict"]["summary"]
    assert whole["ledger"]["releasable"] == pytest.approx(returned(pattern.printed, "idle", "released"), abs=2 * MIB)


def test_arena_top(traced, program):
    scenario = traced("scenarios/arena_top.c")
    found = verdict(scenario.trace, "--at", "idle")
    assert returned(scenario.printed, "idle", "trimmed") < MIB
    assert found["kind"] == "releasable" and "malloc_trim(0)" not in advice(found)
    assert re.search(r"arena top 7\d\.\d MiB", text(scenario.trace, "--at", "idle"))
    name, setting = re.search(r"(MALLOC_\w+)=(\d+)", advice(found)).groups()
    cured = printed(run(program("scenarios/arena_top.c"), env={name: setting}).stdout)
    assert scenario.printed["idle"]["resident"] - cured["idle"]["resident"] > 0.9 * found["bytes"]


@pytest.mark.parametrize("allocator, setting, call", [
    ("jemalloc", "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0", ()),
    ("tcmalloc", "TCMALLOC_AGGRESSIVE_DECOMMIT=true", ()),
    ("tcmalloc", "", ("MallocExtension_ReleaseFreeMemory", "0")),
    ("mimalloc", "MIMALLOC_PURGE_DELAY=0" if HAS_MIMALLOC_3 else "MIMALLOC_PAGE_RESET=1 MIMALLOC_DECOMMIT_DELAY=0", ()),
])
def test_each_allocator_gets_a_remedy_that_works(traced, program, allocator, setting, call):
    shape = ("interleave", "20000", "32", "50")
    before = traced(PATTERNS, *shape, allocator=allocator)
    found = verdict(before.trace, "--at", "idle")
    assert found["kind"] == "releasable" and "malloc_trim" not in advice(found)
    assert (setting or call[0]) in advice(found)
    settings = dict(each.split("=") for each in setting.split())
    after = printed(run(program(PATTERNS), *shape, *call, env={**under(allocator), **settings}).stdout)
    saved = before.printed["idle"]["anonymous"] - after["released" if call else "idle"]["anonymous"]
    assert saved > 0.7 * found["bytes"]


@pytest.mark.parametrize("flags", [(), ("-m32",)])
def test_address_space_fragmentation(traced, flags):
    trace = traced("scenarios/no_room.c", flags=flags).trace
    found = verdict(trace)
    assert (found["kind"], found["sites"][0]["function"]) == ("address_space_fragmentation", "load_plugin")
    assert "grow_heap" in found["summary"] and "load_plugin" in found["summary"]
    assert ("64-bit" in advice(found)) == bool(flags)
    assert verdict(trace, "--at", "fragmented")["sites"][0]["function"] == "load_plugin"


def test_limit(traced):
    found = verdict(traced(PATTERNS, "address_limit").trace)
    assert found["kind"] == "limit" and "ulimit -v" in advice(found)
    assert "64.0 MiB in map_slab" in found["summary"] and "RLIMIT_AS is 512 MiB" in found["summary"]


@pytest.mark.parametrize("cause, kind, words", [
    ("data_limit", "limit", "ulimit -d"), ("address_space", "limit", "Check the size"),
    ("overflow", "invalid_request", "overflowed"),
])
def test_other_refusals(traced, cause, kind, words):
    found = verdict(traced("model/refused.c", cause).trace)
    assert found["kind"] == kind and words in advice(found) and "failed (3 times)" in found["summary"]


def test_hidden_blocks_are_not_called_healthy(traced):
    found = verdict(traced("capture/own_malloc.c").trace)
    assert found["kind"] == "mapped" and "linked into the executable" in found["summary"]
    assert found["sites"][0]["bytes"] >= 8 * MIB


def test_growth(traced):
    found = verdict(traced("scenarios/registry.c").trace)
    assert found["kind"] == "growth"
    assert [(site["function"], site["bytes"]) for site in found["sites"]] == [("register_properties", 100 * 100)]


@pytest.mark.long
def test_growth_without_marks(traced):
    found = verdict(traced(PATTERNS, "creep").trace)
    assert (found["kind"], found["problem"], found["sites"][0]["function"]) == ("growth", True, "keep_session")
    tidy = report(traced(PATTERNS, "creep", "and free").trace)["findings"]
    assert [(finding["kind"], finding["problem"]) for finding in tidy] == [("growth", False)]
    assert tidy[0]["sites"][0]["function"] == "keep_session" and "To tell" in advice(tidy[0])


def test_growing_mappings(traced):
    found = verdict(traced(PATTERNS, "growing_mappings").trace)
    assert (found["kind"], found["bytes"], found["sites"][0]["function"]) == ("mapped_growth", 14 * MIB, "map_slab")


def test_live_data(traced):
    found = verdict(traced(PATTERNS, "live").trace)
    assert (found["kind"], found["problem"]) == ("live_data", False)
    assert (found["sites"][0]["function"], found["sites"][0]["bytes"]) == ("load_record", 40000 * 1000)
    assert "slabs" not in advice(found)


def test_many_large_blocks_may_be_slabs(traced):
    found = verdict(traced(PATTERNS, "slabs").trace)
    assert found["kind"] == "live_data" and "average 1.00 MiB" in advice(found) and "slabs" in advice(found)


def test_a_stripped_programs_stack_stops_before_libcs_start(traced):
    output = text(traced(PATTERNS, "live", flags=("-s",)).trace)
    assert "patterns+0x" in output and "__libc_start" not in output


def test_own_allocator(traced):
    found = verdict(traced(PATTERNS, "own_allocator").trace)
    assert found["kind"] == "mapped" and "`mapped`" in found["summary"]
    assert (found["sites"][0]["function"], found["sites"][0]["bytes"]) == ("map_slab", 40 * MIB)


@pytest.mark.parametrize("mode, kind", [("far_apart", "huge_pages"), ("sparse_heap", "releasable")])
def test_huge_pages(program, tmp_path, mode, kind):
    trace = tmp_path / "run.frag"
    tunables = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:glibc.malloc.top_pad=67108864"
    inflated = printed(record(trace, program(PATTERNS), mode, env={"GLIBC_TUNABLES": tunables}).stdout)
    whole = report(trace, "--at", "idle")
    if whole["snapshot"]["huge_page_bytes"] < 16 * MIB:
        pytest.skip("the kernel gave no transparent huge pages")
    assert whole["verdict"]["kind"] == kind and "PR_SET_THP_DISABLE" in advice(whole["verdict"])
    assert whole["verdict"]["bytes"] == pytest.approx(inflated["idle"]["anonymous"], rel=0.25)


def test_lazily_freed_pages_are_no_problem(traced):
    found = verdict(traced(PATTERNS, "lazy_free").trace, "--at", "idle")
    assert (found["kind"], found["problem"]) == ("lazy_free", False)
    assert found["bytes"] == pytest.approx(400 * 100000, rel=0.1)


def test_lazily_freed_pages_of_a_programs_own_mapping_are_mentioned(traced):
    summary = verdict(traced(PATTERNS, "lazy_slab").trace, "--at", "idle")["summary"]
    assert float(summary.split(" MiB was given to MADV_FREE")[0].split()[-1]) == pytest.approx(30, rel=0.1)


def test_pages_copied_after_fork(tmp_path):
    trace = tmp_path / "run.frag"
    workers = printed(record(trace, PYTHON, PROGRAMS / "report/fork_workers.py").stdout)
    for process in (1, 2):
        found = verdict(trace, "--process", process)
        assert found["kind"] == "copied" and "reference count" in advice(found)
        assert found["bytes"] == pytest.approx(sum(worker["value"] for worker in workers.values()), rel=0.05)
    assert "nothing wrong" not in text(trace).lower()


@pytest.mark.parametrize("charge, limit, kind", [(47, 50, "cgroup"), (47, 500, "live_data"), (499, 500, "live_data")])
def test_cgroup(traced, tmp_path, charge, limit, kind):
    """Making a cgroup needs privileges, so its figures are written into a database. The last is full of page cache."""
    database = tmp_path / "run.db"
    fragtrace("load", traced(PATTERNS, "live").trace, "-o", database)
    with sqlite3.connect(database) as connection:
        connection.execute(f"UPDATE _snapshots SET cgroup_bytes = {charge * MIB}, cgroup_limit_bytes = {limit * MIB}")
    assert verdict(database)["kind"] == kind


@pytest.mark.parametrize("mode, allocator", [
    ("steady", "glibc"), ("steady", "jemalloc"), ("steady", "tcmalloc"), ("steady", "mimalloc"),
    ("bad_argument", "glibc"), ("quiet_children", "glibc"),
])
def test_no_false_alarm(traced, mode, allocator):
    trace = traced(PATTERNS, mode, allocator=allocator).trace
    whole = report(trace)
    assert whole["verdict"]["kind"] == "healthy" and "Nothing wrong" in text(trace)
    assert whole["other_moments"] == []


@pytest.mark.parametrize("mode, allocator, kind, function", [
    ("teardown", "glibc", "live_data", "load_record"), ("teardown", "jemalloc", "live_data", "load_record"),
    ("shared_writer", "glibc", "shared", "shared_writer"),
])
def test_a_job_leads_with_what_it_held(traced, mode, allocator, kind, function):
    trace = traced(PATTERNS, mode, allocator=allocator).trace
    whole = report(trace)
    assert (whole["verdict"]["kind"], whole["verdict"]["sites"][0]["function"]) == (kind, function)
    assert not any(each["problem"] for each in whole["findings"] + [each["verdict"] for each in whole["other_moments"]])
    assert "nothing wrong" not in text(trace).lower() + text(trace, "--at", "end").lower()


def test_teardown_is_not_diagnosed(traced):
    whole = report(traced(PATTERNS, "teardown").trace, "--at", "end")
    assert whole["snapshot"]["in_teardown"] and whole["process"]["teardown_ns"] <= whole["snapshot"]["time_ns"]
    assert whole["ledger"]["releasable"] > 30 * MIB and whole["verdict"]["title"] == "Fine at this moment"


def test_a_peak_that_was_read_late_in_a_teardown_is_no_problem(traced, tmp_path):
    database = tmp_path / "run.db"
    fragtrace("load", traced(PATTERNS, "marked_teardown").trace, "-o", database)
    assert verdict(database, "--at", "falling")["problem"]
    with sqlite3.connect(database) as connection:
        connection.execute("DELETE FROM _snapshots WHERE kind IN ('peak', 'periodic')")
        connection.execute("UPDATE _snapshots SET resident_bytes = 0 WHERE kind = 'end'")
        connection.execute("UPDATE _snapshots SET kind = 'peak', label = NULL,"
                           " time_ns = (SELECT ended_ns - 1000 FROM _processes) WHERE label = 'falling'")
    late = report(database, "--at", "peak")
    assert late["snapshot"]["live_blocks"] == 25001 and not late["verdict"]["problem"]


@pytest.mark.parametrize("command", [
    ("ls", "-lR", PROGRAMS), ("git", "--version"), (PYTHON, "-c", "import json, decimal, argparse"),
    ("sqlite3", ":memory:", "CREATE TABLE t AS SELECT value, randomblob(200) FROM generate_series(1, 20000)"),
], ids=lambda command: Path(command[0]).name)
def test_no_false_alarm_on_real_programs(tmp_path, command):
    record(tmp_path / "run.frag", need(command[0]), *command[1:])
    assert "Nothing wrong" in text(tmp_path / "run.frag")


@pytest.mark.long
def test_a_collected_heap_is_said_to_be_invisible(tmp_path):
    trace = tmp_path / "run.frag"
    record(trace, need("node"), "-e", "globalThis.kept = Array.from({length: 1e6}, (_, i) => ({i}))")
    whole = report(trace, "--at", "peak")
    (mapped,) = [each for each in whole["findings"] if each["kind"] == "mapped"]
    assert not whole["verdict"]["problem"] and "collected heap are not visible" in mapped["summary"]
    assert whole["mappings"][0]["bytes"] > whole["mappings"][0]["committed_bytes"]


@pytest.mark.long
def test_redis(redis_run):
    trace, active = redis_run.trace, redis_run.active_bytes
    whole = report(trace)
    assert whole["verdict"]["kind"] == "pinned" and "Compact" in advice(whole["verdict"])
    assert sum(whole["ledger"][part] for part in ("live", "padding", "pinned")) == pytest.approx(active, rel=0.05)
    names = [site["function"] for site in whole["verdict"]["sites"]]
    assert not any(re.match(r"z(try)?(malloc|calloc|realloc)|sds_malloc", name) for name in names)
    assert re.search(r"dictAddRaw|createObject|createStringObject|sdsnewlen|sdsdup", text(trace))
    assert "No debug symbols for redis" in text(trace)


def test_the_report_fits_a_screen_and_has_every_part(traced):
    output = fragtrace("report", traced(SURVIVORS).trace).stdout
    lines = output.splitlines()
    assert lines[2].startswith("Pinned fragmentation:") and len(lines) <= 40
    assert all(len(line) <= 100 for line in lines if "fragtrace " not in line)
    for part in ("virtual", "reserved", "private", "resident", "live", "largest free region", "Holes by size",
                 "heaps", "reservations", "address space", "Top sites", "unfreed", "committed", "survivors.c:"):
        assert part in output


def test_reserve_against_commit(traced):
    trace = traced("scenarios/reserve_commit.c").trace
    assert re.search(r"reserve_segment < main (\S+ )?1 256 MiB 64.0 MiB 32.0 MiB", text(trace))
    assert re.search(r"cycle_buffer < main (\S+ )?10 80.0 MiB 80.0 MiB 0 B 80.0 MiB", text(trace))


def on_terminal(*arguments, env):
    reader, writer = pty.openpty()
    subprocess.run([TOOL, *arguments], stdout=writer, env={**os.environ, "TERM": "xterm", **env}, check=True)
    os.close(writer)
    with os.fdopen(reader, "rb", buffering=0) as stream:
        return stream.read(4000)


def test_colour_only_on_a_terminal(traced):
    trace = traced(PATTERNS, "bad_argument").trace
    assert b"\x1b[" in on_terminal("report", trace, env={"NO_COLOR": ""})
    assert b"\x1b" not in on_terminal("report", trace, env={"NO_COLOR": "1"})
    assert "\x1b" not in fragtrace("report", trace).stdout


def test_it_says_what_is_missing(traced, program, tmp_path):
    cut = tmp_path / "cut.frag"
    cut.write_bytes(traced(SURVIVORS).trace.read_bytes()[:-10])
    result = fragtrace("report", cut)
    assert "damaged" in result.stderr and "Warning: This process's trace is incomplete" in result.stdout

    cut.write_bytes(cut.read_bytes()[:70])
    assert verdict(cut)["kind"] == "unknown" and text(cut).startswith("Cannot tell")

    stripped = shutil.copy(program(PATTERNS), tmp_path / "stripped")
    run("strip", stripped)
    record(tmp_path / "run.frag", stripped, "live")
    assert re.search("No debug symbols for stripped: .* --debug-dir", text(tmp_path / "run.frag"))
    assert "Note:" not in text(traced(PATTERNS, "live").trace)


def test_hostile_names_stay_text(program, tmp_path):
    hostile = os.fsdecode(b'\x1b[31m"a,b"\n</script>\xff%s\xc2\x9b\xe2\x80\xae')
    executable = tmp_path / hostile.replace("/", "")
    run("objcopy", "--strip-debug", "--remove-section=.note.gnu.build-id", "--redefine-sym",
        "keep_session=" + hostile.replace("\n", ""), program(PATTERNS), executable)
    trace = tmp_path / (executable.name + ".frag")
    record(trace, executable, "labels", *[hostile] * 5)
    query = "SELECT label, command, function FROM snapshots JOIN processes USING (process_id) JOIN leaks" \
            " USING (process_id) WHERE kind = 'mark' ORDER BY bytes DESC"
    outputs = {}
    for name, words in {"text": ["report", trace, "--at", hostile], "json": ["report", "--json", trace],
                        "table": ["sql", trace, query], "rows": ["sql", "--json", trace, query],
                        "csv": ["sql", "--csv", trace, query], "error": ["report", trace, "--at", hostile * 2]}.items():
        result = subprocess.run([TOOL, *words], capture_output=True)
        assert result.returncode == (2 if name == "error" else 0)
        outputs[name] = (result.stdout + result.stderr).decode()
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", outputs[name]) and "</script>" in outputs[name]
    assert "\\x1b[31m" in json.loads(outputs["json"])["verdict"]["summary"]
    assert json.loads(outputs["rows"])[0]["label"].startswith('\x1b[31m"a,b"\n</script>')
    assert {len(fields) for fields in csv.reader(io.StringIO(outputs["csv"]))} == {3}
