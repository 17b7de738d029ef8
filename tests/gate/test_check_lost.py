"""`check` with a scan: lost blocks, who leaked and when, and choosing processes."""
import json
import shutil
from xml.etree import ElementTree

import pytest

from gate_support import baseline_of, check, failed
from support import PROGRAMS, PYTHON, TOOL, fragtrace, run

SUITE = "gate/suite.c"


@pytest.fixture(scope="module")
def baseline(program, tmp_path_factory):
    return baseline_of(tmp_path_factory.mktemp("baseline") / "memory.json", program(SUITE))


def test_the_baseline_lists_lost_sites(baseline):
    assert json.loads(baseline.read_text())["lost"] == [{"bytes": 32, "blocks": 1, "stack": ["known_leak", "main"]}]


@pytest.mark.parametrize("word, site", [("string", "new_string"), ("empty", "new_string"), ("more", "known_leak")])
def test_one_more_lost_block_fails_at_any_size(program, baseline, word, site):
    assert failed(check("--baseline", baseline, "--", program(SUITE), word, status=1)) == {"baseline_lost": [site]}


@pytest.mark.parametrize("flags, word, status", [
    ([], "longer", 0), (["--tolerance-bytes", "48"], "string", 0), (["--tolerance-bytes", "47"], "string", 1),
    (["--tolerance", "100"], "more", 0), (["--tolerance", "100"], "string", 1)])
def test_what_a_lost_site_may_gain(program, baseline, flags, word, status):
    check("--baseline", baseline, *flags, "--", program(SUITE), word, status=status)


def test_a_sites_tolerance_does_not_follow_the_total_in_any_format(program, baseline, tmp_path):
    (tmp_path / "old.json").write_text(json.dumps({**json.loads(baseline.read_text()), "format_version": 1}))
    for file in baseline, tmp_path / "old.json":
        result = check("--baseline", file, "--", program(SUITE), "thread", "keep", status=1)
        assert failed(result) == {"baseline_leaks": ["keep_more"]}


def test_max_lost(program):
    assert check("--max-lost", "80", "--", program(SUITE), "string")["totals"]["lost_bytes"] == 80
    result = check("--max-lost", "79", "--", program(SUITE), "string", status=1)
    assert failed(result) == {"lost_bytes": ["new_string", "known_leak"]}


def test_without_a_scan_a_budget_cannot_tell_and_a_baseline_warns(program, traced, baseline, tmp_path):
    trace = traced(SUITE).trace
    result = check(trace, "--max-lost", "1g", status=3)
    assert "--holders" in result["cannot_tell"][0] and result["totals"]["lost_bytes"] is None
    assert "--holders" in check(trace, "--baseline", baseline)["warnings"][0]
    check(trace, "--baseline", tmp_path / "memory.json", "--update")
    assert json.loads((tmp_path / "memory.json").read_text())["lost"] is None
    check("--baseline", tmp_path / "memory.json", "--", program(SUITE), "string")


def test_a_killed_process_has_no_scan(program, baseline):
    command = "--", "sh", "-c", '"$0"; sh -c \'kill -9 $$\'; true', program(SUITE)
    assert "was not scanned" in check("--max-lost", "1g", *command, status=3)["cannot_tell"][0]
    check("--max-lost", "32", "--only", "suite", *command)
    (reason,) = check("--baseline", baseline, "--tolerance-bytes", "1m", *command, status=3)["cannot_tell"]
    assert "a signal killed it" in reason
    check("--baseline", baseline, "--only", "suite", *command)


def test_a_scan_that_is_refused_cannot_tell_unless_it_is_turned_off(program, baseline, tmp_path):
    def refused(*flags, status):
        return run(program("gate/refusing.c", "-DREFUSED=SYS_ptrace"), TOOL, "check", *flags, "--", program(SUITE),
                   status=status).stdout

    new, trace = tmp_path / "new.json", tmp_path / "run.frag"
    for flags in ["--baseline", baseline, "-o", trace], ["--baseline", new, "--update"], ["--max-lost", "1g"]:
        text = refused(*flags, status=3)
        assert "seccomp" in text and "--holders" not in text and ("--no-scan" in text) == ("--baseline" in flags)
    assert not new.exists()
    check(trace, "--baseline", baseline, status=3)
    check(trace, "--baseline", baseline, "--no-scan")
    refused("--baseline", baseline, "--no-scan", status=0)
    refused("--baseline", new, "--update", "--no-scan", status=0)
    refused("--baseline", new, status=0)


def test_a_failure_on_the_peak_names_the_site_that_rose(tmp_path):
    (tmp_path / "app.py").write_text("import sys\ndef table(): return bytes(9 << 20)\n"
                                     "def batch(): return bytes(int(sys.argv[1]) << 20)\n(table(), batch())\n")
    baseline = baseline_of(tmp_path / "memory.json", PYTHON, tmp_path / "app.py", "1")
    result = check("--baseline", baseline, "--", PYTHON, tmp_path / "app.py", "5", status=1)
    assert failed(result) == {"baseline_peak_live_bytes": ["batch"]}
    assert "4.00 MiB more than the baseline's 1.00 MiB" in json.dumps(result)


