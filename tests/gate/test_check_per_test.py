"""`check --per-test` and the pytest plugin."""
import shutil
from xml.etree import ElementTree

import pytest

from gate_support import check
from support import PROGRAMS, PYTHON, fragtrace

SUITE = PROGRAMS / "gate/suite.py"
PYTEST = "--", PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider"
ALONE = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def line_of(what):
    return next(number for number, line in enumerate(SUITE.open(), 1) if line.endswith(f"# line of {what}\n"))


def failures(result):
    return {each["test"].split("::")[1]: each for each in result["checks"] if not each["passed"]}


def test_leaking_tests_fail_with_their_lines_and_the_others_pass(tmp_path):
    shutil.copy(SUITE, tmp_path / "test_suite.py")
    result = check("--per-test", "--junit", "out.xml", *PYTEST, "--doctest-modules", cwd=tmp_path, env=ALONE, status=1)
    found = failures(result)
    assert {name: each["sites"][0]["stack"][0]["line"] for name, each in found.items()} == {
        "test_leaks_objects": line_of("objects"), "test_leaks_into_one_buffer": line_of("buffer"),
        "test_leaks_natively": line_of("malloc")}
    assert found["test_leaks_natively"]["value"] == pytest.approx(10000, abs=200)
    assert result["checks"][-1]["message"].startswith("6 tests keep no more")
    assert [each for each in result["warnings"] if each.endswith("judged: test_suite.py::test_passes_once")]
    assert (tmp_path / "events").read_text() == "up down"
    assert "per_test: test_suite.py::test_leaks_objects" in [
        case.get("name") for case in ElementTree.parse(tmp_path / "out.xml").iter("testcase")]


@pytest.mark.long
def test_suppressions_and_workers(tmp_path):
    shutil.copy(SUITE, tmp_path / "test_suite.py")
    (tmp_path / "known.supp").write_text("leak:^remember$\n")
    result = check("--per-test", "--suppressions", "known.supp", *PYTEST, "-p", "xdist.plugin", "-n2", "-k",
                   "objects or natively", cwd=tmp_path, env=ALONE, status=1)
    assert [*failures(result)] == ["test_leaks_natively"] and result["suppressions"][0]["used"]


@pytest.mark.long
def test_pytests_own_failures_are_still_reported(tmp_path):
    (tmp_path / "test_it.py").write_text("import pytest\n@pytest.fixture(scope='module')\ndef bad():\n    yield\n"
                                         "    1 / 0\ndef test_fails(): assert 0\ndef test_last(bad): pass\n")
    assert "1 failed, 1 passed, 1 error" in fragtrace("check", "--per-test", *PYTEST, cwd=tmp_path, env=ALONE,
                                                      status=1).stdout


def test_without_pytest_the_gate_cannot_tell():
    assert "needs pytest" in check("--per-test", "--", "true", status=3)["cannot_tell"][0]
    assert "baseline" in fragtrace("check", "--per-test", "--baseline", "a.json", "--", "true", status=2).stderr
