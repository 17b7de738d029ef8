"""The `threads` view, and memory held by locks and descriptors."""
import json
import os

import pytest

from support import MIB, fragtrace, sql, value


@pytest.mark.parametrize("flags", [(), ("-m32",)])
def test_every_kind_of_thread_is_listed(traced, flags):
    run = traced("threads/lives.c", flags=flags)
    rows = sql(run.trace, "SELECT * FROM threads JOIN (SELECT stack_id, function FROM stacks) USING (stack_id)")
    assert {row["function"]: (row["name"], row["ended_ns"] is not None, row["joined"], row["detached"])
            for row in rows} == {
        "forgotten": ("lives", True, 0, 0),
        "allocating": ("by prctl", True, 1, 0),
        "detached_at_birth": ("lives", True, 0, 1),
        "detached_later": ("lives", True, 0, 1),
        "cancelled": ("lives", True, 1, 0),
        "running": ("by its creator", False, 0, 0),
        "in_c11": ("lives", True, 1, 0),
    }
    assert [row["thread_id"] for row in rows] == [run.printed[row["function"]]["value"] for row in rows]
    assert value(run.trace, "SELECT count(*) FROM threads") == len(rows) + 1
    assert value(run.trace, "SELECT DISTINCT thread_id FROM blocks WHERE size_bytes = 12345") == \
        run.printed["allocating"]["value"]


def findings(traced, way):
    if "lock" in way and os.geteuid() != 0:
        pytest.skip("locking this much needs root")
    return json.loads(fragtrace("report", "--json", traced("threads/holdings.c", way).trace, "--at", "idle").stdout)[
        "findings"]


@pytest.mark.parametrize("way", ["mapped_memfd", "memfd_pool", "full_lock", "joined_together"])
def test_sound_use_is_no_problem(traced, way):
    assert [finding["summary"] for finding in findings(traced, way) if finding["problem"]] == []


@pytest.mark.parametrize("way, cause", [("locked_free_heap", "locked"), ("detached_segments", "descriptors"),
                                        ("deleted_log", "descriptors")])
def test_held_memory_is_the_one_problem(traced, way, cause):
    (problem,) = [finding for finding in findings(traced, way) if finding["problem"]]
    assert (problem["cause"], problem["sites"][0]["function"]) == (cause, way)
    assert problem["bytes"] == pytest.approx(48 * MIB, rel=0.02)


def test_a_thread_that_is_still_ending_is_not_called_unjoined(traced):
    trace = traced("threads/holdings.c", "joined_after_going_deep").trace
    (finding,) = json.loads(fragtrace("report", "--json", trace).stdout)["findings"]
    assert (finding["kind"], finding["problem"]) == ("stack", False)


@pytest.mark.parametrize("options", [[], ["--at", "peak"]], ids=["default", "peak"])
def test_unjoined_threads_are_charged_only_with_what_stays(traced, options):
    run = traced("threads/holdings.c", "unjoined_and_overlapping")
    found = json.loads(fragtrace("report", "--json", run.trace, *options).stdout)["findings"]
    (unjoined,) = [finding for finding in found if finding["cause"] == "unjoined_threads"]
    assert unjoined["bytes"] <= run.printed["idle"]["anonymous"]
    if not options:
        assert unjoined["bytes"] == pytest.approx(run.printed["idle"]["anonymous"], rel=0.05)
