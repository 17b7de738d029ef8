"""`diff`, between two runs and between two moments of one."""
import json
import re
import shutil

import pytest

from gate_support import HABITS, REGISTRY
from support import MIB, fragtrace, record, row, sql


def diff(*arguments):
    return json.loads(fragtrace("diff", "--json", *arguments).stdout)


def changes(sites):
    return {site["function"]: (site["live_bytes"]["change"], site["live_blocks"]["change"]) for site in sites
            if site["live_bytes"]["change"]}


def test_two_builds_differ_only_where_the_program_does(program, traced, tmp_path):
    record(tmp_path / "new.frag", shutil.copy(program(REGISTRY, "-O0", compiler="clang"), tmp_path / "other"), "150")
    result = diff(traced(REGISTRY).trace, tmp_path / "new.frag")
    assert changes(result["sites"]) == {"register_properties": (40000, 400)}
    assert result["sites"][0]["stacks"][0]["callers"] == ["main"]
    assert result["totals"]["live_bytes"] == {"old": 1380000, "new": 1420000, "change": 40000}
    assert [(module["module"], module["live_bytes"]["change"]) for module in result["modules"]] == [("other", 40000)]


def test_two_moments(traced):
    trace = traced(REGISTRY).trace
    result = diff(trace, "--from", "refresh#1", "--to", "refresh#4")
    assert changes(result["sites"]) == {"warm_cache": (600000, 2000), "register_properties": (30000, 300)}
    assert (result["old"]["when"], result["new"]["when"]) == ("refresh#1", "refresh#4")
    text = fragtrace("diff", trace, "--from", "refresh#4", "--to", "refresh#1").stdout
    assert re.search(r"-586 KiB +-2,000 .*warm_cache < main", text)


def test_totals_holes_and_mappings_agree_with_the_views(traced):
    trace = traced("scenarios/survivors.c", "4").trace
    result = diff(trace, "--from", "peak", "--to", "idle")
    for side in "old", "new":
        where = f"WHERE snapshot_id = {result[side]['snapshot_id']}"
        snapshot = row(trace, f"SELECT * FROM snapshots {where}")
        assert all(figure[side] == snapshot[name] for name, figure in result["totals"].items())
        assert sum(figure[side] for figure in result["ledger"].values()) == snapshot["resident_bytes"]
        assert {name: figure[side] for name, figure in result["holes"]["heap"].items()} == row(
            trace, f"""SELECT coalesce(sum(holes), 0) AS count, coalesce(sum(hole_bytes), 0) AS bytes,
                       coalesce(max(largest_hole_bytes), 0) AS largest_bytes FROM heaps {where}""")
    assert "largest_free_bytes" in result["totals"]
    for list_name, figure in ("sites", "live_bytes"), ("mappings", "virtual_bytes"):
        assert sum(each[figure]["change"] for each in result[list_name]) == result["totals"][figure]["change"]


def test_mapped_memory_is_shown_by_site(traced):
    traces = traced(HABITS).trace, traced(HABITS, "map").trace
    (site,) = [site for site in diff(*traces)["mappings"] if site["function"] == "keep_mapping"]
    assert site["memory"] == "anonymous" and site["private_bytes"] == {"old": 0, "new": 2 * MIB, "change": 2 * MIB}
    assert re.search(r"\+2.00 MiB +keep_mapping < main \[anonymous\]", fragtrace("diff", *traces).stdout)


def test_a_run_does_not_differ_from_itself(traced):
    trace = traced(REGISTRY).trace
    result = diff(trace, trace)
    assert result["sites"] == result["mappings"] == []
    assert "Resident memory is unchanged." in fragtrace("diff", trace, trace).stdout


@pytest.mark.parametrize("flags, said", [
    ([], "--from WHEN"), (["--from", "nowhere"], "refresh"), (["--new-process", "9"], "no process 9"),
    (["absent.frag"], "absent.frag")])
def test_errors(traced, flags, said):
    assert said in fragtrace("diff", traced(REGISTRY).trace, *flags, status=2).stderr


def test_the_ledger_accounts_for_heaps_whose_blocks_are_unknown(traced):
    trace = traced("capture/own_malloc.c").trace
    difference = diff(trace, "--from", "0ms")
    assert difference["ledger"].keys() >= {each["category"] for each in sql(trace, "SELECT category FROM ledger")}
    assert sum(each["new"] for each in difference["ledger"].values()) == difference["totals"]["resident_bytes"]["new"]


def test_a_samples_figures_are_marked_as_estimates(traced, program, tmp_path):
    full, sample = traced("scenarios/survivors.c").trace, tmp_path / "sample.frag"
    record(sample, program("scenarios/survivors.c"), flags=["--sample", "64"])
    answer = json.loads(fragtrace("diff", full, sample, "--at", "idle", "--json").stdout)
    assert (answer["old"]["sample_rate"], answer["old"]["live_error_bytes"], answer["new"]["sample_rate"]) == (1, 0, 64)
    assert abs(answer["totals"]["live_bytes"]["change"]) <= answer["new"]["live_error_bytes"] < 8 << 20
    holes = answer["holes"]["heap"]["count"]
    assert holes["old"] > 10000 and holes["new"] is None and holes["change"] is None

    text = fragtrace("diff", full, sample, "--from", "busy", "--to", "idle").stdout
    assert re.findall(r"^~ Estimated: (\w+) is a sample of one page in 64", text, re.M) == ["new"]
    assert all(f"~{name}" in text for name in ("live bytes", "pinned", "Blocks by call site"))
    assert not any(f"~{name}" in text for name in ("resident", "virtual", "Mapped"))
    assert "~" not in fragtrace("diff", full, "--from", "busy", "--to", "idle").stdout.replace(str(full), "")
