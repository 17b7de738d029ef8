"""`check`: budgets, growth, traces that cannot be judged, and the formats for CI."""
import json
import os
import re
from xml.etree import ElementTree

import pytest

from gate_support import HABITS, REGISTRY, baseline_of, check, failed
from support import MIB, ROOT, TOOL, fragtrace, need, record, run, sql, value

LEAKED = 500 * 200 + 4000 * 300 + 800 * 100


def growth(trace):
    return {row["function"]: row for row in sql(trace, "SELECT * FROM growth")}


def test_growth_tells_a_registry_from_a_cache(traced):
    rows = growth(traced(REGISTRY).trace)
    assert {name: (row["verdict"], row["bytes_per_mark"], row["label"]) for name, row in rows.items()} == {
        "register_properties": ("growing", 10000, "refresh"), "warm_cache": ("plateau", 0, "refresh"),
        "accepted_leak": ("plateau", 0, "refresh")}


def test_growth_raises_no_false_alarm(traced):
    assert {name: row["verdict"] for name, row in growth(traced(HABITS, "shapes").trace).items()} == {
        "add_session": "growing", "fill_cache": "plateau", "late_one_off": "plateau", "seesaw": "plateau",
        "early_buffer": "released"}


@pytest.mark.long
def test_growth_of_a_program_without_marks(traced):
    trace = traced(HABITS, "print", "creep", "6").trace
    assert {name: (row["verdict"], row["label"]) for name, row in growth(trace).items()} == {
        "add_session": ("growing", None), "main": ("plateau", None)}
    assert failed(check(trace, "--no-growth", status=1)) == {"growing_sites": ["add_session"]}


def test_no_growth(traced):
    assert failed(check(traced(REGISTRY).trace, "--no-growth", status=1)) == {"growing_sites": ["register_properties"]}
    check(traced(REGISTRY, "0").trace, "--no-growth")
    assert "three marks" in check(traced(HABITS).trace, "--no-growth", status=3)["cannot_tell"][0]


@pytest.mark.parametrize("run_of, option, figure, leader", [
    ((REGISTRY,), "--max-leaked", LEAKED, "warm_cache"),
    ((REGISTRY,), "--max-allocations", 5300, "warm_cache"),
    ((HABITS, "map", "thread"), "--max-unreleased", 2 * MIB, "keep_mapping"),
    ((HABITS, "spike"), "--max-live", 16 * MIB, "spike"),
    ((HABITS, "fail"), "--max-failures", 1, "ask_too_much"),
    ((HABITS, "spike"), "--max-private", "SELECT peak_private_bytes FROM processes", "spike"),
    ((HABITS, "spike"), "--max-virtual", "SELECT peak_virtual_bytes FROM processes", "spike"),
    ((REGISTRY,), "--max-resident", "SELECT peak_resident_bytes FROM processes", "warm_cache"),
    (("scenarios/survivors.c", "4"), "--max-pinned", "SELECT max(bytes) FROM ledger WHERE category = 'pinned'",
     "login_token")])
def test_a_budget_holds_to_the_byte_and_names_the_cause(traced, run_of, option, figure, leader):
    trace = traced(*run_of).trace
    figure = value(trace, figure) if isinstance(figure, str) else figure
    assert check(trace, option, figure)["checks"][0]["value"] == figure
    (sites,) = failed(check(trace, option, figure - 1, status=1)).values()
    assert sites[0] == leader


def test_smallest_largest_free_region(traced):
    trace = traced(REGISTRY).trace
    figure = value(trace, "SELECT min(largest_free_bytes) FROM snapshots")
    check(trace, "--min-largest-free", figure)
    check(trace, "--min-largest-free", figure + 1, status=1)


@pytest.mark.parametrize("size, limit", [("64M", 64 * MIB), ("64MiB", 64 * MIB), ("1.5g", 1536 * MIB)])
def test_sizes(traced, size, limit):
    assert check(traced(REGISTRY).trace, "--max-leaked", size)["checks"][0]["limit"] == limit


