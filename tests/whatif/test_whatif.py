"""fragtrace whatif: every prediction is compared with real, untraced runs under that configuration."""
import json
import os
import shutil
import statistics

import pytest

import trace_writer as tw
from support import ALLOCATORS, MIB, PROGRAMS, PYTHON, ROOT, fragtrace, printed, record, run, sql, under

SURVIVORS = "scenarios/survivors.c"
PATTERNS = "whatif/patterns.c"
# A scenario's real counterpart: the allocator, its settings, and the mark to read.
REAL = {
    "glibc": ("glibc", {}, "idle"),
    "glibc+trim": ("glibc", {}, "trimmed"),
    "glibc+arena_max=1": ("glibc", {"MALLOC_ARENA_MAX": "1"}, "idle"),
    "glibc+trim_threshold=128K": ("glibc", {"MALLOC_TRIM_THRESHOLD_": "131072"}, "idle"),
    "glibc+top_pad=8M": ("glibc", {"MALLOC_TOP_PAD_": str(8 * MIB)}, "idle"),
    "glibc+mmap_max=0": ("glibc", {"MALLOC_MMAP_MAX_": "0"}, "idle"),
    "jemalloc": ("jemalloc", {}, "idle"),
    "jemalloc+decay=0": ("jemalloc", {"MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0"}, "idle"),
    "tcmalloc": ("tcmalloc", {}, "idle"),
}
PROMISED = ["glibc", "glibc+trim", "glibc+arena_max=1", "jemalloc+decay=0"]


def whatif(file, *flags, scenarios=(), **options):
    chosen = [f"--scenario={name}" for name in scenarios]
    rows = json.loads(fragtrace("whatif", file, "--json", *flags, *chosen, **options).stdout)
    return {row["scenario"]: row for row in rows}


def refusal(*arguments):
    return fragtrace("whatif", *arguments, status=2).stderr


def assert_close(predicted, *real):
    middle = statistics.median(real)
    assert min(real) <= predicted <= max(real) or abs(predicted - middle) <= max(middle / 10, 5 * MIB), real


def assert_predicts(trace, command, scenarios, runs, env=None):
    rows = whatif(trace, "--at", "idle", scenarios=scenarios)
    for name in scenarios:
        allocator, settings, label = REAL[name]
        variables = {**under(allocator), **settings, **(env or {})}
        real = [printed(run(*command, env=variables).stdout)[label]["anonymous"] for _ in range(runs)]
        assert_close(rows[name]["resident_bytes"], *real)


@pytest.mark.parametrize("runs", [1, pytest.param(5, marks=pytest.mark.long)])
@pytest.mark.parametrize("ratio, more", [("4", []), ("64", ["jemalloc"])])
def test_survivors(traced, program, ratio, more, runs):
    assert_predicts(traced(SURVIVORS, ratio).trace, [program(SURVIVORS), ratio], PROMISED + more, runs)


@pytest.mark.long
@pytest.mark.parametrize("allocator", ["malloc", "pymalloc"])
def test_python(tmp_path, allocator):
    command, env = [PYTHON, PROGRAMS / "whatif/objects.py", "100000"], {"PYTHONMALLOC": allocator}
    record(tmp_path / "run.frag", *command, env=env)
    assert_predicts(tmp_path / "run.frag", command, PROMISED, 5, env)


def test_the_remedy_for_arena_tops_is_found(traced, program):
    name = "scenarios/arena_top.c"
    scenarios = ["glibc", "glibc+trim", "glibc+trim_threshold=128K", "glibc+top_pad=8M", "glibc+mmap_max=0"]
    assert_predicts(traced(name).trace, [program(name)], scenarios, 1)


