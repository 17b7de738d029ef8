"""What the report makes of a scan."""
import json

from support import fragtrace, record

AUDITING = "holders/auditing.cpp"


def findings(trace, *flags):
    return json.loads(fragtrace("report", "--json", trace, *flags).stdout)["findings"]


def scanned(folder, *command):
    record(folder / "run.frag", *command, flags=["--holders"])
    return folder / "run.frag"


def test_growth_names_its_holder(program, tmp_path):
    trace = scanned(tmp_path, program(AUDITING))
    (growth,) = findings(trace, "--at", "round")
    assert "2.86 MiB from make_payload is held by `audit_log`, through a vector from `main`." in growth["summary"]
    text = fragtrace("report", trace, "--at", "round").stdout
    assert "lost" not in text.lower().replace(str(trace), "") and "--holders" not in text


def test_lost_blocks_come_first(program, tmp_path):
    lost, growth = findings(scanned(tmp_path, program(AUDITING), 50), "--at", "round")
    assert (lost["cause"], lost["problem"], growth["kind"]) == ("lost", True, "growth")
    assert [site["function"] for site in lost["sites"]] == ["drop_reply"] and "300 blocks" in lost["summary"]


def test_a_program_that_loses_a_block_is_not_called_healthy(program, tmp_path):
    assert [each["kind"] for each in findings(scanned(tmp_path, program("gate/suite.c")))] == ["lost"]


def test_without_a_scan_the_option_is_offered(traced):
    assert "--holders -- " in fragtrace("report", traced(AUDITING).trace, "--at", "round").stdout
