"""Script frames, against what each interpreter says of itself, and in each output."""
import gzip
import itertools
import json

import pytest

from interpreters import INTERPRETERS, PYTHONS, RUBIES, SCRIPTS, language_of, line_marked, script_for
from support import PROGRAMS, PYTHON, SHIM, fragtrace, need, record, run, sql, value

LEAK = PROGRAMS / "diagnoses/script_leak.py"
CULPRIT = f"handle (script_leak.py:{line_marked(LEAK, 'culprit')})"


def without_repeats(frames):
    """Ruby lists a native method too, at its caller's line. Newer ones show their own Ruby code in that way."""
    frames = [frame for frame in frames if not frame[1].startswith("<internal:")]
    return [list(group)[-1] for _, group in itertools.groupby(frames, key=lambda frame: frame[1:])]


@pytest.mark.parametrize("interpreter", INTERPRETERS)
def test_frames_are_those_of_the_interpreters_own_traceback(interpreter, tmp_path):
    trace = tmp_path / "run.frag"
    output = record(trace, need(interpreter), script_for(interpreter, "places"),
                    env={"MALLOC_PERTURB_": "85", "USE_ZEND_ALLOC": "0"}).stdout
    expected = dict(map(json.loads, output.splitlines()))
    found = {}
    for frame in sql(trace, f"""SELECT size_bytes, function, file, line
            FROM (SELECT size_bytes, min(stack_id) AS stack_id
            FROM allocations WHERE size_bytes IN ({",".join(map(str, expected))}) GROUP BY 1)
            JOIN script_frames USING (stack_id) ORDER BY 1, depth"""):
        found.setdefault(frame["size_bytes"], []).append([frame["function"], frame["file"], frame["line"]])
    assert len(expected) > 30
    if language_of(interpreter) == "rb":
        found, expected = [{size: without_repeats(frames) for size, frames in each.items()}
                           for each in (found, expected)]
    assert found == expected


@pytest.mark.parametrize("python", PYTHONS)
def test_a_callback_lies_between_the_native_frames_around_it(python, tmp_path):
    trace = tmp_path / "run.frag"
    record(trace, python, SCRIPTS / "places.py")
    folded = fragtrace("export", trace, "--format", "folded", "--weight", "allocated", "-o", "-",
                       "--process", "1").stdout
    (line,) = [line for line in folded.splitlines() if line.endswith(" 70005")]
    assert line.index("<module> (places.py:") < line.index("qsort") < line.index("compare (places.py:")
    assert line.index("allocate (places.py:") < line.rindex("ffi_call")
    assert "_PyEval" not in line and "Py_RunMain" not in line
    assert value(trace, """SELECT count(*) FROM script_frames s JOIN frames f ON f.stack_id = s.stack_id
        AND f.depth = native_depth WHERE s.stack_id IN (SELECT stack_id FROM sites WHERE allocated_bytes = 70005)
        AND f.function GLOB '_PyEval_EvalFrameDefault*'""") == 3


@pytest.mark.parametrize("python", PYTHONS)
def test_one_line_is_told_apart_by_its_callers_when_nothing_else_allocates(python, tmp_path):
    script, trace = tmp_path / "turns.py", tmp_path / "run.frag"
    script.write_text("def make(): return b'x' * size\n"
                      "def first(): make()\n"
                      "def second(): make()\n"
                      "size = 70000\n"
                      "for _ in range(100): first(); second(); second()\n")
    record(trace, python, script)
    callers = sql(trace, """SELECT s.function, count(*) AS calls FROM allocations JOIN script_frames s USING (stack_id)
        WHERE size_bytes = 70033 AND depth = 1 GROUP BY 1 ORDER BY 1""")
    assert callers == [{"function": "first", "calls": 100}, {"function": "second", "calls": 200}]


@pytest.mark.parametrize("python", PYTHONS)
def test_each_line_of_a_long_module_is_right_in_any_order(python, tmp_path):
    """A block's size says which line asked for it. The lines run forwards, and then backwards."""
    lines = [f"    if turn in ({n}, {-n}): malloc(70000 + {n})" if n % 7 == 0 else "" for n in range(3, 1200)]
    lines[300:600] = [""] * 300
    script, trace = tmp_path / "long.py", tmp_path / "run.frag"
    script.write_text("\n".join(["malloc = __import__('ctypes').CDLL(None).malloc",
                                 "for turn in [*range(7, 1200, 14), *range(-1190, 0, 14)]:", *lines]))
    record(trace, python, script)
    found = sql(trace, """SELECT size_bytes - 70000 AS asked, line FROM allocations JOIN script_frames USING (stack_id)
        WHERE size_bytes BETWEEN 70000 AND 71200 AND file LIKE '%long.py' ORDER BY 1""")
    assert found == [{"asked": n, "line": n} for n, line in enumerate(lines, 3) if line]


@pytest.fixture(scope="module")
def leak(tmp_path_factory):
    trace = tmp_path_factory.mktemp("leak") / "run.frag"
    record(trace, PYTHON, LEAK)
    return trace


def test_every_output_names_the_line(leak, tmp_path):
    assert f"from {CULPRIT} is growing" in fragtrace("report", leak, "--at", "idle").stdout
    assert CULPRIT in fragtrace("diff", leak, "--from", "round#1", "--to", "idle").stdout
    assert f";{CULPRIT}" in fragtrace("export", leak, "--at", "idle", "--format", "folded", "-o", "-").stdout
    fragtrace("export", leak, "--at", "idle", "--format", "pprof", "-o", tmp_path / "heap.gz")
    assert str(LEAK).encode() in gzip.decompress((tmp_path / "heap.gz").read_bytes())


