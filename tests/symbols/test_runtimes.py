"""Generated code and managed runtimes: perf maps, and real .NET, node and Java."""
import functools
import json
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import MIB, PROGRAMS, fragtrace, need, record, run, sql, value

TINY_JIT = "runtimes/tiny_jit.c"


def names_by_size(trace):
    """What each of tiny_jit's allocations is credited to."""
    rows = sql(trace, "SELECT allocated_bytes, function FROM sites WHERE allocated_bytes BETWEEN 1001 AND 1004")
    return {row["allocated_bytes"]: row["function"] for row in rows}


@pytest.mark.parametrize("variable, folder", [("DOTNET_PerfMapJitDumpPath", "{}/maps"), ("TMPDIR", "maps")])
@pytest.mark.parametrize("prefix", [[], ["unshare", "--user", "--map-root-user", "--pid", "--fork"]])
def test_generated_frames_keep_their_names_in_the_trace(program, tmp_path, variable, folder, prefix):
    if prefix and run(*prefix, "true", status=None).returncode != 0:
        pytest.skip("this machine allows no new pid namespace")
    maps, trace = tmp_path / "maps", tmp_path / "run.frag"
    maps.mkdir()
    record(trace, *prefix, program(TINY_JIT), maps, "normal", env={variable: folder.format(tmp_path)}, cwd=tmp_path)
    next(maps.iterdir()).unlink()
    assert names_by_size(trace) == {1001: "Shop::First", 1002: "Shop::First", 1003: "Shop::InItsPlace",
                                    1004: "Shop::DescribedAtExitInAFileThatIsWrittenAnew"}


@pytest.mark.parametrize("mode", ["stale", "foreign", "fifo"])
def test_a_map_that_is_not_the_processs_own_is_ignored(program, tmp_path, mode):
    if mode == "foreign" and os.geteuid() != 0:
        pytest.skip("only root can give a file to another user")
    record(tmp_path / "run.frag", program(TINY_JIT), tmp_path, mode, env={"TMPDIR": str(tmp_path)})
    assert re.fullmatch(r"\[generated\]\+0x[0-9a-f]+", names_by_size(tmp_path / "run.frag")[1001])


def test_commits_and_decommits_are_credited_to_their_callers(traced):
    trace = traced("scenarios/reserve_commit.c").trace
    rows = sql(trace, "SELECT function, sum(reserved_bytes), sum(committed_bytes), sum(decommitted_bytes), "
                      "sum(unmapped_bytes) FROM mapping_calls WHERE type = 'anonymous' GROUP BY 1")
    assert {name: [size // MIB for size in sizes] for name, *sizes in (row.values() for row in rows)} == {
        "reserve_segment": [256, 0, 0, 0], "commit_pages": [0, 96, 0, 0], "decommit_pages": [0, 0, 32, 0],
        "main": [0, 0, 64, 256], "cycle_buffer": [0, 80, 80, 80]}
    assert re.search(r"commit_pages.* 2 +96.0 MiB", fragtrace("report", trace).stdout)


@pytest.fixture
def record_with_map(tmp_path):
    """Records a runtime that can write its perf map to /tmp alone, and removes the map."""
    def trace(*command):
        record(tmp_path / "run.frag", *command, cwd=tmp_path)
        Path(f"/tmp/perf-{value(tmp_path / 'run.frag', 'SELECT root_pid FROM recording')}.map").unlink()
        return tmp_path / "run.frag"
    return trace


def buffers_under(trace, condition):
    return value(trace, "SELECT sum(allocations) FROM sites WHERE allocated_bytes = 1000 * allocations AND stack_id IN "
                        f"(SELECT stack_id FROM frames WHERE {condition})")


@pytest.mark.long
def test_node(record_with_map):
    trace = record_with_map(need("node"), "--perf-basic-prof", "--interpreted-frames-native-stack",
                            "--no-turbo-inlining", PROGRAMS / "runtimes/buffers.js")
    assert buffers_under(trace, "function = 'keepBuffer' AND file LIKE '%/buffers.js'") == 30000


@pytest.mark.long
def test_the_flags_that_node_is_told_to_take_name_its_function(record_with_map, tmp_path):
    script = tmp_path / "pages.js"
    script.write_text("function render() { return Buffer.alloc(1 << 20, 1); }\n"
                      "globalThis.pages = [];\nfor (let i = 0; i < 100; i++) pages.push(render());\n"
                      "setTimeout(() => {}, 1500);\n")
    record(tmp_path / "plain.frag", need("node"), script)
    verdict = answer("report", tmp_path / "plain.frag")["verdict"]
    assert "Buffers" in verdict["summary"]
    flags = re.findall(r"--[a-z-]+", verdict["remedies"][-1]["text"])
    verdict = answer("report", record_with_map("node", *flags, script))["verdict"]
    assert verdict["sites"][0]["function"] == "render" and "Buffers" in verdict["summary"]
    assert not any(flag in json.dumps(verdict["remedies"]) for flag in flags)


@pytest.mark.long
def test_java(record_with_map, tmp_path):
    run(need("javac"), "-d", tmp_path, PROGRAMS / "runtimes/Buffers.java")
    trace = record_with_map(need("java"), "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
                            "-XX:+PreserveFramePointer", "-Xbatch", "-cp", ".", "Buffers")
    assert buffers_under(trace, "function = 'Unsafe_AllocateMemory0'") == 30000
    assert buffers_under(trace, "function = 'Buffers.keepBuffer'") > 25000


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    """managed("pool") records a mode of Managed.cs and gives .trace and .lines, the JSON that it printed."""
    dotnet = Path(os.environ.get("DOTNET_ROOT", "/nonexistent")) / "dotnet"
    if not dotnet.exists():
        pytest.skip("there is no .NET; set DOTNET_ROOT=$(scripts/install-dotnet)")
    folder = tmp_path_factory.mktemp("managed")
    run(PROGRAMS / "scenarios/build-managed", folder)
    variables = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_PerfMapEnabled": "3",
                 "DOTNET_PerfMapJitDumpPath": str(folder)}

    @functools.cache
    def trace(mode):
        path = folder / f"{mode}.frag"
        output = record(path, dotnet, folder / "Managed.dll", mode, env=variables, timeout=300).stdout
        result = SimpleNamespace(trace=path, lines=[json.loads(line) for line in output.splitlines()])
        assert_equal_to_the_kernels(result)
        return result
    return trace


