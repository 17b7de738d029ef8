"""Where resident bytes are and why allocations fail, against the kernel and the allocators themselves."""
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from support import ALLOCATORS, BUILD, MIB, fragtrace, resident_bytes_during, row, sql, under, value

AT = "snapshot_id = (SELECT max(snapshot_id) FROM snapshots WHERE label = '{}')".format


def ledger(trace, label):
    return {r["category"]: r["bytes"] for r in sql(trace, f"SELECT * FROM ledger WHERE {AT(label)}")}


def pinners(trace, label):
    return {r["function"]: r["bytes"] for r in sql(trace, f"""SELECT function, sum(pinned_bytes) AS bytes FROM pinned
                                                              WHERE {AT(label)} GROUP BY 1 ORDER BY 2 DESC""")}


def trimmed_bytes(result):
    return result.printed["idle"]["resident"] - result.printed["trimmed"]["resident"]


@pytest.mark.parametrize("command, culprit", [
    (("scenarios/survivors.c",), "login_token"), (("scenarios/survivors.c", "64"), "login_token"),
    (("model/mixed_sizes.c", "1", "3000", "10"), "open_session"),
    (("model/mixed_sizes.c", "3", "40000", "2"), "open_session"),
    (("model/mixed_sizes.c", "6", "1500", "100"), "open_session")])
def test_the_ledger_explains_resident_bytes_and_predicts_malloc_trim(traced, command, culprit):
    result = traced(*command)
    found, resident = ledger(result.trace, "idle"), result.printed["idle"]["resident"]
    idle = row(result.trace, f"SELECT * FROM snapshots WHERE {AT('idle')}")
    assert sum(found.values()) + idle["tracer_resident_bytes"] == pytest.approx(resident, rel=0.01)
    assert found["other"] < 0.02 * resident and found["unknown"] == 0
    assert found["releasable"] == pytest.approx(trimmed_bytes(result), abs=5 * MIB)
    assert idle["arena_top_bytes"] < 2 * MIB
    sites = pinners(result.trace, "idle")
    assert next(iter(sites)) == culprit and sum(sites.values()) == found["pinned"]
    assert sites.get("cache_entry", 0) < 16 * 1024


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_categories_add_up_to_the_kernels_count_of_pages(tmp_path, allocator):
    trace = tmp_path / "run.frag"
    script = "$h{$_} = 'x' x 300 for 1..30000; delete $h{$_ * 2} for 1..15000; $| = 1; print qq($$\\n); <STDIN>"
    with subprocess.Popen([BUILD / "bin/fragtrace", "record", "-o", trace, "--", "perl", "-e", script],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | under(allocator)) as child:
        pid = int(child.stdout.readline())
        while not Path(f"/proc/{pid}/stat").read_text().startswith(f"{pid} (perl) S"):
            time.sleep(0.01)
        rss = resident_bytes_during(pid, lambda: fragtrace("mark", pid, "idle"))
    found = ledger(trace, "idle")
    assert found["unknown"] == 0 and found["live"] > 4 * MIB
    assert sum(found.values()) + value(trace, f"SELECT tracer_resident_bytes FROM snapshots WHERE {AT('idle')}") == rss


def test_shared_memory_is_no_file_while_the_map_is_changing(traced):
    result = traced("model/busy_shared.c")
    assert ledger(result.trace, "busy")["shared"] == pytest.approx(result.printed["shared"]["value"], abs=4 * MIB)


def test_the_free_top_of_a_thread_arena_is_told_apart(traced):
    result = traced("scenarios/arena_top.c")
    top = value(result.trace, f"SELECT arena_top_bytes FROM snapshots WHERE {AT('idle')}")
    assert top == pytest.approx(4 * 200 * 100_000, rel=0.02)
    assert ledger(result.trace, "idle")["releasable"] - top == pytest.approx(trimmed_bytes(result), abs=MIB)


def test_shared_copied_lazy_and_huge_pages_equal_the_kernels(traced):
    result = traced("model/hidden_pages.c")
    found = {r["label"]: r for r in sql(result.trace, "SELECT * FROM snapshots")}
    rollup = {label: line.get("value") for label, line in result.printed.items()}
    assert found["copied"]["copied_bytes"] == pytest.approx(rollup["copied Private_Dirty:"], rel=0.05)
    assert found["grown"]["copied_bytes"] == pytest.approx(found["copied"]["copied_bytes"], rel=0.05)
    assert found["grown"]["pss_bytes"] == pytest.approx(rollup["grown Pss:"], rel=0.05)
    assert found["parent"]["copied_bytes"] is None
    assert found["parent"]["lazy_free_bytes"] == pytest.approx(rollup["parent LazyFree:"], abs=MIB)
    assert found["parent"]["huge_page_bytes"] == pytest.approx(rollup["parent AnonHugePages:"], abs=2 * MIB)
    assert ledger(result.trace, "parent")["mapped"] == pytest.approx(24 * MIB, abs=MIB)


@pytest.mark.parametrize("flags", [(), ("-m32",)])
def test_a_failure_with_most_of_the_space_free_names_what_splits_it(traced, flags):
    result = traced("scenarios/no_room.c", flags=flags)
    failure = row(result.trace, """SELECT * FROM failures
                                   WHERE stack_id IN (SELECT stack_id FROM frames WHERE function = 'grow_heap')""")
    assert (failure["cause"], failure["count"]) == ("fragmentation", 1)
    assert failure["size_bytes"] == result.printed["refused"]["value"]
    assert failure["largest_free_bytes"] == result.printed["largest"]["value"]
    assert failure["free_bytes"] > 0.99 * result.printed["released"]["value"]
    assert value(result.trace, f"""SELECT function FROM splitters WHERE snapshot_id = {failure['snapshot_id']}
                                   GROUP BY 1 ORDER BY count(DISTINCT island_address) DESC LIMIT 1""") == "load_plugin"


def setting(name):
    return int(Path("/proc/sys/vm", name).read_text())


@pytest.mark.parametrize("kind, cause, limit", [
    ("invalid", "invalid", None), ("overflow", "invalid", None), ("address_space", "address_space", None),
    ("address_limit", "rlimit", "RLIMIT_AS"), ("data_limit", "rlimit", "RLIMIT_DATA"),
    ("commit", "commit", "RAM and swap"),
    pytest.param("map_count", "map_count", "vm.max_map_count", marks=pytest.mark.long)])
def test_each_cause_of_failure(traced, kind, cause, limit):
    if kind == "commit" and setting("overcommit_memory") != 0:
        pytest.skip("vm.overcommit_memory is not 0")
    if kind == "map_count" and setting("max_map_count") > 1 << 20:
        pytest.skip("vm.max_map_count is too high to reach quickly")
    assert row(traced("model/refused.c", kind).trace, """SELECT cause, limit_name, count, kind
               FROM failures JOIN snapshots USING (snapshot_id) WHERE function LIKE '%_refused'""") == {
        "cause": cause, "limit_name": limit, "count": 3, "kind": "failure"}


@pytest.mark.long
def test_pages_held_by_redis_equal_its_allocators_own_figure(redis_run):
    trace, active = redis_run.trace, redis_run.active_bytes
    found = ledger(trace, "idle")
    assert found["live"] + found["padding"] + found["pinned"] == pytest.approx(active, rel=0.05)
    assert not [name for name in pinners(trace, "idle") if re.match("z(try)?[mc]alloc", name or "")]