def test_isolating_a_site_matches_a_variant_that_keeps_it_apart(traced, program):
    rows = whatif(traced(SURVIVORS, "4").trace, "--at=idle", "--isolate=login_token", scenarios=["glibc"])
    variant = program(SURVIVORS, PROGRAMS / "whatif/tokens_apart.c", "-Wl,--wrap=malloc")
    real = [printed(run(variant).stdout)["idle"]["anonymous"] for _ in range(5)]
    assert_close(rows["glibc+isolate=login_token"]["resident_bytes"], *real)
    assert rows["glibc"]["resident_bytes"] > 10 * max(real)


def test_isolating_an_innocent_site_saves_nothing(traced):
    rows = whatif(traced(SURVIVORS, "4").trace, "--at=idle", "--isolate=cache_entry", scenarios=["glibc"])
    assert_close(rows["glibc+isolate=cache_entry"]["resident_bytes"], rows["glibc"]["resident_bytes"])


def test_the_programs_own_trim_is_replayed(traced):
    recording = traced(SURVIVORS, "64")
    assert_close(whatif(recording.trace, scenarios=["glibc"])["glibc"]["resident_bytes"],
                 recording.printed["trimmed"]["anonymous"])


@pytest.mark.parametrize("mode", ["sparse", "fork", "resize", "threads"])
def test_awkward_patterns(traced, program, mode):
    trace = traced(PATTERNS, mode).trace
    (marked,) = sql(trace, "SELECT process_id FROM snapshots WHERE label = 'done'")
    scenarios = ["glibc", "jemalloc+decay=0"]
    rows = whatif(trace, "--at=done", "--process", marked["process_id"], scenarios=scenarios)
    for name in scenarios:
        allocator, settings, _ = REAL[name]
        real = printed(run(program(PATTERNS), mode, env={**under(allocator), **settings}).stdout)["done"]
        assert_close(rows[name]["resident_bytes"], real["anonymous"])
    assert abs(rows["glibc"]["virtual_bytes"] - rows["glibc"]["recorded_virtual_bytes"]) < MIB


def test_a_killed_process_is_replayed_to_its_last_event(tmp_path):
    script = "import os\nkept = [bytes([1]) * 5000 for _ in range(10000)]\nos.kill(os.getpid(), 9)"
    record(tmp_path / "run.frag", PYTHON, "-c", script, status=-9)
    assert_close(whatif(tmp_path / "run.frag", scenarios=["glibc"])["glibc"]["heap_resident_bytes"], 5000 * 10000)


def test_the_recorded_configuration_is_replayed_with_its_settings(tmp_path, program):
    allocator, settings, _ = REAL["jemalloc+decay=0"]
    output = record(tmp_path / "run.frag", program(SURVIVORS), "64", env={**under(allocator), **settings}).stdout
    rows = whatif(tmp_path / "run.frag", "--at=idle", scenarios=["glibc"])
    (original,) = [row for row in rows.values() if row["original"]]
    assert original["scenario"] == "jemalloc+MALLOC_CONF=" + settings["MALLOC_CONF"]
    assert_close(original["resident_bytes"], printed(output)["idle"]["anonymous"])
    assert_close(rows["glibc"]["resident_bytes"], printed(run(program(SURVIVORS), "64").stdout)["idle"]["anonymous"])


def test_the_text_names_the_best_remedy_and_its_trustworthiness(traced):
    text = " ".join(fragtrace("whatif", traced("scenarios/arena_top.c").trace, "--at=idle").stdout.split())
    assert "would save the most" in text and "MALLOC_TRIM_THRESHOLD_=131072" in text
    assert "The recorded configuration, glibc, replays to within" in text
    assert all(name in text for name, library in ALLOCATORS.items() if library and library.exists())


def test_a_users_library_and_environment(traced, tmp_path):
    library = shutil.copy(under("jemalloc")["LD_PRELOAD"], tmp_path / "my allocator.so")
    setting = "MALLOC_CONF=dirty_decay_ms:0"
    trace = traced("scenarios/arena_top.c").trace
    own = whatif(trace, "--at=idle", "--library", library, "--env", setting, scenarios=["jemalloc"])
    assert abs(own[f"my allocator.so+{setting}"]["resident_bytes"] - own[f"jemalloc+{setting}"]["resident_bytes"]) < MIB


