"""`check --baseline`: what passes after a rebuild, what fails, and the file itself."""
import json
import os
import pty
import shlex
import shutil
import subprocess

import pytest

from gate_support import HABITS, OPTIMISED, REGISTRY, baseline_of, check, failed
from support import PROGRAMS, PYTHON, ROOT, TOOL, fragtrace, run

REBUILDS = [("gcc", "-DMOVED"), ("gcc", "-O0"), ("gcc", "-O3"), ("gcc", "-Os"), ("gcc", "-flto"), ("clang", "-O2")]
TAIL_CALLS = "-foptimize-sibling-calls"
SAMPLE = ROOT / "tests/samples/baseline-v1.json"


@pytest.fixture(scope="module")
def baseline(program, tmp_path_factory):
    return baseline_of(tmp_path_factory.mktemp("baseline") / "memory.json", program(REGISTRY))


@pytest.fixture(scope="module")
def optimised_baseline(program, tmp_path_factory):
    return baseline_of(tmp_path_factory.mktemp("baseline") / "memory.json", program(OPTIMISED, TAIL_CALLS))


@pytest.mark.parametrize("compiler, flag", REBUILDS)
def test_a_rebuild_passes_and_its_regression_is_named(program, baseline, tmp_path, compiler, flag):
    executable = shutil.copy(program(REGISTRY, flag, compiler=compiler), tmp_path / "another name")
    assert check("--baseline", baseline, "--", executable, cwd=tmp_path)["improvements"] == []
    check("--baseline", baseline, "--", executable, "50")
    result = check("--baseline", baseline, "--", executable, "150", status=1)
    assert failed(result) == {"baseline_leaks": ["register_properties"]}
    assert "xmalloc" not in json.dumps(result) and "accepted_leak" not in json.dumps(result)


@pytest.mark.parametrize("compiler, flag", REBUILDS)
def test_tail_calls_twins_and_recursion(program, optimised_baseline, tmp_path, compiler, flag):
    executable = program(OPTIMISED, TAIL_CALLS, flag, compiler=compiler)
    # Only an unoptimised build really loses the block of removable().
    flags = "--baseline", optimised_baseline, *(["--tolerance-bytes", "64"] if flag == "-O0" else [])
    check(*flags, "--", executable, "50")
    result = check(*flags, "--", executable, "150", status=1)
    assert failed(result) == {"baseline_lost": ["keep_records"], "baseline_leaks": ["keep_records"]}
    check("--baseline", baseline_of(tmp_path / "reverse.json", executable), "--", program(OPTIMISED, TAIL_CALLS))


def test_cxx_sites_match_across_compilers(program, tmp_path):
    builds = [program("symbols/layers.cpp", flag, compiler=compiler)
              for compiler, flag in [("g++", "-O2"), ("g++", "-O0"), ("clang++", "-O2")]]
    files = [json.loads(baseline_of(tmp_path / f"{index}.json", build).read_text())
             for index, build in enumerate(builds)]
    assert files[0]["leaks"] == files[1]["leaks"] == files[2]["leaks"]
    assert {"bytes": 2008, "blocks": 1, "stack": ["core::make_array", "main"]} in files[0]["leaks"]


def test_mending_one_leak_does_not_pay_for_a_new_one(program, optimised_baseline):
    result = check("--baseline", optimised_baseline, "--", program(OPTIMISED, TAIL_CALLS), "100", "swap", status=1)
    assert failed(result) == {"baseline_leaks": ["new_leak"]}
    assert result["improvements"] == [
        "mendable loses 0 B, down from 3.43 KiB", "mendable leaves 0 B unfreed, down from 3.52 KiB"]


def test_the_text_shows_the_stack_and_a_command_that_accepts_it(program, baseline, tmp_path):
    copy = shutil.copy(baseline, tmp_path / "it's mine.json")
    command = ["check", "--baseline", copy, "--", program(REGISTRY), "150"]
    text = fragtrace(*command, status=1).stdout
    assert "register_properties leaves 117 KiB unfreed in 1,200 blocks, 39.1 KiB more than the baseline's 78.1" in text
    assert "register_properties  registry.c:44" in text
    fragtrace(*shlex.split(text.splitlines()[-1])[1:])
    fragtrace(*command)
    changed = set(open(copy).read().splitlines()) - set(baseline.read_text().splitlines())
    assert all("register_properties" in line or "peak_live_bytes" in line for line in changed) and changed


def test_improvements_pass_and_are_mentioned(program, baseline):
    text = fragtrace("check", "--baseline", baseline, "--", program(REGISTRY), "50").stdout
    assert "Improved: register_properties leaves 39.1 KiB unfreed, down from 78.1 KiB" in text


