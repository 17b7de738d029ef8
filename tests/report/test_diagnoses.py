"""The programs in tests/programs/diagnoses: each states its right verdict, and its remedies are applied for real."""
import json
import runpy

import pytest

from conda import conda_env
from support import (HAS_MIMALLOC_3, PROGRAMS, TOOL, fragtrace, need_glibc_that_wastes_aligned_holes,
                     need_readable_ruby, record)

FOLDER = PROGRAMS / "diagnoses"
RUNNER = runpy.run_path(str(FOLDER / "run"))
DIAGNOSED = sorted(path.name for path in FOLDER.glob("*.*"))
# Each with the argument or the variable that cures it.
CURED = [
    ("aligned_holes.c", "fix"),
    ("aligned_holes.c", "pool"),
    ("aligned_tensors.c", "fix"),
    ("arena_shrunk.c", "MALLOC_TRIM_THRESHOLD_=131072"),
    ("arena_turns.c", "MALLOC_ARENA_MAX=1"),
    ("deleted_spool.c", "fix"),
    ("huge_after_trim.c", "fix"),
    ("huge_refill.c", "fix"),
    ("idle_decay.c", "MALLOC_CONF=dirty_decay_ms:0"),
    ("linked_jemalloc.c", "MALLOC_CONF=dirty_decay_ms:0"),
    ("large_buffers.c", "MALLOC_MMAP_THRESHOLD_=131072"),
    ("limit_sized_table.c", "fix"),
    ("locked_stacks.c", "fix"),
    ("locked_table.c", "fix"),
    ("memfd_leak.c", "fix"),
    ("padded_tops.c", "MALLOC_TOP_PAD_=131072"),
    ("remote_consumers.c", "fix"),
    ("session_survivors.c", "fix"),
    ("shared_leak.c", "fix"),
    ("shrunk_replies.c", "fix"),
    ("thread_caches.c", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0"),
    ("unbounded_queue.rs", "fix"),
    ("unjoined_requests.cpp", "fix"),
    ("unjoined_threads.c", "fix"),
]
ON_RUNTIMES = {"script_arrow_pool.py", "script_backpressure.js", "script_cyclic_garbage.py", "script_numpy_views.py",
               "script_direct_buffers.java", "script_native_garbage.rb", "script_pending_waiters.py",
               "script_libxml_errors.php", "cgo_strings.go"}
SLOW = {*ON_RUNTIMES,
        "arena_addresses.c", "killed_growing.c", "shared_leak.c", "shrunk_blocks.c", "sysv_leak.c",
        "shrunk_replies.c", "unjoined_threads.c", "unjoined_requests.cpp", "script_leak.rb", "script_survivors.py",
        "unbounded_queue.rs", "free_only_thread.c"}
# These give their first answer in the ordinary tests too.
FIRST_AND_QUICK = {"arena_turns.c", "cleared_messages.cpp", "limit_sized_table.c", "script_survivors.pl"}


def case(name, *rest, slow=False):
    return pytest.param(name, *rest, marks=[pytest.mark.long] if slow or name in SLOW else [])


@pytest.mark.parametrize("name, first", [*(case(name, False) for name in DIAGNOSED),
                                         *(case(name, True, slow=name not in FIRST_AND_QUICK) for name in DIAGNOSED)])
def test_diagnosis(name, first, tmp_path, monkeypatch):
    source = FOLDER / name
    if "libmimalloc.so.3" in RUNNER["field"](source, "env"):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(conda_env("mimalloc3", "mimalloc=3") / "lib"))
    if reason := RUNNER["reason_to_skip"](source, first):
        pytest.skip(reason)
    if name.startswith("aligned_"):
        need_glibc_that_wastes_aligned_holes()
    elif name.endswith(".rb"):
        need_readable_ruby()
    elif name.startswith("remote_") and HAS_MIMALLOC_3:  # there the pages only await a purge
        text, source = source.read_text(), tmp_path / "changed" / name
        source.parent.mkdir()
        source.write_text(text.replace(".so.2", ".so.3").replace("cause: remote_frees", "cause: decay"))
    assert RUNNER["faults"](source, str(tmp_path), str(TOOL), first) == []


@pytest.mark.parametrize("name, cure", [case(*pair) for pair in CURED])
def test_the_cured_form_has_no_problem(name, cure, tmp_path):
    source, trace = FOLDER / name, tmp_path / "run.frag"
    words = [*RUNNER["field"](source, "env").split(), cure]
    if HAS_MIMALLOC_3:
        words = [word.replace("libmimalloc.so.2", "libmimalloc.so.3") for word in words]
    variables = dict(word.split("=", 1) for word in words if "=" in word)
    command = RUNNER["build"](source, str(tmp_path), variables, False)
    record(trace, *command, *[word for word in words if "=" not in word], env=variables)
    when = RUNNER["field"](source, "at") or "idle"
    report = json.loads(fragtrace("report", "--json", trace, *(["--at", when] if when != "default" else [])).stdout)
    assert not report["verdict"]["problem"], report["verdict"]["summary"]
