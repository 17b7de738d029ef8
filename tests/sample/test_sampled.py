"""record --sample, against full traces of the same programs."""
import functools
import json
import re
import subprocess

import pytest

from support import (ALLOCATORS, MIB, PROGRAMS, ROOT, SHIM, TOOL, advice, fragtrace, need, next_commands, record, row,
                     run, sql, under, value, wait_until)

SURVIVORS, SHAPES, DRIP = "scenarios/survivors.c", "sample/shapes.c", "sample/drip.c"
MAKERS = "small", "straddling", "large", "aligned", "grown", "shrunk"


@pytest.fixture(scope="module")
def sampled(program, tmp_path_factory):
    @functools.cache
    def trace(name, *arguments, rate=64, allocator="glibc", flags=(), turn=0):
        path = tmp_path_factory.mktemp("sample") / "run.frag"
        record(path, program(name, *flags), *arguments, flags=["--sample", rate], env=under(allocator))
        return path
    return trace


def report(trace, *options):
    return json.loads(fragtrace("report", "--json", trace, *options).stdout)


def at(label):
    return f"snapshot_id = (SELECT max(snapshot_id) FROM snapshots WHERE label = '{label}')"


def usage(trace, label):
    return {site["function"]: site for site in sql(trace, f"""
        SELECT function, sum(live_bytes) AS bytes, sum(live_blocks) AS blocks, sum(error_bytes) AS error
        FROM site_usage WHERE {at(label)} GROUP BY 1""")}


def top_site(answer):
    return answer["verdict"]["sites"][0]["function"]


@pytest.mark.parametrize("allocator,flags", [*((name, ()) for name in ALLOCATORS), ("glibc", ("-m32",))])
def test_blocks_of_every_shape_are_estimated_in_parent_and_child(traced, sampled, allocator, flags):
    full = traced(SHAPES, allocator=allocator, flags=flags).trace
    # The stated error may miss one time in ten, so the middle one of three salts is judged.
    traces = [sampled(SHAPES, rate=8, allocator=allocator, flags=flags, turn=turn) for turn in range(3)]
    for label in "full", "child":
        truth, estimates = usage(full, label), [usage(trace, label) for trace in traces]
        for maker in MAKERS:
            estimate = sorted((each[maker] for each in estimates), key=lambda site: site["bytes"])[1]
            assert abs(estimate["bytes"] - truth[maker]["bytes"]) <= 2 * estimate["error"] < 6 * MIB
            assert estimate["blocks"] == pytest.approx(truth[maker]["blocks"], rel=0.25)
        assert all(each["large"]["bytes"] == truth["large"]["bytes"] for each in estimates)
    for trace in traces:
        assert value(trace, "SELECT sum(unmatched_frees) FROM processes") == 0
        assert not sql(trace, f"SELECT * FROM leaks WHERE function IN {MAKERS}")


def test_weights_add_up_and_the_ledger_is_whole(sampled):
    trace = sampled(SHAPES, rate=8)
    snapshot = row(trace, f"SELECT * FROM snapshots WHERE {at('full')}")
    blocks = row(trace, f"""SELECT count(*) AS rows, sum(weight) AS blocks, sum(weight * size_bytes) AS bytes
                            FROM blocks WHERE {at('full')}""")
    assert (blocks["blocks"], blocks["bytes"]) == (snapshot["live_blocks"], snapshot["live_bytes"])
    assert blocks["rows"] < blocks["blocks"] / 6
    assert value(trace, f"SELECT sum(bytes) FROM ledger WHERE {at('full')}") == snapshot["resident_bytes"]


def test_allocations_at_one_address_are_counted_by_the_draw(sampled):
    site = row(sampled(SHAPES, rate=8), """
        SELECT sum(allocations) AS allocations, sum(allocated_bytes) AS allocated_bytes, max(temporary) AS temporary
        FROM sites WHERE function = 'temporary'""")  # an unrolled loop has several stacks
    assert site["allocations"] == pytest.approx(500000, rel=0.2)
    assert site["allocated_bytes"] == 40 * site["allocations"] and site["temporary"] is None


