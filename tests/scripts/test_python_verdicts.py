"""What the report says of Python's garbage, holders and libraries, against what collecting or purging really does."""
import json
import re

import pytest

from attaching import running
from interpreters import PYTHONS
from support import MIB, PYTHON, advice, fragtrace, record, run

STEPS = """
import ctypes, gc, sys
mark = getattr(ctypes.CDLL(None), "fragtrace_mark", len)
class Step:
    def __init__(self):
        self.flux = b"x" * 100_000
        self.finish = self.__init__
def resident():
    return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) << 10
kept = []
gc.set_threshold(100_000)
for number in range(1, 601):
    kept += [Step()] * (sys.argv[1] == "keep")
    if number % 100 == 0:
        mark(b"round")
before = resident()
gc.collect()
ctypes.CDLL(None).malloc_trim(0)
print(before - resident())
"""


def verdict_of(trace, *options):
    return json.loads(fragtrace("report", trace, "--json", *options).stdout)["verdict"]


@pytest.mark.parametrize("python", PYTHONS)
def test_garbage_is_what_a_collection_frees(python, tmp_path):
    freed = int(record(tmp_path / "run.frag", python, "-c", STEPS, "drop").stdout)
    verdict = verdict_of(tmp_path / "run.frag", "--at", "round")
    assert (verdict["cause"], verdict["sites"][0]["script_line"]) == ("uncollected", 6)
    assert verdict["bytes"] == pytest.approx(freed, rel=0.1)


def test_cycles_that_are_kept_are_no_garbage(tmp_path):
    assert int(record(tmp_path / "run.frag", PYTHON, "-c", STEPS, "keep").stdout) < MIB
    verdict = verdict_of(tmp_path / "run.frag", "--at", "round")
    assert verdict["cause"] == "leak" and "gc.collect()" in advice(verdict)


@pytest.mark.parametrize("mode, cause, said", [("keep", None, "`__main__.kept` holds"),
                                               ("drop", "uncollected", "uncollected cycles -> Step.flux -> bytes")])
def test_one_look_tells_them_apart(tmp_path, mode, cause, said):
    program = STEPS.replace("before = resident()", "print('ready', flush=True); sys.stdin.read(); sys.exit()")
    with running(PYTHON, "-c", program, mode) as app:
        fragtrace("inspect", app.pid, "--heap", "--holders", "-o", tmp_path / "run.frag")
    verdict = verdict_of(tmp_path / "run.frag")
    assert verdict["cause"] == cause and said in verdict["summary"]


SURVIVORS = """
import sys
large = [b"x" * (1000 + number % 2) for number in range(10_000)]
dense = [str(number) for number in range(100_000)]
kept = [b"y" * (400 + number % 2) for number in range(300_000)][::10]
print("ready", flush=True)
sys.stdin.read()
"""


def test_one_look_blames_only_the_objects_that_pin_arenas(tmp_path):
    with running(PYTHON, "-c", SURVIVORS) as app:
        fragtrace("inspect", app.pid, "--heap", "-o", tmp_path / "run.frag")
    verdict = verdict_of(tmp_path / "run.frag")
    assert verdict["title"] == "Pinned arenas"
    count, kind = re.search(r"([\d,]+) objects (.*?) pin ", verdict["summary"]).groups()
    assert int(count.replace(",", "")) == pytest.approx(30_000, rel=0.01) and kind == "of 448 B (bytes)"
    assert "would be empty" not in advice(verdict)


PRIVATE_POOL = """
import ctypes, ctypes.util
library = ctypes.CDLL(ctypes.util.find_library("mimalloc"))
library.mi_malloc.restype = ctypes.c_void_p
blocks = [ctypes.memset(library.mi_malloc(30000), 1, 30000) for _ in range(2000)]
for block in blocks[:-1]:
    library.mi_free(ctypes.c_void_p(block))
getattr(ctypes.CDLL(None), "fragtrace_mark", len)(b"idle")
print(int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) << 10)
"""


def test_a_librarys_own_allocator_is_named_with_its_setting(tmp_path):
    slow = {"MIMALLOC_PURGE_DELAY": "100000", "MIMALLOC_DECOMMIT_DELAY": "100000"}
    before = int(record(tmp_path / "run.frag", PYTHON, "-c", PRIVATE_POOL, env=slow).stdout)
    verdict = verdict_of(tmp_path / "run.frag", "--at", "idle")
    assert "a mimalloc that libmimalloc" in verdict["summary"] and not verdict["problem"]
    after = int(run(PYTHON, "-c", PRIVATE_POOL, env=verdict["remedies"][0]["environment"]).stdout)
    assert before - after > verdict["bytes"] / 2