def test_function_and_frames_stay_native(leak):
    site = json.loads(fragtrace("report", leak, "--at", "idle", "--json").stdout)["verdict"]["sites"][0]
    assert site["function"] == site["frames"][0]["function"] != "handle"
    assert "_PyEval_EvalFrameDefault" in [frame["function"] for frame in site["frames"]]
    assert [frame["function"] for frame in site["mixed_frames"]] == ["handle", "<module>"]


@pytest.mark.parametrize("name", ["handle", f"script_leak.py:{line_marked(LEAK, 'culprit')}"])
def test_whatif_isolates_a_function_or_a_line(leak, name):
    assert f"isolate={name}" in fragtrace("whatif", leak, "--scenario", "glibc", "--isolate", name).stdout


def test_diff_follows_a_line_that_moved(leak, tmp_path):
    (tmp_path / LEAK.name).write_text("\n" * 100 + LEAK.read_text().replace("[:4000]", "[:5000]"))
    record(tmp_path / "run.frag", PYTHON, tmp_path / LEAK.name)
    sites = json.loads(fragtrace("diff", leak, tmp_path / "run.frag", "--at", "idle", "--json").stdout)["sites"]
    assert sites[0]["script_line"] == 100 + line_marked(LEAK, "culprit")
    assert sites[0]["live_bytes"]["change"] == 6 * 2000 * 1000


def test_a_site_is_outside_packages_and_their_launchers(tmp_path):
    package, launcher = tmp_path / "site-packages/store.py", tmp_path / "bin/store"
    for path, text in [(package, "import json\ndef keep(size): return json.dumps(' ' * size)\n"),
                       (launcher, "import store\ndef own(): return store.keep(90000)\nstore.keep(80000), own()\n")]:
        path.parent.mkdir()
        path.write_text(text)
    record(tmp_path / "run.frag", PYTHON, launcher, env={"PYTHONPATH": str(package.parent)})
    assert sql(tmp_path / "run.frag", """SELECT DISTINCT site_name FROM sites JOIN stacks USING (stack_id)
        WHERE allocations = 1 AND allocated_bytes / 100 IN (800, 900) ORDER BY allocated_bytes""") == [
        {"site_name": "keep (store.py:2)"}, {"site_name": "own (store:2)"}]


def test_a_file_that_every_package_has_is_named_with_its_package(tmp_path):
    for name, size in ("first", 80000), ("second", 90000):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text(f"kept = bytearray({size} * 200)\n")
    record(tmp_path / "run.frag", PYTHON, "-c", "import os, first, second; os._exit(0)",
           env={"PYTHONPATH": str(tmp_path)})
    sites = json.loads(fragtrace("report", "--json", tmp_path / "run.frag").stdout)["sites"]
    assert [site["script_name"] for site in sites[:2]] == [
        "<module> (second/__init__.py:1)", "<module> (first/__init__.py:1)"]
    assert "<module>  second/__init__.py:1" in fragtrace("report", tmp_path / "run.frag").stdout


def test_frames_can_be_left_out(tmp_path):
    traces = [tmp_path / f"{number}.frag" for number in range(3)]
    record(traces[0], "perl", "-e", "@x = 1 .. 9999")
    record(traces[1], "perl", "-e", "@x = 1 .. 9999", flags=["--no-scripts"])
    run("perl", "-e", "@x = 1 .. 9999",
        env={"LD_PRELOAD": str(SHIM), "FRAGTRACE_OUTPUT": str(traces[2]), "FRAGTRACE_SCRIPTS": "0"})
    assert [value(trace, "SELECT count(script_file) > 0 FROM stacks") for trace in traces] == [1, 0, 0]


@pytest.mark.parametrize("flag, name", [("-DPYTHON=\"3.8.2 (main)\"", "Python 3.8.2"),
                                        ("-DPYTHON=\"3.12.1 (main)\"", "Python 3.12.1"),
                                        ("-DRUBY=\"3.3.0\"", "Ruby 3.3.0"), ("-DPERL", "Perl 5.36"),
                                        ("-DPHP=\"3.4.33\"", "PHP 7.4.33"), ("-DPHP=\"4.4.0RC1\"", "PHP 8.4.0RC1")])
def test_an_unknown_build_gets_native_frames_and_a_note(program, tmp_path, flag, name):
    record(tmp_path / "run.frag", program("scripts/unknown_build.c", flag, "-rdynamic"), flags=["--objects"])
    assert f"a build of {name} whose frames cannot be read" in value(tmp_path / "run.frag", "SELECT text FROM notes")
    assert value(tmp_path / "run.frag", "SELECT function FROM sites WHERE allocated_bytes = 12345") == "main"


@pytest.mark.long
@pytest.mark.parametrize("interpreter", [*PYTHONS, *RUBIES, "perl"])
def test_exits_with_busy_threads(interpreter, tmp_path):
    for turn in range(20):
        record(tmp_path / "run.frag", need(interpreter), script_for(interpreter, "daemons"),
               flags=["--objects"] * (turn % 2), env={"MALLOC_PERTURB_": "85"})
    assert value(tmp_path / "run.frag", "SELECT count(*) FROM stacks WHERE script_function GLOB '*work'") > 0