def test_what_a_sample_cannot_show_is_absent(sampled):
    trace = sampled(SURVIVORS, "4")
    assert row(trace, "SELECT coverage, sample_rate FROM processes") == {"coverage": "sampled", "sample_rate": 64}
    for rows in ("waste", "pages", "page_pins", "holes WHERE scope = 'heap'", "hole_sizes WHERE scope = 'heap'",
                 "heaps WHERE holes NOT NULL", "snapshots WHERE largest_heap_hole_bytes NOT NULL",
                 "segments WHERE refilled_bytes NOT NULL"):
        assert value(trace, f"SELECT count(*) FROM {rows}") == 0


@pytest.mark.parametrize("spacing", ["4", "64"])
def test_the_verdict_is_that_of_a_full_trace(traced, sampled, spacing):
    truth = report(traced(SURVIVORS, spacing).trace, "--at", "idle")
    answer = report(sampled(SURVIVORS, spacing), "--at", "idle")
    assert (answer["verdict"]["kind"], top_site(answer)) == (truth["verdict"]["kind"], top_site(truth))
    assert answer["verdict"]["cause"] == truth["verdict"]["cause"]
    for category in "live", "pinned", "releasable":
        assert abs(answer["ledger"][category] - truth["ledger"][category]) <= answer["ledger_errors"][category]
    assert truth["ledger_errors"] == {} and "error_bytes" not in truth["verdict"]


def test_the_report_says_what_is_estimated(sampled):
    text = " ".join(fragtrace("report", sampled(SURVIVORS, "4")).stdout.split())
    assert re.search(r"from a sample, to within [\d.]+ MiB", text) and re.search(r"pinned .* \+-[\d.]+ MiB", text)
    assert "one page in 64" in text and "whatif" not in text


def test_a_sample_that_is_too_thin_gives_no_verdict(sampled):
    answer = report(sampled(SURVIVORS, "4", rate=65536), "--at", "idle")
    assert answer["verdict"]["kind"] == "unknown" and "--sample" in advice(answer["verdict"])


@pytest.mark.parametrize("name,kind", [("arena_turns", "releasable"),
                                       pytest.param("shrunk_blocks", "padding", marks=pytest.mark.long)])
def test_a_cause_that_needs_a_full_trace_is_not_guessed(sampled, name, kind):
    answer = report(sampled(f"diagnoses/{name}.c", flags=(f"-I{PROGRAMS / 'scenarios'}",)))
    assert (answer["verdict"]["kind"], answer["verdict"]["cause"]) == (kind, None)
    assert [step for step in next_commands(answer) if step.startswith("fragtrace record") and "--sample" not in step]


def test_a_leak_is_named_and_a_busy_cache_is_not(sampled):
    verdict = report(sampled(DRIP, "5"))["verdict"]
    assert (verdict["cause"], verdict["sites"][0]["function"]) == ("leak", "audit_record")
    assert sql(sampled(DRIP, "0"), "SELECT * FROM growing_stacks") == []


def test_what_needs_every_block_refuses(sampled, tmp_path):
    trace, baseline = sampled(DRIP, "0"), tmp_path / "baseline.json"
    assert "without --sample" in fragtrace("whatif", trace, status=2).stderr
    for options in ["--baseline", baseline, "--update"], ["--max-leaked", "1G"], ["--no-growth"]:
        assert "without --sample" in " ".join(fragtrace("check", trace, *options, status=3).stdout.split())
    assert not baseline.exists()
    fragtrace("check", trace, "--max-resident", "1G")
    fragtrace("check", trace, "--max-resident", "1M", status=1)
    refusal = record(tmp_path / "run.frag", "true", flags=["--sample", "64", "--holders"], status=125)
    assert "needs every block" in refusal.stderr


@pytest.mark.parametrize("rate", ["0", "65537", "often"])
def test_a_bad_rate_is_refused(tmp_path, rate):
    assert "from 1 to 65536" in record(tmp_path / "run.frag", "true", env={"FRAGTRACE_SAMPLE": rate}, status=125).stderr


