"""The verdict names the user's function, and tells what that does from what only looks like it."""
import json
import signal

import pytest

from support import fragtrace, record


@pytest.fixture
def report_on(program, tmp_path):
    def report(mode, *flags):
        executable = program("report/whose_site.c", "-lz", *flags)
        record(tmp_path / "run.frag", executable, mode, status=-signal.SIGTERM)
        return json.loads(fragtrace("report", "--json", tmp_path / "run.frag").stdout)
    return report


@pytest.mark.parametrize("mode, function, through", [("wrapper", "keep_picture", "get_bytes"),
                                                     ("library", "open_compressor", "deflateInit_")])
def test_a_function_that_allocates_for_its_caller_gives_way(mode, function, through, report_on):
    site = report_on(mode)["verdict"]["sites"][0]
    assert (site["function"], site["through"]) == (function, through)


def test_a_binary_without_a_build_id_is_not_told_that_none_matched(report_on):
    notes = " ".join(note["text"] for note in report_on("wrapper", "-Wl,--build-id=none")["notes"])
    assert "recorded build id" not in notes


def test_live_data_says_how_to_tell_a_leak_where_growth_is_too_slight_to_be_told(report_on):
    verdict = report_on("loaded")["verdict"]
    assert not verdict["problem"] and "twice the work" in verdict["remedies"][0]["text"]


@pytest.mark.long
def test_a_buffer_that_doubles_is_growth(report_on):
    verdict = report_on("doubling")["verdict"]
    assert (verdict["kind"], verdict["sites"][0]["function"]) == ("growth", "append_output")


@pytest.mark.long
def test_values_that_are_replaced_at_random_are_no_backlog(report_on):
    report = report_on("replaced")
    assert not report["verdict"]["problem"] and "backlog" not in [each["kind"] for each in report["findings"]]
