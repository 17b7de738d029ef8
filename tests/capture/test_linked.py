"""Allocators that are linked into the executable, against their own counts of live bytes."""
import functools
import json
import os
import signal
from pathlib import Path

import pytest

import debian
from attaching import attached, running
from capture import is_whole, launcher, leaks, notes
from support import LIBRARIES, MIB, PROGRAMS, TOOL, fragtrace, need, record, row, run, sql, value, wait_until

SERVICE = "capture/linked.cpp"
KEPT = 3 * 500 * 8  # blocks, by each "work"
PUBLIC = """malloc calloc realloc free posix_memalign aligned_alloc memalign valloc malloc_usable_size mallocx rallocx
            xallocx sallocx dallocx sdallocx nallocx mallctl malloc_message""".split()
COUNTED_MIMALLOC = """#include "static.c"
size_t mimalloc_live_bytes(void) { mi_stats_merge(); return (size_t)_mi_stats_main.normal.current; }"""


def archive(name):
    path = LIBRARIES / name
    return path if path.exists() else pytest.skip(f"{name} is not installed; run scripts/deps test")


def linking(name):
    return f"-l:{archive(name).name}"


@pytest.fixture(scope="module")
def prefixed(tmp_path_factory):
    """Debian's jemalloc with its public names and its variable as Rust's crate has them."""
    folder = tmp_path_factory.mktemp("prefixed")
    run("objcopy", *(f"--redefine-sym={name}=_rjem_{name}" for name in PUBLIC),
        *(f"--localize-symbol=__{name}_hook" for name in ("malloc", "free", "realloc", "memalign")),
        "--redefine-sym=secure_getenv=prefixed_getenv", archive("libjemalloc_pic.a"), folder / "librjem.a")
    run("gcc", "-c", "-fPIC", PROGRAMS / "capture/prefixed_settings.c", cwd=folder)
    run("ar", "rs", "librjem.a", "prefixed_settings.o", cwd=folder)
    return folder / "librjem.a"


@pytest.fixture(scope="module")
def mimalloc(tmp_path_factory):
    """An object file. Debian has no archive of it, so this fetches the source, with lists of its own."""
    folder = tmp_path_factory.mktemp("mimalloc")
    debian.fetch(folder, "deb-src", None, "source", "mimalloc")
    source = next(folder.glob("mimalloc-*/src"))
    run("gcc", "-O2", "-c", "-DMI_STAT=2", "-DNDEBUG", "-DMI_MALLOC_OVERRIDE", "-fno-builtin-malloc", f"-I{source}",
        f"-I{source.parent}/include", "-xc", "-", "-o", folder / "mimalloc.o", input=COUNTED_MIMALLOC)
    return folder / "mimalloc.o"


@pytest.fixture(scope="module")
def service(program, request):
    @functools.cache
    def build(kind):
        jemalloc = ["-DJEMALLOC", linking("libjemalloc_pic.a")]
        return program(SERVICE, *{
            "jemalloc": lambda: jemalloc,
            "jemalloc-stripped": lambda: [*jemalloc, "-DSTANDARD_ONLY", "-s"],
            "jemalloc-prefixed": lambda: ["-DJEMALLOC", "-DPREFIX=_rjem_", request.getfixturevalue("prefixed")],
            "tcmalloc": lambda: ["-DTCMALLOC", linking("libtcmalloc_minimal.a"), "-no-pie"],
            "tcmalloc-stripped": lambda: ["-DTCMALLOC", linking("libtcmalloc_minimal.a"), "-DSTANDARD_ONLY", "-s"],
            "mimalloc": lambda: ["-DMIMALLOC", request.getfixturevalue("mimalloc")],
            "mimalloc-stripped": lambda: ["-DMIMALLOC", request.getfixturevalue("mimalloc"), "-DSTANDARD_ONLY", "-s"],
        }[kind]())
    return build


def long(*kinds):
    return [pytest.param(kind, marks=pytest.mark.long) for kind in kinds]


KINDS = ["jemalloc", "jemalloc-prefixed", "tcmalloc",
         *long("mimalloc", "jemalloc-stripped", "tcmalloc-stripped", "mimalloc-stripped")]


def exercise(process):
    """Marks before and after some work. Gives the rise in the allocator's count, there and in a child."""
    counts = []
    for label in "before", "work":
        pid, count = process.ask(label).split()
        fragtrace("mark", pid, label)
        counts.append(int(count))
    child = int(process.ask("fork").split()[1])
    process.ask("free")
    fragtrace("mark", pid, "freed")
    return counts[1] - counts[0], child