@pytest.mark.parametrize("rate,coverage", [("1", "full"), ("16", "sampled")])
def test_a_bare_preload_takes_the_variable(tmp_path, rate, coverage):
    trace = tmp_path / "run.frag"
    run("sh", "-c", "ls; true", env={"LD_PRELOAD": str(SHIM), "FRAGTRACE_OUTPUT": str(trace), "FRAGTRACE_SAMPLE": rate})
    assert sql(trace, "SELECT DISTINCT coverage, sample_rate FROM processes") == [
        {"coverage": coverage, "sample_rate": int(rate)}]


def test_top_estimates_live_bytes(tmp_path):
    script = '$| = 1; our @held = map { "x" x 500 } 1 .. 100000; print "$$\\n"; <STDIN>'
    readings = []
    for rate in "1", "16":
        with subprocess.Popen([TOOL, "record", "--sample", rate, "-o", tmp_path / rate, "--", "perl", "-e", script],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as perl:
            pid = perl.stdout.readline().strip()
            readings.append(json.loads(fragtrace("top", "--count", "1", "--json", pid).stdout))
    truth, estimate = readings
    assert estimate["live_usable_bytes"] == pytest.approx(truth["live_usable_bytes"], rel=0.1)
    assert estimate["allocations"] == pytest.approx(truth["allocations"], rel=0.3) and estimate["live_blocks"] is None


def record_redis(trace, rate):
    """Redis with 500,000 keys, of which 80% are then deleted."""
    socket = trace.with_suffix(".socket")

    def redis(*words, **options):
        return run(need("redis-cli"), "-s", socket, *words, **options).stdout

    def figure(name):
        return int(re.search(rf"^{name}:(\d+)", redis("info"), re.M)[1])

    with subprocess.Popen([TOOL, "record", "--sample", rate, "-o", trace, "--", need("redis-server"), "--port", "0",
                           "--save", "", "--unixsocket", socket], stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: "PONG" in redis("ping", status=None), "Redis to start")
            redis("eval", "for n = 1, 500000 do redis.call('set', 'key:' .. n, string.rep('v', 100)) end "
                          "for n = 1, 500000 do if n % 5 > 0 then redis.call('del', 'key:' .. n) end end", "0")
            wait_until(lambda: figure("allocator_allocated") < 25 * MIB, "Redis to settle")
            fragtrace("mark", figure("process_id"), "idle")
            redis("shutdown", "nosave", status=None)
            server.wait(60)
        finally:
            server.terminate()


@pytest.mark.long
@pytest.mark.parametrize("subject, salts", [("survivors 4", 4), ("survivors 64", 20), ("demo", 4), ("redis", 3)])
def test_many_salts(program, tmp_path, subject, salts):
    def answer(rate):
        trace = tmp_path / "run.frag"
        if subject == "redis":
            record_redis(trace, rate)
        elif subject == "demo":
            record(trace, need("perl"), ROOT / "scripts/demo.pl", flags=["--sample", rate])
        else:
            record(trace, program(SURVIVORS), subject.split()[1], flags=["--sample", rate])
        return report(trace, "--at", "end" if subject == "demo" else "idle")

    def named(found):
        return found["verdict"]["kind"], top_site(found), found["verdict"]["sites"][0]["script_line"]

    truth, answers = answer("1"), [answer("64") for _ in range(salts)]
    print(subject, named(truth), [named(found) for found in answers].count(named(truth)))
    for category in "live", "pinned":
        misses = [abs(found["ledger"][category] - truth["ledger"][category]) for found in answers]
        errors = [found["ledger_errors"][category] for found in answers]
        covered = sum(miss <= error for miss, error in zip(misses, errors))
        print(f"{category}: {truth['ledger'][category] / MIB:.1f} MiB, off by at most {max(misses) / MIB:.2f}; "
              f"stated {max(errors) / MIB:.1f}, which covered {covered}")
        # Salts are random, and for the demo this bound is under three deviations, so one may pass it.
        assert sorted(misses)[-2] <= max(truth["ledger"][category] / 10, 4 * MIB)
        assert salts - covered <= max(salts // 10, 1)
    assert {named(found) for found in answers} == {named(truth)}
