"""Walks of jemalloc, tcmalloc and mimalloc, against their own counters, a real purge and a recorded run."""
import contextlib
import os
import re
import subprocess

import pytest

import debian
from conda import conda_env
from support import (LIBRARIES, MIB, PAGE, PROGRAMS, PYTHON, TOOL, fragtrace, need, need_walkable, record, row, run,
                     sql, under, value, wait_until)
from walking import BLOCKS, dump, idle, ledger, verdict

STATES = "model/slab_states.c"
ALLOCATORS = ["jemalloc", "tcmalloc", "mimalloc"]
FIGURES = "allocated", "active", "dirty", "thread_cache"
# Or it would purge as it pleased, between its figures and the walk.
NO_DECAY = "dirty_decay_ms:-1"


@pytest.fixture(autouse=True)
def skip_what_cannot_be_walked(request):
    if hasattr(request.node, "callspec"):
        need_walkable(request.node.callspec.params.get("allocator"))


def assert_as_it_counts(trace, target, names):
    state = row(trace, "SELECT * FROM slab_state")
    for name in names:
        if name in target.printed:
            assert state[name + "_bytes"] == pytest.approx(target.printed[name]["value"], rel=0.01), name
    assert row(trace, "SELECT sum(blocks) AS blocks, sum(live_bytes) AS bytes FROM size_classes") == row(
        trace, "SELECT live_blocks AS blocks, live_bytes AS bytes FROM snapshots")


def assert_finds_its_blocks(trace, target):
    held = {tuple(map(int, line.split())) for line in target.output.splitlines() if line[0] != "{"}
    found = {(block["address"], block["usable_bytes"]) for block in sql(trace, "SELECT * FROM blocks")}
    assert len(held) > 500 and held - found == set()
    assert len(found - held) < 16, "the libraries hold a few"


def walk_and_check(trace, allocator, *command, env, names=FIGURES):
    with idle(*command, env=env) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        target.finish()
    assert value(trace, "SELECT allocator FROM processes") == allocator
    assert_as_it_counts(trace, target, names)
    assert_finds_its_blocks(trace, target)
    assert ledger(trace)["unknown"] == 0
    assert value(trace, "SELECT sum(pinned_bytes) FROM block_classes") == pytest.approx(
        ledger(trace)["pinned"], rel=0.05)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_walk_equals_the_allocators_counters(program, trace, allocator):
    walk_and_check(trace, allocator, program(STATES), "mixed", 4, env=under(allocator))


@pytest.mark.parametrize("settings", ["", *(pytest.param(each, marks=pytest.mark.long) for each in (
    "retain:false", "metadata_thp:always", "dss:primary", "tcache:false", "cache_oblivious:false",
    "tcache_max:1000000"))])
def test_a_stripped_static_jemalloc(program, trace, settings):
    under("jemalloc")
    static = program(STATES, "-static", "-s", "-Wl,-u,mallctl", LIBRARIES / "libjemalloc.a", "-lm")
    walk_and_check(trace, "jemalloc", static, "mixed", 2, env={"MALLOC_CONF": settings})


@pytest.mark.long
@pytest.mark.parametrize("allocator, package, library", [
    ("jemalloc", "libjemalloc=5.2.1", "libjemalloc.so.2"), ("tcmalloc", "gperftools=2.7", "libtcmalloc_minimal.so.4"),
    ("tcmalloc", "gperftools=2.18.1", "libtcmalloc_minimal.so.4")])
def test_other_releases(program, trace, allocator, package, library):
    prefix = conda_env(package.replace("=", "-"), package)
    walk_and_check(trace, allocator, program(STATES), "mixed", 4, env={"LD_PRELOAD": str(prefix / "lib" / library)},
                   names=FIGURES[:3] if allocator == "jemalloc" else FIGURES)  # 5.2 miscounts large cached blocks


@pytest.mark.long
@pytest.mark.parametrize("allocator, package, library", [
    ("jemalloc", "libjemalloc2", "libjemalloc.so.2"),  # built for 57-bit addresses
    ("tcmalloc", "libtcmalloc-minimal4t64", "libtcmalloc_minimal.so.4")])  # a burst leaves no span partly used