@pytest.mark.parametrize("count, flags, status", [
    ("102", [], 0), ("103", [], 1), ("150", ["--tolerance", "50%"], 0), ("150", ["--tolerance", "49"], 1),
    ("101", ["--tolerance", "0", "--tolerance-bytes", "800"], 0),
    ("101", ["--tolerance", "0", "--tolerance-bytes", "799"], 1)])
def test_tolerances(traced, baseline, count, flags, status):
    check(traced(REGISTRY, count).trace, "--baseline", baseline, *flags, status=status)


@pytest.mark.parametrize("habit, expected", [
    ("map", {"baseline_unreleased_mappings": ["keep_mapping"]}),
    ("grow", {"baseline_growth": ["add_session"]}),
    ("spike", {"baseline_peak_live_bytes": ["spike"]}),
    ("fail", {"baseline_failed_allocations": ["ask_too_much"]})])
def test_each_figure_of_a_baseline_is_gated(traced, tmp_path, habit, expected):
    flags = "--baseline", tmp_path / "memory.json"
    check(traced(HABITS).trace, *flags, "--update")
    assert failed(check(traced(HABITS, habit).trace, *flags, status=1)) == expected
    check(traced(HABITS, habit).trace, *flags, "--update")
    check(traced(HABITS, habit).trace, *flags)


def test_the_peak_of_a_run_with_threads_only_warns_unless_asked(program, traced, tmp_path):
    flags = traced(HABITS, "thread", "spike").trace, "--baseline", baseline_of(tmp_path / "b.json", program(HABITS))
    assert "--peak-tolerance" in check(*flags)["warnings"][0]
    assert list(failed(check(*flags, "--peak-tolerance", "50", status=1))) == ["baseline_peak_live_bytes"]


def test_a_baseline_made_on_a_terminal_passes_on_a_pipe(program, tmp_path):
    command = [TOOL, "check", "--baseline", tmp_path / "memory.json", "--", program(HABITS), "print"]
    master, terminal = pty.openpty()
    subprocess.run([*command[:2], "--update", *command[2:]], stdout=terminal, check=True)
    os.close(terminal)
    os.close(master)
    run(*command)


@pytest.mark.long
def test_a_threaded_program_passes_fifty_times(tmp_path):
    script = """if 1:
        import concurrent.futures, hashlib, json, zlib
        def work(n):
            text = json.dumps([{"id": i, "name": "x" * (i % 700)} for i in range(n)]).encode()
            return hashlib.sha256(zlib.compress(text)).digest()
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(100, 1300, 50)))"""
    command = PYTHON, "-c", script
    baseline = baseline_of(tmp_path / "memory.json", *command)
    for _ in range(50):
        check("--baseline", baseline, "--", *command)


@pytest.mark.long
def test_a_new_leak_of_one_kibibyte_fails_fifty_times(program, optimised_baseline):
    for _ in range(50):
        result = check("--baseline", optimised_baseline, "--", program(OPTIMISED, TAIL_CALLS), "100", "new", status=1)
        # The new block takes the place of another in `sink`, so that one is lost.
        assert failed(result) == {"baseline_lost": ["mendable"], "baseline_leaks": ["new_leak"]}


@pytest.mark.parametrize("flag, lacks", [("-g0", "no debug information"), ("-s", "no symbols")])
def test_a_build_without_symbols_is_compared_and_warned_of_where_it_fails(program, baseline, tmp_path, flag, lacks):
    executable = program(REGISTRY, flag)
    assert check("--baseline", baseline, "--", executable)["warnings"] == []
    result = check("--baseline", baseline, "--", executable, "150", status=1)
    assert "baseline_leaks" in failed(result)
    (warning,) = result["warnings"]
    assert lacks in warning and "sites may not match" in warning
    reverse = baseline_of(tmp_path / "memory.json", executable)
    check("--baseline", reverse, "--", program(REGISTRY))
    (warning,) = check("--baseline", reverse, "--", program(REGISTRY), "150", status=1)["warnings"]
    assert "the baseline comes from a build without debug information" in warning


@pytest.mark.parametrize("version", [1, 2])
def test_the_sample_of_each_version_opens(program, version):
    flags = "--baseline", ROOT / f"tests/samples/baseline-v{version}.json", "--", program(REGISTRY)
    result = check(*flags)
    assert ("baseline_lost" in [each["name"] for each in result["checks"]]) == (version == 2)
    check(*flags, "150", status=1)


def reordered(text):
    data = json.loads(text)
    data["leaks"].reverse()
    return json.dumps({**data, "comment": "unknown keys are ignored"}, indent="\t", sort_keys=True)