def test_the_callers_own_settings_do_not_leak_in(traced):
    trace = traced("scenarios/arena_top.c").trace
    rows = whatif(trace, "--at=idle", scenarios=["glibc"], env={"MALLOC_TRIM_THRESHOLD_": "131072"})
    assert rows["glibc"]["resident_bytes"] > 50 * MIB


@pytest.mark.long
def test_idle_time_lets_a_timer_purge(traced):
    under("jemalloc")
    trace, name = traced("scenarios/arena_top.c").trace, "jemalloc+decay=500+background_thread"
    busy, idle = (whatif(trace, "--at=idle", f"--idle={time}", scenarios=[name])[name] for time in ("0", "2s"))
    assert idle["resident_bytes"] < busy["resident_bytes"] / 2


@pytest.mark.long
def test_real_time_keeps_the_programs_pauses(tmp_path):
    script = "import ctypes, time\n[b'x' * 9999 for _ in range(9999)]\ntime.sleep(2)\n"
    record(tmp_path / "run.frag", PYTHON, "-c", script + "ctypes.CDLL(None).fragtrace_mark(b'idle')")
    under("jemalloc")
    name = "jemalloc+decay=700+background_thread"
    hurried, paced = (whatif(tmp_path / "run.frag", "--at=idle", *flags, scenarios=[name])[name]
                      for flags in ([], ["--real-time"]))
    assert paced["resident_bytes"] < hurried["resident_bytes"] / 2


def test_a_database_replays_through_its_trace_or_its_copy_of_it(traced, program, tmp_path):
    trace = shutil.copy(traced(PATTERNS, "resize").trace, tmp_path / "run.frag")
    expected = whatif(trace, scenarios=["glibc"])["glibc"]["resident_bytes"]
    fragtrace("load", trace, "-o", tmp_path / "plain.db")
    fragtrace("load", trace, "-o", tmp_path / "full.db", "--full")
    assert abs(whatif(tmp_path / "plain.db", scenarios=["glibc"])["glibc"]["resident_bytes"] - expected) < MIB / 4
    record(trace, program(PATTERNS), "threads")
    assert "another recording" in refusal(tmp_path / "plain.db")
    os.remove(trace)
    assert "--full" in refusal(tmp_path / "plain.db")
    assert abs(whatif(tmp_path / "full.db", scenarios=["glibc"])["glibc"]["resident_bytes"] - expected) < MIB / 4


@pytest.mark.parametrize("flags, words", [
    (["--isolate", "login_tokn"], "did you mean 'login_token'"),
    (["--scenario", "hoard"], "--library"),
    (["--scenario", "glibc+decay=0"], "+arena_max=N"),
    (["--scenario", "glibc+arena_max=many"], "many"),
    (["--env", "MALLOC_CONF"], "NAME=VALUE"),
    (["--library", "/no/such.so"], "cannot read the library"),
    (["--scenario", "glibc", "--library", "libm.so.6"], "does not define malloc"),
    (["--max-memory", "50M"], "needs about"),
    (["--scenario", "glibc", "--idle", "1m", "--timeout", "10ms"], "still running after"),
])
def test_wrong_requests_are_explained(traced, flags, words):
    assert words in refusal(traced(SURVIVORS, "4").trace, *flags)


def test_a_replay_that_outgrows_the_limit_is_stopped(traced):
    """The recording stayed under the limit; with every block on a page of its own, the replay does not."""
    errors = refusal(traced(PATTERNS, "threads").trace, "--max-memory=40M", "--scenario=glibc+mmap_threshold=0")
    assert "needs more than 40" in errors