def test_a_query_must_return_no_rows(traced):
    trace = traced(REGISTRY).trace
    result = check(trace, "--sql", "SELECT 1 FROM allocations WHERE size_bytes > 300",
                   "--sql", "SELECT size_bytes FROM allocations WHERE size_bytes = 200", status=1)
    assert [(each["passed"], each["value"]) for each in result["checks"]] == [(True, 0), (False, 500)]
    assert result["checks"][1]["rows"][0] == {"size_bytes": 200}
    for query in "SELECT nothing FROM leaks", "DROP VIEW leaks":
        fragtrace("check", trace, "--sql", query, status=2)


def test_a_wrapper_script_adds_no_noise(program):
    result = check("--max-leaked", LEAKED, "--", "bash", "-c", 'exec "$0"', program(REGISTRY))
    assert result["totals"]["leaked_bytes"] == LEAKED and result["totals"]["allocations"] == 5300


def test_every_process_counts(program):
    shell = check("--", "sh", "-c", "true; true")["totals"]["leaked_bytes"]
    both = check("--", "sh", "-c", '"$0"; "$0"; true', program(REGISTRY))["totals"]["leaked_bytes"]
    assert 2 * LEAKED <= both <= 2 * LEAKED + 2 * shell


@pytest.mark.parametrize("kept", [0.1, 0.6, 0.999])
def test_an_incomplete_trace_cannot_pass_or_become_a_baseline(program, traced, tmp_path, kept):
    whole, cut = traced(REGISTRY).trace.read_bytes(), tmp_path / "cut.frag"
    cut.write_bytes(whole[:64 + int((len(whole) - 64) * kept)])
    baseline = baseline_of(tmp_path / "memory.json", program(HABITS))
    before = baseline.read_text()
    for flags in [], ["--max-leaked", "1g"], ["--max-leaked", "0"], ["--baseline", baseline, "--update"]:
        assert check(cut, *flags, status=3)["verdict"] == "cannot_tell"
    assert baseline.read_text() == before
    suite = ElementTree.fromstring(fragtrace("check", cut, "--junit", "-", status=3).stdout)
    assert suite.get("errors") == "1" and "incomplete" in suite.find(".//error").get("message")


def test_a_command_that_ends_in_an_untraceable_program_cannot_pass(program):
    static = program(HABITS, "-static")
    check("--max-leaked", "1g", "--", "sh", "-c", 'exec "$0"', static, status=3)
    command = "--", "sh", "-c", '"$0"; true', static
    for flags in [], ["--skip", "dash"], ["--only", "hab*"]:
        assert "--skip 'habits'" in check("--max-leaked", "1g", *flags, *command, status=3)["cannot_tell"][0]
    for flags in ["--skip", "habits"], ["--skip", static], ["--only", "*sh"]:
        assert check("--max-leaked", "1g", *flags, *command)["warnings"] == []


def test_a_program_that_is_started_behind_libcs_back_is_missed_by_no_gate(program):
    spawn = program("gate/raw_spawn.c", f"-I{ROOT}")
    command = "--", spawn, program(HABITS, "-static")
    assert "--skip '(unknown)'" in check("--max-leaked", "1g", *command, status=3)["cannot_tell"][0]
    check("--max-leaked", "1g", "--skip", "(unknown)", *command)
    check("--max-leaked", "1g", "--", spawn, program(HABITS))


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -9 $$", 137)])
def test_a_failing_command_fails_the_gate_and_makes_no_baseline(tmp_path, script, status):
    result = check("--baseline", tmp_path / "memory.json", "--update", "--", "sh", "-c", script, status=1)
    assert list(failed(result)) == ["command"] and f"status {status}" in result["checks"][0]["message"]
    assert list(tmp_path.iterdir()) == []


