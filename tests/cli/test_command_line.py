"""Help, version, suggestions, and the choice of process and moment."""
import json
import re

import pytest

from support import TOOL, fragtrace, record, run, sql

PATTERNS = "report/patterns.c"


def declared():
    return json.loads(fragtrace("help", "--json").stdout)


def chosen(trace, *flags):
    return json.loads(fragtrace("report", "--json", trace, *flags).stdout)


def test_version():
    assert re.fullmatch(r"fragtrace \d+\.\d+\.\d+\n", fragtrace("--version").stdout)


def test_the_overview_lists_every_command():
    overview = fragtrace("--help").stdout
    assert {"load", "sql", "report"} <= {command["name"] for command in declared()}
    for command in declared():
        assert re.search(rf"^  {command['name']} +{re.escape(command['summary'])}$", overview, re.M)
    assert fragtrace(status=2).stderr == overview


def test_every_command_has_help_with_its_options_and_examples():
    for command in declared():
        text = fragtrace(command["name"], "--help").stdout
        assert text == fragtrace("help", command["name"]).stdout
        assert command["examples"]
        names = [option["name"] for option in command["options"]]
        assert len(names) == len(set(names))
        assert all(f"--{name}" in text for name in names)
        assert all(example["line"] in text for example in command["examples"])


@pytest.mark.parametrize("words, expected", [
    (["repotr"], "did you mean 'report'"),
    (["Load"], "did you mean 'load'"),
    (["run.frag"], "did you mean 'report run.frag'"),
    (["help", "sqll"], "did you mean 'sql'"),
    (["report", "x", "--jsno"], "did you mean '--json'"),
    (["report", "x", "-json"], "did you mean '--json'"),
    (["report", "x", "--debug_dir=/"], "did you mean '--debug-dir'"),
    (["load", "x", "-output", "y"], "did you mean '--output'"),
    (["report", "x", "--at"], "--at needs a value"),
    (["report", "x", "--at", "--json"], "--at needs a value"),
    (["report", "x", "--json=yes"], "--json takes no value"),
    (["report", "x", "--pid", "abc"], "'abc' is not a whole number"),
    (["report", "x", "--at", "end", "--at", "peak"], "given twice"),
    (["report", "x", "--sysroot", "/no/such/folder"], "is not a folder"),
    (["report"], "an argument is missing"),
    (["report", "x", "y"], "unexpected argument 'y'"),
    (["sql", "--json", "--csv", "x", "SELECT 1"], "cannot be used together"),
])
def test_wrong_usage_names_the_cause(words, expected):
    result = fragtrace(*words, status=2)
    assert expected in result.stderr and "--help" in result.stderr and result.stdout == ""


def test_a_far_off_word_gets_no_suggestion():
    assert "did you mean" not in fragtrace("zzzzzz", status=2).stderr


def test_record_stops_reading_options_at_the_command(tmp_path):
    assert fragtrace("record", "-o", tmp_path / "a.frag", "printf", "%s", "--help").stdout == "--help"
    assert "did you mean '--output'" in fragtrace("record", "--ouput", "x", "true", status=125).stderr
    assert "name a command" in fragtrace("record", status=125).stderr


def test_a_full_standard_output_is_an_error():
    assert "cannot write" in run("sh", "-c", '"$0" help >/dev/full', TOOL, status=2).stderr


def test_when(traced):
    trace = traced(PATTERNS, "labels", "a", "a", "a", "end", "b#1", "2s").trace
    marks = [row["snapshot_id"] for row in sql(trace, "SELECT snapshot_id FROM snapshots WHERE kind = 'mark'")]
    for when, mark, simplest in [("a", 2, "a"), ("a#1", 0, "a#1"), ("a#3", 2, "a"), ("label:end", 3, "label:end"),
                                 ("b#1", 4, "b#1"), ("label:2s", 5, "label:2s"), ("label:a#2", 1, "a#2")]:
        report = chosen(trace, "--at", when)
        assert (report["snapshot"]["snapshot_id"], report["when"]) == (marks[mark], simplest)
    snapshots = sql(trace, "SELECT * FROM snapshots")
    assert chosen(trace, "--at=end")["snapshot"] == snapshots[-1]
    assert chosen(trace, "--at", "1h")["snapshot"] == snapshots[-1]
    assert chosen(trace, "--at", "0s")["snapshot"]["time_ns"] == snapshots[0]["time_ns"]
    assert chosen(trace, "--at", "peak")["snapshot"]["resident_bytes"] == max(s["resident_bytes"] for s in snapshots)
    assert "from 1 to 3" in fragtrace("report", trace, "--at", "a#4", status=2).stderr
    assert "a mark: a, end, b#1, 2s" in fragtrace("report", trace, "--at", "nope", status=2).stderr


def test_which_process(program, tmp_path):
    trace = tmp_path / "run.frag"
    record(trace, "sh", "-c", '"$0" live; exec "$0" steady', program(PATTERNS))
    images = sql(trace, "SELECT * FROM processes")
    report = chosen(trace)
    assert report["process"]["command"].endswith(" live")
    assert len(report["other_processes"]) == len(images) - 1
    assert "Other processes" in fragtrace("report", trace).stdout
    assert chosen(trace, "--pid", images[0]["pid"])["process"]["command"].endswith("patterns steady")
    assert chosen(trace, "--process", images[0]["process_id"])["process"].items() >= images[0].items()
    assert f"(pid {images[0]['pid']})" in fragtrace("report", trace, "--process", 99, status=2).stderr
    assert chosen(trace, "--at", "round")["process"]["command"].endswith("patterns steady")