def test_a_failure_names_the_process_and_the_marks(program, tmp_path):
    suite = program(SUITE)
    flags = "--baseline", tmp_path / "memory.json", "--only", "suite"
    command = "--", "sh", "-c", '"$0" first; "$0" "<second>" $1; "$0" third $1; true', suite
    check(*flags, "--update", *command)
    text = fragtrace("check", *flags, "--junit", tmp_path / "out.xml", *command, "string", status=1).stdout
    assert f'48 B in `{suite} <second> string`; 48 B between the marks "test_parse" and "test_strings"' in text
    assert f"{suite} first" not in text
    root = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert [case.get("name") for case in root.iter("testcase") if case.find("failure") is not None] == [
        "baseline_lost", f"baseline_lost: {suite} <second> string", f"baseline_lost: {suite} third string"]
    assert (root.get("failures"), int(root.get("tests"))) == ("3", len([*root.iter("testcase")]))


def test_reachable_leaks_have_their_marks_too(program, baseline):
    result = check("--baseline", baseline, "--", program(SUITE), "keep", status=1)
    (site,) = [site for each in result["checks"] for site in each["sites"]]
    assert site["processes"][0]["intervals"] == [
        {"after_mark": "test_parse", "before_mark": "test_strings", "bytes": 4000}]


def test_junit_cases_differ_between_commands(program):
    first, second = ({(case.get("classname"), case.get("name")) for case in ElementTree.fromstring(
        fragtrace("check", "--junit", "-", "--", program(SUITE), word).stdout).iter("testcase")} for word in "ab")
    assert first and not first & second


def test_only_and_skip(program, tmp_path):
    other = shutil.copy(program(SUITE), tmp_path / "test_other")
    trace = tmp_path / "run.frag"
    check("--max-lost", "1g", "-o", trace, "--", "sh", "-c", '"$0"; exec "$1" string', program(SUITE), other)
    for flags, lost in [([], 112), (["--only", "test_*"], 80), (["--skip", "test_*"], 32),
                        (["--only", "suite", "--only", "*other"], 112), (["--only", "*", "--skip", "suite"], 80),
                        (["--only", f"{tmp_path}/*"], 80)]:
        assert check(trace, *flags)["totals"]["lost_bytes"] == lost
    assert "leave no process" in check(trace, "--only", "test", status=3)["cannot_tell"][0]


def test_a_scripts_sites_are_its_functions(tmp_path):
    (tmp_path / "app.py").write_text("import ctypes\nkept = []\ndef load():\n    kept.append(bytes(90000))\n"
                                     "load()\nctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))\n")
    baseline = json.loads(baseline_of(tmp_path / "memory.json", PYTHON, tmp_path / "app.py").read_text())
    assert ["app.py:load"] in [site["stack"][:1] for site in baseline["leaks"]]


def suppressed_bytes(program, folder, content, *flags):
    (folder / "known.supp").write_text(content)
    result = check("--suppressions", folder / "known.supp", *flags, "--", program(SUITE), "string", "aligned")
    return sum(entry["bytes"] for entry in result["suppressions"])


@pytest.mark.parametrize("kinds, expected", [("definite", 176), ("indirect, reachable", 900000), ("none", 0)])
def test_match_leak_kinds_needs_a_scan(program, tmp_path, kinds, expected):
    entry = f"{{\nname\nMemcheck:Leak\nmatch-leak-kinds: {kinds}\nfun:malloc\n...\nfun:main\n}}\n"
    assert suppressed_bytes(program, tmp_path, entry, "--max-lost", "1g") == expected
    assert suppressed_bytes(program, tmp_path, entry) == 900176


@pytest.mark.parametrize("content, expected", [
    ("{\nname\nMemcheck:Leak\nfun:memalign\nfun:posix_memalign\nfun:new_aligned\nfun:main\n}\n", 96),
    ("leak:calloc", 48), ("leak:^posix_memalign$", 96),
    ("vptr:Foo\nsigned-integer-overflow:main\nalignment:*\nleak:known_leak\n", 32)])
def test_entries_as_other_tools_write_them(program, tmp_path, content, expected):
    assert suppressed_bytes(program, tmp_path, content) == expected


def test_markdown_adds_to_a_summary_and_replaces_its_own_report(tmp_path):
    def reports_after_two(file, **options):
        for _ in range(2):
            fragtrace("check", "--markdown", file, "--", "true", **options)
        return file.read_text().count("### fragtrace check")

    summary, other = tmp_path / "summary", tmp_path / "other"
    assert reports_after_two(summary, env={"GITHUB_STEP_SUMMARY": str(summary)}) == 2
    other.write_text("## Unit tests passed")
    assert reports_after_two(other) == 2 and other.read_text().startswith("## Unit tests passed\n###")
    assert reports_after_two(tmp_path / "report.md") == 1
    assert len([*tmp_path.iterdir()]) == 3


def test_a_refusal_to_fix_addresses_is_mentioned(program):
    refusing = program("gate/refusing.c", "-DREFUSED=SYS_personality")
    assert "randomisation" in run(refusing, TOOL, "check", "--", "true").stdout


def test_growth_of_a_group_of_stacks_counts(traced, tmp_path):
    trace = traced("diagnoses/moving_leak.c", flags=(f"-I{PROGRAMS}/scenarios",)).trace
    file = tmp_path / "memory.json"
    check(trace, "--baseline", file, "--update")
    assert json.loads(file.read_text())["growth"] != []
    assert check(trace, "--baseline", file)["improvements"] == []