def test_a_missing_command_is_not_judged_by_an_old_trace(program, tmp_path):
    check("-o", tmp_path / "kept.frag", "--", program(REGISTRY))
    assert value(tmp_path / "kept.frag", "SELECT sum(bytes) FROM leaks") == LEAKED
    result = fragtrace("check", "-o", tmp_path / "kept.frag", "--", tmp_path / "absent", status=2)
    assert "absent" in result.stderr and result.stdout == ""


def test_the_programs_output_stays_out_of_json_and_no_trace_is_left(program, tmp_path):
    result = fragtrace("check", "--json", "--", program(HABITS), "print", cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert json.loads(result.stdout)["verdict"] == "pass" and "printed by" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("words, said", [
    ([], "give either a trace"), (["x.frag", "--", "true"], "give either a trace"),
    (["x.frag", "--update"], "needs --baseline"), (["x.frag", "--max-leaked", "lots"], "--max-leaked"),
    (["x.frag", "--baseline", "b", "--tolerance", "-5"], "no percentage"),
    (["x.frag", "--json", "--junit", "-"], "only one format")])
def test_wrong_usage(words, said):
    assert said in fragtrace("check", *words, status=2).stderr


def test_hostile_names_stay_text_in_every_format(program, tmp_path):
    name = b"</failure><b>\"q'&]]>```|\x1b[2J\x07\n::error::x\xff\xfe"
    executable, trace, baseline = tmp_path / "odd", tmp_path / "run.frag", tmp_path / "memory.json"
    run("objcopy", "--redefine-sym", "warm_cache=" + os.fsdecode(name), program(REGISTRY, "-O0", "-g0"), executable)
    record(trace, executable)
    flags = trace, "--max-leaked", "0", "--sql", "SELECT function FROM leaks"

    text = fragtrace("check", *flags, "--junit", tmp_path / "out.xml", "--markdown", tmp_path / "out.md",
                     status=1).stdout
    shown = "</failure><b>\"q'&]]>```|\\x1b[2J\\x07\\n::error::x\\xff\\xfe"
    markdown = (tmp_path / "out.md").read_text()
    for output in text, markdown:
        assert shown + " leaves" in output and not re.search("[\x00-\x09\x0b-\x1f]", output)
    assert "<b>" not in re.sub("^(`{4,})text$.*?^\\1$", "", markdown, flags=re.S | re.M)
    run(need("xmllint"), "--noout", tmp_path / "out.xml")
    assert shown in ElementTree.parse(tmp_path / "out.xml").find(".//failure").text
    assert failed(check(*flags, status=1))["leaked_bytes"][0] == name.decode(errors="backslashreplace")

    check(trace, "--baseline", baseline, "--update")
    assert len(json.loads(baseline.read_text())["leaks"]) == 3
    assert check(trace, "--baseline", baseline, "--tolerance", "0", "--tolerance-bytes", "0")["improvements"] == []


def test_hidden_blocks_cannot_pass(program):
    result = check("--max-leaked", "0", "--", program("capture/own_malloc.c"), status=3)
    assert "hides its blocks" in result["cannot_tell"][0]


def test_the_command_has_the_same_addresses_each_time():
    if run("setarch", "-R", "true", status=None).returncode != 0:
        pytest.skip("address randomisation cannot be turned off here")
    first, second = (run(TOOL, "check", "--", "grep", "stack", "/proc/self/maps").stdout.split()[0] for _ in range(2))
    assert first == second and "-" in first


def test_a_recording_that_stopped_early_cannot_pass(program, tmp_path):
    record(tmp_path / "run.frag", program("capture/faults.c"), flags=["--max-size", "100K"], status=7)
    assert "stopped at a limit" in " ".join(check(tmp_path / "run.frag", status=3)["cannot_tell"])


@pytest.mark.long
def test_the_analyzer_passes_its_own_gate_which_a_leak_does_not(program):
    assert "report passed" in run(ROOT / "scripts/self-check").stdout
    result = check("--suppressions", ROOT / "scripts/self-check.supp", "--max-leaked", "0", "--", program(REGISTRY),
                   status=1)
    assert result["totals"]["leaked_bytes"] == LEAKED