def usable(trace):
    """At each mark, and at the end of the child."""
    return {found["label"]: found["bytes"] for found in sql(trace, """
        SELECT coalesce(label, 'child') AS label, live_usable_bytes AS bytes FROM snapshots
        WHERE kind = 'mark' OR (kind = 'end' AND process_id = 2)""")}


def check_against_counts(trace, kind, rise, child):
    live = usable(trace)
    assert rise > 40 * MIB
    assert (live["work"] - live["before"], live["child"] - live["work"], live["freed"]) == (rise, child, live["before"])
    assert {found["allocator"] for found in sql(trace, "SELECT allocator FROM processes")} == {kind.split("-")[0]}
    assert ("stripped" in notes(trace)) == ("stripped" in kind)
    if "stripped" not in kind:
        assert value(trace, """SELECT count(*) FROM blocks JOIN snapshots USING (snapshot_id) WHERE label = 'work' AND
            stack_id IN (SELECT stack_id FROM frames WHERE function GLOB 'leak_in_*' AND depth <= 1)""") == KEPT


@pytest.mark.parametrize("kind", KINDS)
def test_recorded_live_bytes_are_the_allocators_own(service, kind, tmp_path):
    trace = tmp_path / "run.frag"
    with running(*launcher("record", trace), service(kind)) as process:
        counts = exercise(process)
        process.ask("map")
        if "mimalloc" not in kind:  # which, built as C, aborts
            process.ask("throw")
    check_against_counts(trace, kind, *counts)
    assert is_whole(trace)
    assert value(trace, """SELECT sum(size_bytes) FROM regions JOIN snapshots USING (snapshot_id) WHERE kind = 'end'
                           AND process_id = 1 AND type = 'anonymous' AND stack_id IS NOT NULL""") == 8 * MIB


@pytest.mark.parametrize("kind", KINDS)
def test_attached_live_bytes_are_the_allocators_own(service, kind, tmp_path):
    trace = tmp_path / "run.frag"
    with running(service(kind)) as process:
        with attached(process.pid, trace):
            counts = exercise(process)
    check_against_counts(trace, kind, *counts)