def test_what_cannot_be_replayed_is_refused(traced, tmp_path):
    fragtrace("inspect", os.getpid(), "-o", tmp_path / "inspected.frag")
    assert "inspected" in refusal(tmp_path / "inspected.frag")
    assert "linked into the executable" in refusal(traced("capture/own_malloc.c").trace)
    assert "32-bit" in refusal(traced("scenarios/registry.c", flags=("-m32",)).trace)


def two_threads(path, turn_blocks, coverage=tw.FULL):
    """Two threads allocate 16 MiB, and take turns every so many blocks."""
    trace, count = tw.Trace(), 2048
    stack = trace.site("work")
    trace.process(allocator="glibc", coverage=coverage, sample_rate=8 if coverage == tw.SAMPLED else 1)
    trace.map_heap(2 * count)
    for block in range(count):
        trace.wait(100)
        trace.plain(tw.THREAD, 100 + block // turn_blocks % 2)
        trace.heap(tw.MALLOC, tw.HEAP + 16 + block * 8192, stack, 8000, 8)
    trace.snapshot(tw.LAST, [True] * 2 * count)
    trace.end_process()
    return trace.save(path)


@pytest.mark.parametrize("turn_blocks, rough", [(4, ["glibc+arena_max=1"]), (1024, [])])
def test_an_arena_that_racing_threads_share_is_called_rough(tmp_path, turn_blocks, rough):
    trace = two_threads(tmp_path / "run.frag", turn_blocks)
    rows = whatif(trace, scenarios=["glibc+arena_max=1", "glibc+arena_max=2"])
    assert [name for name, row in rows.items() if row["caveat"]] == rough
    assert ("timing" in fragtrace("whatif", trace, "--scenario=glibc+arena_max=1").stdout) == bool(rough)


@pytest.mark.parametrize("coverage, words", [(tw.SAMPLED, "sample"), (tw.ATTACHED, "while it was running"),
                                             (tw.WALKED, "fragtrace record")])
def test_partial_coverage_is_declined(tmp_path, coverage, words):
    assert words in refusal(two_threads(tmp_path / "run.frag", 1024, coverage))


def test_a_short_wait_for_jemallocs_thread_is_pointed_out(traced):
    under("jemalloc")
    name = "jemalloc+background_thread"
    assert "--idle 30s" in whatif(traced(PATTERNS, "resize").trace, "--idle=10ms", scenarios=[name])[name]["caveat"]


@pytest.mark.parametrize("at, words", [("idle", "pinned by live blocks. Try --isolate"), ("busy", "is live blocks")])
def test_the_closing_sentence_names_the_ledgers_largest_part(traced, at, words):
    text = fragtrace("whatif", traced(SURVIVORS, "4").trace, "--at", at, "--scenario=glibc").stdout
    assert words in " ".join(text.split())


@pytest.mark.long
def test_mimalloc_3(traced, program, tmp_path):
    folder = run(ROOT / "scripts/conda-env", "mimalloc3", "mimalloc>=3.1,<4", timeout=600).stdout.strip() + "/lib"
    command, trace = [program(SURVIVORS), "4"], tmp_path / "run.frag"
    linked = program(SURVIVORS, "-Dmalloc=mi_malloc", "-Dfree=mi_free", f"{folder}/libmimalloc.so.3")
    real = printed(run(linked, "4", env={"LD_LIBRARY_PATH": folder}).stdout)["busy"]
    row = whatif(traced(SURVIVORS, "4").trace, "--at=busy", scenarios=["mimalloc"],
                 env={"LD_LIBRARY_PATH": folder})["mimalloc"]
    assert row["how"].startswith("LD_PRELOAD=libmimalloc.so.3")
    assert_close(row["resident_bytes"], real["anonymous"])

    record(trace, *command, env=under("mimalloc"))
    assert whatif(trace, "--at=busy", scenarios=["mimalloc"],
                  env={"LD_LIBRARY_PATH": folder})["mimalloc"]["how"] == "LD_PRELOAD=libmimalloc.so.2"
