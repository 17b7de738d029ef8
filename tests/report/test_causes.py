"""Mechanisms in their less usual forms, near misses, and what a remedy must keep."""
import json

import pytest

from support import MIB, PROGRAMS, advice, fragtrace, printed, record, run, under

EVIDENCE = "report/evidence.c"
SCENARIOS = f"-I{PROGRAMS}/scenarios"


def verdict(trace, *flags):
    return json.loads(fragtrace("report", "--json", trace, *flags).stdout)["verdict"]


def test_many_small_sites_are_named_by_their_caller(traced):
    site = verdict(traced(EVIDENCE, "many_sites").trace)["sites"][0]
    assert (site["function"], site["callees"], site["resident_bytes"]) == ("load_customer", 6, 6 * 5000 * 1000)


def test_padding_can_be_the_problem(traced):
    found = verdict(traced(EVIDENCE, "under_a_library").trace, "--at", "idle")
    assert (found["kind"], found["problem"], found["sites"][0]["function"]) == ("padding", True, "tiny_blocks")
    assert found["bytes"] == pytest.approx(1000000 * (32 - 4), rel=0.01)


def test_the_users_own_frames_come_before_a_librarys(traced):
    def stack(*flags):
        output = fragtrace("report", traced(EVIDENCE, "under_a_library").trace, *flags).stdout
        return [line.split()[0] for line in output.split("Remedy:")[0].splitlines() if line.startswith("    ")]
    assert stack() == ["tiny_blocks", "compare", "...", "under_a_library", "main"]
    assert stack("--frames", "1") == ["tiny_blocks", "..."]
    assert "..." not in stack("--frames", "0") and stack("--frames", "0")[-1] == "_start"


@pytest.mark.long
def test_a_kill_is_no_problem_without_growth(program, tmp_path):
    record(tmp_path / "run.frag", program(EVIDENCE), "killed_at_rest", status=None)
    assert verdict(tmp_path / "run.frag")["kind"] == "live_data"


def test_no_variable_is_advised_against_the_programs_own_mallopt(traced):
    found = verdict(traced(EVIDENCE, "own_threshold").trace, "--at", "idle")
    assert found["cause"] == "arena_tops"
    assert (found["remedies"][0]["call"], found["remedies"][0]["environment"]) == ("mallopt", None)


def test_arenas_that_reserve_a_limited_address_space(traced, program):
    failing = traced(EVIDENCE, "reserved_arenas")
    found = verdict(failing.trace)
    assert failing.printed["failed"]["value"] == 1 and (found["kind"], found["cause"]) == ("limit", "arenas")
    cured = run(program(EVIDENCE), "reserved_arenas", env=found["remedies"][0]["environment"])
    assert printed(cured.stdout)["failed"]["value"] == 0


@pytest.mark.parametrize("source, allocator, variable, before, after", [
    ("idle_decay", "jemalloc", "MALLOC_CONF", "dirty_decay_ms:9000,narenas:2",
     "narenas:2,dirty_decay_ms:0,muzzy_decay_ms:0"),
    ("thread_caches", "glibc", "GLIBC_TUNABLES", "glibc.malloc.tcache_count=9:glibc.malloc.perturb=0",
     "glibc.malloc.perturb=0:glibc.malloc.tcache_count=0"),
    ("padded_tops", "glibc", "GLIBC_TUNABLES", "glibc.malloc.top_pad=0x3000000", "glibc.malloc.top_pad=131072"),
])
def test_a_remedy_keeps_the_other_settings(program, tmp_path, source, allocator, variable, before, after):
    record(tmp_path / "run.frag", program(f"diagnoses/{source}.c", SCENARIOS),
           env={**under(allocator), variable: before})
    assert verdict(tmp_path / "run.frag", "--at", "idle")["remedies"][0]["environment"] == {variable: after}


@pytest.mark.parametrize("source, allocator, cause", [
    ("thread_caches", "tcmalloc", "thread_caches"), ("thread_caches", "jemalloc", "thread_caches"),
    ("idle_decay", "tcmalloc", "decay"), ("session_survivors", "mimalloc", "decay"),
])
def test_the_remedies_fit_the_allocator(program, traced, source, allocator, cause):
    before = traced(f"diagnoses/{source}.c", allocator=allocator, flags=(SCENARIOS,))
    found = verdict(before.trace, "--at", "idle")
    assert found["cause"] == cause and "malloc_trim" not in advice(found)
    for remedy in found["remedies"]:
        if remedy["environment"]:
            after = run(program(f"diagnoses/{source}.c", SCENARIOS), env={**under(allocator), **remedy["environment"]})
            saved = before.printed["idle"]["anonymous"] - printed(after.stdout)["idle"]["anonymous"]
            assert saved > max(found["bytes"] / 2, MIB)