def code_of(pid, path):
    line = next(line for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                if line.endswith(str(path)) and " r-xp " in line)
    start, end = (int(address, 16) for address in line.split()[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb") as memory:
        memory.seek(start)
        return memory.read(end - start)


@pytest.mark.parametrize("kind, cycles", [("jemalloc", 2), *(pytest.param(kind, 15, marks=pytest.mark.long)
                                                             for kind in ("jemalloc", "tcmalloc", "mimalloc"))])
def test_attaching_leaves_busy_threads_unharmed(service, kind, cycles, tmp_path):
    with running(service(kind)) as process:
        before = code_of(process.pid, service(kind))
        process.ask("busy")
        for _ in range(cycles):
            said = fragtrace("attach", process.pid, "-o", tmp_path / "run.frag", "--duration", "10ms").stderr
            assert "idle hooks" not in said
        assert code_of(process.pid, service(kind)) == before
        process.ask("work")


@pytest.mark.parametrize("kind", ["jemalloc", *long("tcmalloc", "mimalloc")])
def test_attaching_to_a_program_that_never_waits(service, kind, tmp_path):
    trace = tmp_path / "run.frag"
    with running(service(kind)) as process:
        process.ask("spin")
        # On a busy machine, its thread may not be caught outside the allocator in time.
        wait_until(lambda: fragtrace("attach", process.pid, "-o", trace, "--duration", "500ms",
                                     status=None).returncode == 0, "a safe point", seconds=60)
        os.kill(process.pid, signal.SIGUSR1)
    assert value(trace, "SELECT sum(allocations) FROM sites WHERE function GLOB 'leak_in_*'") > 0


@pytest.mark.parametrize("kind", ["jemalloc", *long("tcmalloc", "mimalloc")])
def test_a_sample_estimates_the_allocators_count(service, kind, tmp_path):
    trace = tmp_path / "run.frag"
    with running(TOOL, "record", "-o", trace, "--sample", "4", "--", service(kind)) as process:
        rise, _ = exercise(process)
    live = usable(trace)
    assert live["work"] - live["before"] == pytest.approx(rise, rel=0.1)
    assert live["freed"] == pytest.approx(live["before"], abs=MIB / 4) and is_whole(trace)


def test_a_bare_preload(service, tmp_path):
    trace = tmp_path / "run.frag"
    run(*launcher("preload", trace), service("jemalloc"), input="work\n")
    assert leaks(trace)["leak_in_every_way"][1] == KEPT


def test_entries_that_start_in_awkward_ways(traced):
    trace = traced("capture/odd_entries.c").trace
    assert leaks(trace) == {"leak_by_each": (1111 + 2016, 5)}
    assert value(trace, "SELECT max(usable_bytes) FROM blocks") == 2016 and is_whole(trace)


@pytest.mark.parametrize("flag, reason", [("-DLOOP", "mi_zalloc_small cannot safely be patched"),
                                          ("-DINLINED", "leak_by_each goes past")])
def test_one_way_in_that_cannot_be_patched_leaves_all_alone(traced, flag, reason):
    trace = traced("capture/odd_entries.c", flags=(flag,)).trace
    assert leaks(trace) == {} and reason in notes(trace)


def test_where_changing_code_is_refused(program, service, tmp_path):
    trace, confined = tmp_path / "run.frag", program("capture/confined.c")
    if run(confined, "all", "true", status=None).returncode == 77:
        pytest.skip("this kernel has no PR_SET_MDWE")
    record(trace, confined, "all", service("jemalloc"), input="work\n")
    assert row(trace, "SELECT allocator, blocks_visible FROM processes WHERE process_id = 2") == {
        "allocator": "jemalloc", "blocks_visible": 0}
    assert "whose blocks are not recorded: the process may not change its code" in notes(trace)


def test_a_prefixed_jemalloc_has_a_variable_of_its_own(service, tmp_path):
    trace, stripped = tmp_path / "run.frag", tmp_path / "stripped"
    record(trace, service("jemalloc-prefixed"), env={"_RJEM_MALLOC_CONF": "narenas:2", "MALLOC_CONF": "narenas:3"})
    assert value(trace, "SELECT allocator_settings FROM processes") == "_RJEM_MALLOC_CONF=narenas:2"
    run("strip", service("jemalloc-prefixed"), "-o", stripped)
    record(trace, stripped, input="work\n")
    assert "jemalloc linked in, whose blocks are not recorded: the names" in notes(trace)
    verdict = json.loads(fragtrace("report", "--json", trace).stdout)["verdict"]
    assert verdict["remedies"][0]["environment"] == {"_RJEM_MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0"}


def test_waste_in_glibcs_heap_is_not_blamed_on_the_allocator_beside_it(prefixed, traced):
    trace = traced("model/heap_states.c", "mixed", "0", flags=("-u_rjem_malloc", prefixed, "-lm")).trace
    verdict = json.loads(fragtrace("report", "--json", trace, "--at", "idle").stdout)["verdict"]
    assert value(trace, "SELECT allocator FROM processes") == "jemalloc"
    assert verdict["cause"] == "survivors" and verdict["remedies"][0]["call"] == "malloc_trim"


def test_inspect_walks_the_allocator(service, tmp_path):
    with running(service("tcmalloc")) as process:
        said = fragtrace("inspect", process.pid, "--heap", "-o", tmp_path / "run.frag").stderr
    assert "Cannot tell" not in said
    assert row(tmp_path / "run.frag", "SELECT allocator, coverage FROM processes") == {
        "allocator": "tcmalloc", "coverage": "heap"}


@pytest.mark.long
def test_rust_on_jemalloc(prefixed, tmp_path):
    """The linker of a real one drops malloc_usable_size, so that goes here too."""
    trace, built = tmp_path / "run.frag", tmp_path / "on_jemalloc"
    run(need("rustc"), "-O", PROGRAMS / "capture/on_jemalloc.rs", f"-L{prefixed.parent}", "-lstatic=rjem", "-o", built)
    run("objcopy", "--strip-symbol=_rjem_malloc_usable_size", built)
    record(trace, built)
    assert row(trace, """SELECT size_bytes, usable_bytes FROM blocks JOIN snapshots USING (snapshot_id)
                         JOIN sites USING (stack_id) WHERE kind = 'end' AND function GLOB '*leak_buffer'""") == {
        "size_bytes": 12345, "usable_bytes": 14336}
    verdict = json.loads(fragtrace("report", "--json", trace, "--at", "idle").stdout)["verdict"]
    assert verdict["cause"] == "decay" and "message_buffer" in verdict["sites"][0]["function"] and is_whole(trace)
    setting = next(remedy["environment"] for remedy in verdict["remedies"] if remedy.get("environment"))
    record(trace, built, env=setting)
    assert value(trace, "SELECT anonymous_bytes FROM snapshots WHERE kind = 'end'") < verdict["bytes"] / 4