@pytest.mark.parametrize("saved", [
    lambda text: text.replace("\n", "\r\n").encode(), lambda text: text.encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r").encode(),
    lambda text: ("\n" + text.replace("\n", "  \n\n")).encode(),
    lambda text: reordered(text).encode(), lambda text: json.dumps(json.loads(text)).encode()])
def test_how_a_baseline_was_saved_makes_no_difference(traced, tmp_path, saved):
    (tmp_path / "saved.json").write_bytes(saved(SAMPLE.read_text()))
    results = [check(traced(REGISTRY, "150").trace, "--baseline", file, status=1)["checks"]
               for file in (SAMPLE, tmp_path / "saved.json")]
    assert results[0] == results[1]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("flags", [[], ["--update"]])
def test_a_baseline_in_another_encoding_gets_the_remedy(traced, tmp_path, encoding, flags):
    file = tmp_path / "wide.json"
    file.write_text(SAMPLE.read_text(), encoding)
    message = fragtrace("check", traced(REGISTRY).trace, "--baseline", file, *flags, status=2).stderr
    assert f"{file}:1: this is not a text file in UTF-8; save the baseline as UTF-8" in message
    assert file.read_text(encoding) == SAMPLE.read_text()


@pytest.mark.parametrize("old, new, cause", [
    ('"bytes": 80000', '"bytes": "80000"', ': entry 2 of "leaks": "bytes" must be a whole number'),
    ('"bytes": 80000', '"bytes": -1', ': entry 2 of "leaks": "bytes" must be a whole number'),
    ('"bytes": 80000, ', "", ': entry 2 of "leaks": "bytes" is missing'),
    ('"bytes": 80000,', '"bytes": 80000', ":{line}: invalid JSON"),
    ('["warm_cache", "main"]', '"warm_cache"', ': entry 3 of "leaks": "stack" must be an array'),
    ('"unreleased_mappings": []', '"unreleased_mappings": 3', ': "unreleased_mappings" must be an array'),
    ('"format": "fragtrace-baseline",', "", ": this is no baseline"),
    ('"failed_allocations": 0,', "", ': "failed_allocations" is missing'),
    ('"format_version": 1', '"format_version": 3',
     ': "format_version" is 3, and this fragtrace reads baselines up to version 2; upgrade fragtrace'),
    ('"format_version": 1', '"format_version": 2', ': "lost" must be an array'),
    ('  "growth"', '<<<<<<< HEAD\n  "growth"', ":{line}: invalid JSON: an unresolved merge conflict")])
def test_a_malformed_baseline_gets_file_place_and_cause(traced, tmp_path, old, new, cause):
    text, file = SAMPLE.read_text(), tmp_path / "bad.json"
    file.write_text(text.replace(old, new), newline="\r\n")
    line = text[:text.index(old)].count("\n") + 1
    message = fragtrace("check", traced(REGISTRY).trace, "--baseline", file, status=2).stderr
    assert f"{file}{cause.format(line=line)}" in message


def test_a_missing_baseline_says_how_to_create_one_before_anything_runs(tmp_path):
    message = fragtrace("check", "--baseline", "new.json", "--", "touch", "ran", status=2, cwd=tmp_path).stderr
    assert "fragtrace check --update --baseline new.json -- touch ran" in message
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("content", ['{"name": "package"}', '{"format": "fragtrace-baseline", "format_version": 9}'])
def test_update_replaces_nothing_but_a_baseline_that_it_understands(traced, tmp_path, content):
    file = tmp_path / "precious.json"
    file.write_text(content)
    fragtrace("check", traced(REGISTRY).trace, "--baseline", file, "--update", status=2)
    assert file.read_text() == content


def test_a_report_cannot_replace_the_baseline(traced, tmp_path):
    file = shutil.copy(SAMPLE, tmp_path / "memory.json")
    fragtrace("check", traced(REGISTRY).trace, "--baseline", file, "--junit", "./memory.json", status=2, cwd=tmp_path)
    assert open(file).read() == SAMPLE.read_text()


def test_hundreds_of_renamed_sites_match_only_with_the_same_blocks(tmp_path):
    def built(prefix, size):
        source = run(PYTHON, PROGRAMS / "faults/many_sites.py", 200, prefix, size).stdout
        run("gcc", "-g", "-xc", "-", "-o", tmp_path / f"{prefix}{size}", input=source)
        return tmp_path / f"{prefix}{size}"

    baseline = baseline_of(tmp_path / "memory.json", built("old", 1000))
    check("--baseline", baseline, "--", built("new", 1000))
    result = check("--baseline", baseline, "--", built("new", 990), status=1)
    (leaks,) = [each for each in result["checks"] if each["name"] == "baseline_leaks"]
    assert len(leaks["sites"]) == 200 * 10 // 50  # the sizes from 990 to 999 are new
