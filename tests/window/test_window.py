"""A trace under --window, against the unbounded trace of the same run."""
import functools
import json
from types import SimpleNamespace

import pytest

from following import Follower, serving, size_of, work
from support import fragtrace, row, sql, under, value

WINDOW = 96 << 10
ROUNDS = 100


@pytest.fixture(scope="module")
def both(program, tmp_path_factory):
    """both(ARGUMENTS...) gives one run's `windowed` trace, and the databases `kept` and `whole` of both."""
    @functools.cache
    def run(*arguments, allocator="glibc", flags=()):
        folder = tmp_path_factory.mktemp("window")
        follower = Follower(folder / "run.frag")
        with serving(follower.trace, program("window/service.c"), *arguments, env=under(allocator),
                     flags=["--window", WINDOW, *flags]) as service:
            work(service, ROUNDS, follower.look)
        fragtrace("load", "--full", follower.write_unbounded(folder / "whole.frag"), "-o", folder / "whole.db")
        fragtrace("load", "--full", follower.trace, "-o", folder / "kept.db")
        return SimpleNamespace(windowed=follower.trace, kept=folder / "kept.db", whole=folder / "whole.db",
                               follower=follower)
    return run


def rows(file, query, without=()):
    return sorted(json.dumps({key: cell for key, cell in each.items() if key not in without})
                  for each in sql(file, query))


def assert_same(run, query, without=()):
    whole = rows(run.whole, query, without)
    assert whole, query
    assert rows(run.kept, query, without) == whole, query


def findings(file, *flags):
    return json.loads(fragtrace("report", "--json", file, *flags).stdout)["findings"]


def verdict(file):
    return [(each["kind"], each["cause"], each["problem"], [site["function"] for site in each["sites"]])
            for each in findings(file, "--at", "end")]


RUNS = [pytest.param(dict(), id="glibc"), pytest.param(dict(allocator="jemalloc"), id="jemalloc"),
        pytest.param(dict(flags=("--sample", 2)), id="sampled")]


def test_the_file_stays_within_twice_the_window_and_a_checkpoint(both):
    follower = both(10, 40).follower
    assert size_of(follower.chunks) > 10 * WINDOW
    assert WINDOW < follower.most_event_bytes <= 2 * WINDOW
    assert len(follower.checkpoint_bytes) >= 10
    assert follower.trace.stat().st_mode & 0o777 == 0o600
    assert not list(follower.trace.parent.glob(".*"))


@pytest.mark.parametrize("options", RUNS)
def test_totals_and_the_verdict_are_those_of_the_unbounded_trace(both, options):
    run = both(10, 40, **options)
    for view in ("leaks", "sites", "processes", "timeline", "failures", "mapping_calls", "growth", "pool_leaks",
                 "pool_misuse", "frames"):
        assert_same(run, f"SELECT * FROM {view}")
    assert findings(run.kept) == findings(run.whole)
    assert ("leak", True, ["leak"]) in [each[1:] for each in verdict(run.kept)]
    assert row(run.kept, "SELECT intact, end_reason, window_start_ns > duration_ns / 2 AS late FROM recording") == \
        {"intact": 1, "end_reason": "exit", "late": 1}
    assert value(run.whole, "SELECT window_start_ns FROM recording") is None


@pytest.mark.parametrize("options", RUNS)
def test_marks_peaks_and_ends_are_whole(both, options):
    run = both(10, 40, **options)
    sampled = value(run.whole, "SELECT max(sample_rate) > 1 FROM processes")
    for view in ["ledger", "site_usage", "pinned", "regions", "heaps", "holes", "pools", "blocks", "snapshots",
                 *([] if sampled else ["waste"])]:
        assert_same(run, f"SELECT * FROM {view} WHERE snapshot_id IN "
                    "(SELECT snapshot_id FROM snapshots WHERE kind IN ('mark', 'failure', 'peak', 'end'))",
                    without=["block_id"])


@pytest.mark.parametrize("view", ["segments", "threads", "allocations", "tree_timeline"])
def test_what_is_thinned_is_absent_and_never_wrong(both, view):
    run = both(10, 40)
    kept, whole = (rows(file, f"SELECT * FROM {view} WHERE {'address % 7 = 0' if view == 'allocations' else 1}",
                        ["block_id"]) for file in (run.kept, run.whole))
    assert kept and set(kept) <= set(whole)


@pytest.mark.long
def test_a_long_series_is_thinned_and_still_grows_at_its_rate(both):
    run = both(1)
    assert value(run.kept, "SELECT count(*) FROM snapshots WHERE label = 'round'") < 33 + 2 * WINDOW / 8000
    query = "SELECT bytes_per_mark, verdict, marks, first_bytes, last_bytes FROM growth " \
        "WHERE function = 'leak' AND label = 'round'"
    assert sql(run.kept, query) == sql(run.whole, query) == [{
        "bytes_per_mark": 100 << 10, "verdict": "growing", "marks": ROUNDS, "first_bytes": 100 << 10,
        "last_bytes": ROUNDS * 100 << 10}]
    assert verdict(run.kept) == verdict(run.whole)


@pytest.mark.long
def test_marks_keep_their_numbers(both):
    run = both(1)
    for when in ("round#1", "round#33", f"round#{ROUNDS - 1}"):
        kept, whole = (json.loads(fragtrace("report", "--json", file, "--at", when).stdout)["snapshot"]
                       for file in (run.kept, run.whole))
        assert kept["snapshot_id"] == whole["snapshot_id"]
    assert "window has dropped 'round#2'" in fragtrace("report", run.kept, "--at", "round#2", status=2).stderr


def test_growth_is_seen_without_marks(both):
    run = both(0)
    assert verdict(run.kept) == verdict(run.whole)


@pytest.mark.long
def test_ended_processes_are_dropped_and_counted(both):
    run = both(0, 2)
    kept, whole = (rows(file, "SELECT * FROM processes") for file in (run.kept, run.whole))
    assert set(kept) < set(whole)
    assert value(run.kept, "SELECT dropped_processes FROM recording") == len(whole) - len(kept) > 30
    assert set(rows(run.kept, "SELECT * FROM leaks")) < set(rows(run.whole, "SELECT * FROM leaks"))
    assert f"dropped {len(whole) - len(kept)} process images" in " ".join(fragtrace("report", run.kept).stdout.split())
    assert "window has dropped" in fragtrace("check", run.kept, "--max-leaked", "1G", status=3).stdout


def test_scans_outlive_the_window(both):
    assert_same(both(50, flags=("--holders",)), "SELECT * FROM reachability")


def test_the_report_says_what_is_gone_and_whatif_refuses(both):
    run = both(10, 40)
    assert "window" in [each["kind"] for each in json.loads(fragtrace("report", "--json", run.kept).stdout)["notes"]]
    assert "without --window" in fragtrace("whatif", run.windowed, status=2).stderr