def test_those_of_debian_13(program, trace, tmp_path, allocator, package, library):
    folder = debian.libraries(tmp_path, "trixie", package)
    states = program(STATES, *debian.flags_for(folder))
    env = {"LD_PRELOAD": str(folder / library), "MALLOC_CONF": NO_DECAY}
    walk_and_check(trace, allocator, states, "mixed", 4, env=env)
    with idle(states, "burst", 0, env=env) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
    assert_as_it_counts(trace, target, FIGURES)


@pytest.mark.parametrize("kind", [pytest.param("survivors", marks=pytest.mark.long), "burst"])
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_it_predicts_a_purge_and_agrees_with_a_recording(program, trace, tmp_path, allocator, kind):
    command, env = (program(STATES), kind, 0), under(allocator) | {"MALLOC_CONF": NO_DECAY}
    with idle(*command, env=env) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        lines = target.finish()
    returned = lines["idle"]["anonymous"] - lines["trimmed"]["anonymous"]
    assert value(trace, "SELECT purge_bytes FROM slab_state") == pytest.approx(returned, abs=MIB)

    recorded = tmp_path / "run.frag"
    record(recorded, *command, env=env)
    at_idle = "JOIN snapshots USING (snapshot_id) WHERE label = 'idle'"
    then = {r["category"]: r["bytes"] for r in sql(recorded, f"SELECT category, bytes FROM ledger {at_idle}")}
    for category in "pinned", "releasable", "cached":
        assert then[category] == pytest.approx(ledger(trace)[category], abs=2 * MIB), category
    assert value(recorded, f"SELECT sum(p.pinned_bytes) FROM pinned p {at_idle}") == then["pinned"]
    assert verdict(trace)[0] == verdict(recorded, "--at", "idle")[0]


@pytest.mark.parametrize("allocator, writer", [pytest.param("jemalloc", "gdb", marks=pytest.mark.long),
                                               *((each, "kernel") for each in ALLOCATORS)])
def test_a_core_gives_the_same_blocks(program, trace, tmp_path, allocator, writer):
    with idle(program(STATES), "mixed", 1, env=under(allocator), cwd=tmp_path) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        core = dump(writer, target, tmp_path)
    fragtrace("inspect", "--core", core, "-o", tmp_path / "core.frag")
    core.unlink()
    assert row(tmp_path / "core.frag", BLOCKS) == row(trace, BLOCKS)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_types_and_holders(program, trace, allocator):
    with idle(program("model/objects.cpp"), env=under(allocator)) as target:
        fragtrace("inspect", target.pid, "--heap", "--holders", "-o", trace)
    assert sql(trace, "SELECT type, blocks FROM block_classes WHERE type LIKE 'shop%' ORDER BY 1") == [
        {"type": "shop::Order", "blocks": 20000}, {"type": "shop::Refund", "blocks": 10000}]
    assert 480 <= value(trace, "SELECT blocks FROM reachability WHERE state = 'lost'") <= 501, "tcmalloc loses one"


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_busy_process_is_walked_and_unharmed(program, trace, allocator):
    with idle(program("model/busy_heap.c"), 2, asleep=False, env=under(allocator)) as target:
        assert "Cannot tell" not in fragtrace("inspect", target.pid, "--heap", "-o", trace).stderr
        target.finish()
    assert value(trace, "SELECT live_blocks FROM snapshots") <= 3 * 2000 + 500


@pytest.mark.parametrize("allocator", ["tcmalloc", "mimalloc"])
def test_a_broken_list_is_not_walked(program, trace, allocator):
    with idle(program(STATES), "damaged", 0, env=under(allocator)) as target:
        assert "may be damaged" in fragtrace("inspect", target.pid, "--heap", "-o", trace).stderr
        target.finish()
    assert value(trace, "SELECT live_bytes FROM snapshots") is None


@pytest.mark.long
def test_an_unknown_version_is_named(program, trace):
    library = conda_env("mimalloc3", "mimalloc=3") / "lib/libmimalloc.so.3"
    user = program("model/busy_heap.c", "-Dmalloc=mi_malloc", "-Dfree=mi_free", library, f"-Wl,-rpath,{library.parent}")
    with idle(user, 0, asleep=False) as target:
        said = fragtrace("inspect", target.pid, "--heap", "-o", trace).stderr
        target.finish()
    assert "Cannot tell" in said and "versions 1 and 3" in said and "of its own" not in said