def assert_equal_to_the_kernels(recording):
    marks = sql(recording.trace, "SELECT label, virtual_bytes + tracer_virtual_bytes AS virtual, "
                                 "resident_bytes + tracer_resident_bytes AS resident "
                                 "FROM snapshots WHERE kind = 'mark' ORDER BY snapshot_id")
    assert [mark["label"] for mark in marks] == [line["label"] for line in recording.lines]
    for mark, line in zip(marks, recording.lines):
        assert mark["virtual"] == pytest.approx(line["virtual"], rel=0.02)
        # Between its first mark and its first reading, the program loads the code that reads files.
        allowance = 2 * MIB if mark["label"] == "start" else 0
        assert mark["resident"] == pytest.approx(line["resident"], rel=0.02, abs=allowance)


def answer(*arguments):
    return json.loads(fragtrace(*arguments, "--json").stdout)


def ledger_change(difference, category):
    return difference["ledger"][category]["change"]


def top_shared_site(difference):
    return next(row["function"] for row in difference["mappings"] if row["memory"].startswith("shared"))


@pytest.mark.long
def test_dotnet_methods(managed):
    recording = managed("methods")
    returned = answer("diff", recording.trace, "--from", "created", "--to", "released")
    assert returned["sites"][0]["function"] == "Managed::CreateMethods" and ledger_change(returned, "live") < -2 * MIB
    kept = answer("diff", recording.trace, "--from", "start", "--to", "released")
    first, last = recording.lines[0], recording.lines[-1]
    assert ledger_change(kept, "releasable") > 4 * MIB and ledger_change(kept, "shared") > 8 * MIB
    assert sum(ledger_change(kept, name) for name in ("live", "padding", "pinned", "releasable", "mapped")) == \
        pytest.approx(last["anonymous"] - first["anonymous"], abs=2 * MIB)
    assert top_shared_site(kept) == "Managed::CreateMethods"
    assert "collected heap" in fragtrace("report", recording.trace, "--at", "released").stdout


@pytest.mark.long
def test_dotnet_assemblies(managed):
    one, many = managed("one-assembly"), managed("many-assemblies")
    extra = answer("diff", one.trace, many.trace, "--from", "created", "--to", "created")
    assert ledger_change(extra, "shared") == pytest.approx(many.lines[-1]["shared"] - one.lines[-1]["shared"], rel=0.05)
    assert ledger_change(extra, "live") > 100 * MIB
    assert extra["sites"][0]["function"] == top_shared_site(extra) == "Managed::NewModule"


@pytest.mark.long
def test_dotnet_large_objects(managed):
    trace = managed("large-objects").trace
    verdict = answer("report", trace, "--at=refresh")["verdict"]
    assert (verdict["kind"], verdict["sites"][0]["function"]) == ("mapped_growth", "Managed::Refresh")
    assert "DOTNET_PerfMapEnabled" not in json.dumps(verdict)
    assert value(trace, "SELECT sum(committed_bytes) FROM mapping_calls WHERE stack_id IN "
                        "(SELECT stack_id FROM frames WHERE function = 'Managed::Refresh')") > 50 * MIB


@pytest.mark.long
def test_dotnet_pool(managed):
    trace = managed("pool").trace
    assert value(trace, "SELECT function FROM pinned JOIN snapshots USING (snapshot_id) WHERE label = 'freed' "
                        "ORDER BY pinned_bytes DESC LIMIT 1") == "Managed::UsePool"
    verdict = answer("report", trace, "--at", "freed")["verdict"]
    assert verdict["sites"][0]["function"] == "Managed::UsePool" and "pin the heap" in json.dumps(verdict)