def test_a_library_that_is_loaded_but_does_not_serve_malloc(program, trace):
    unused = f"{LIBRARIES}/libc.so.6 {under('jemalloc')['LD_PRELOAD']}"
    with idle(program("model/heap_states.c"), "mixed", 0, env={"LD_PRELOAD": unused}) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
    assert value(trace, "SELECT allocator FROM processes") == "glibc"
    assert value(trace, "SELECT in_use_bytes FROM malloc_state") == target.printed["in_use"]["value"]


@pytest.mark.long
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_python(program, trace, tmp_path, allocator):
    command = PYTHON, PROGRAMS / "model/parsed_library.py", program("model/idle_plugin.c", "-shared", "-fPIC")
    env = under(allocator) | {"PYTHONMALLOC": "malloc", "MALLOC_CONF": NO_DECAY}
    with idle(*command, env=env) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        target.finish()
    assert target.printed.keys() >= set(FIGURES[:3])
    assert_as_it_counts(trace, target, FIGURES)
    record(tmp_path / "run.frag", *command, env=env)
    assert verdict(trace)[0] == verdict(tmp_path / "run.frag", "--at", "idle")[0] in ("pinned", "releasable")


@contextlib.contextmanager
def sparse_redis(server, folder, *tracer):
    """A server that has lost nine in ten of its keys. Gives a function that asks it for a figure."""
    def redis(*words, **options):
        return run(need("redis-cli"), "-s", folder / "socket", *words, **options).stdout

    def figure(name):
        if name == "allocator_dirty":  # to print these it makes some dirty pages active
            stats = redis("memory", "malloc-stats")
            borrowed = int(re.search(r", active: (\d+)", stats)[1]) - figure("allocator_active")
            return int(re.search(r"^ *dirty: +\S+ +(\d+)", stats, re.M)[1]) * PAGE + borrowed
        return int(re.search(rf"^{name}:(\d+)", redis("info"), re.M)[1])

    with subprocess.Popen([*tracer, server, "--port", "0", "--save", "", "--unixsocket", folder / "socket"],
                          stdout=subprocess.DEVNULL, cwd=folder,
                          env=os.environ | {"MALLOC_CONF": NO_DECAY, "JE_MALLOC_CONF": NO_DECAY}) as process:
        try:
            wait_until(lambda: "PONG" in redis("ping", status=None), "the server to start")
            redis("--pipe", input="".join(f"SET key:{n} {'v' * (100 + n % 7 * 90)}\r\n" for n in range(200000)))
            redis("--pipe", input="".join(f"DEL key:{n}\r\n" for n in range(200000) if n % 10))
            wait_until(lambda: figure("allocator_allocated") < 30 * MIB, "it to settle")
            yield figure
            redis("shutdown", "nosave")
            assert process.wait(60) == 0
        finally:
            process.terminate()


@pytest.mark.long
@pytest.mark.parametrize("name", ["redis", "valkey"])
def test_redis(trace, tmp_path, name):
    """Debian's Redis uses the shared jemalloc. Valkey has its own linked in, with other size classes."""
    server = need("redis-server") if name == "redis" else conda_env("valkey", "valkey-server") / "bin/valkey-server"
    with sparse_redis(server, tmp_path) as figure:
        def agrees():
            """It renews its figures, and shrinks its table, on a timer."""
            fragtrace("inspect", figure("process_id"), "--heap", "-o", trace)
            return row(trace, "SELECT allocated_bytes, active_bytes, dirty_bytes FROM slab_state") == {
                f"{each}_bytes": pytest.approx(figure(f"allocator_{each}"), rel=0.01) for each in FIGURES[:3]}
        wait_until(agrees, "the walk to agree with the server")
    with sparse_redis(server, tmp_path, TOOL, "record", "-o", tmp_path / "run.frag", "--") as figure:
        fragtrace("mark", figure("process_id"), "idle")
    assert verdict(trace)[0] == verdict(tmp_path / "run.frag", "--at", "idle")[0] == "pinned"
