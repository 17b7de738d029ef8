"""Stacks that are hard to unwind, and the ring that carries them."""
import re

import pytest

from capture import leaks, notes
from support import IS_X86, PYTHON, ROOT, need, record, run, sql, value

BUILDS = [(), ("-O0",), ("-fno-omit-frame-pointer",), ("-m32",), ("-no-pie",)]
VERIFYING = {"FRAGTRACE_VERIFY_STACKS": "1", "LD_PRELOAD": "libgcc_s.so.1"}


def stacks_through(trace, function):
    """For each leak from the function: its blocks, and the names of its frames up to main."""
    found = sql(trace, f"""SELECT blocks, (SELECT group_concat(function, ' ') FROM (SELECT function FROM frames
        WHERE stack_id = l.stack_id ORDER BY depth)) AS names FROM leaks l WHERE function = '{function}'""")
    return sorted((leak["blocks"], leak["names"].partition(" main ")[0].split()) for leak in found)


@pytest.mark.parametrize("flags", BUILDS, ids=lambda flags: "".join(flags) or "-O2")
def test_unusual_stacks(flags, traced):
    trace = traced("capture/stacks.c", flags=flags).trace
    [(_, coroutine)] = stacks_through(trace, "leak_in_coroutine")
    assert coroutine[:2] == ["leak_in_coroutine", "body_of_coroutine"] and len(coroutine) <= 3
    [(_, handler)] = stacks_through(trace, "leak_in_handler")
    assert handler[:2] == ["leak_in_handler", "on_signal"] and handler[-1] == "interrupted_by_handler"
    assert [len(names) for _, names in stacks_through(trace, "leak_when_deep")] == [302, 512]
    assert stacks_through(trace, "leak_when_realigned") == [(1, ["leak_when_realigned", "frame_realigned"])]
    assert stacks_through(trace, "leak_under_alloca") == [(3, ["leak_under_alloca", "pad_down_to"]),
                                                          (3, ["leak_under_alloca", "pad_down_to", "indirect_alloca"])]
    assert leaks(trace)["leak_over_garbage"] == (8 * 106, 8)


def route_of(size):
    """The innermost functions through which repeated_stacks.c allocates a block of this size."""
    if size >= 8192:
        return ["allocate", *[["turn_left", "turn_right"][size >> turn & 1] for turn in reversed(range(13))]]
    return {7001: ["allocate", "pad_down_to", "take_routes"],
            7002: ["allocate", "pad_down_to", "pad_from_further_down", "take_routes"],
            7003: ["allocate", "on_signal"],
            7101: ["allocate", "in_plugin1", "run_plugin"],
            7102: ["allocate", "in_plugin2", "run_plugin"]}[size]


@pytest.mark.parametrize("flags", [(), *[pytest.param((flag,), marks=pytest.mark.long)
                                         for flag in ("-fno-omit-frame-pointer", "-m32")]], ids="".join)
def test_repeated_stacks_are_never_confused(flags, program, tmp_path):
    trace, source = tmp_path / "run.frag", "capture/repeated_stacks.c"
    plugins = [program(source, *flags, f"-DPLUGIN={n}", "-shared", "-fPIC") for n in (1, 2)]
    record(trace, program(source, *flags), *plugins, env=VERIFYING)
    assert re.findall(r"(\d+) differed", notes(trace)) == ["0", "0"]
    found = sql(trace, """SELECT size_bytes, count(*) AS blocks,
        (SELECT group_concat(function, ' ') FROM (SELECT function FROM frames
         WHERE stack_id = a.stack_id ORDER BY depth)) AS names
        FROM allocations a WHERE size_bytes IN (7001, 7002, 7003, 7101, 7102) OR size_bytes BETWEEN 8192 AND 16383
        GROUP BY size_bytes, stack_id""")
    assert sum(row["blocks"] for row in found) == 4 * 3000 + 3 * 8192 + 4 * (3 * 3000 + 30)
    for row in found:
        route = route_of(row["size_bytes"])
        assert row["names"].split()[:len(route)] == route


def test_many_unusual_rules(traced):
    trace = traced("capture/many_rules.c").trace
    assert value(trace, """SELECT sum(blocks) FROM leaks JOIN frames f USING (stack_id)
                           WHERE f.function = 'main'""") == 1500
    assert notes(trace) == ""


@pytest.mark.skipif(not IS_X86, reason="here the chain of frame pointers passes over such code")
def test_stacks_that_end_early_are_noted(traced):
    flags = ("-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    assert re.search(r"About (9\d|100)% of the call stacks .* end early",
                     notes(traced("capture/faults.c", "raw-exit", flags=flags).trace))


@pytest.mark.parametrize("name", ["python", "sqlite", "bash", "make", "c++",
                                  pytest.param("clang", marks=pytest.mark.long)])
def test_every_stack_equals_a_plain_unwind(name, program, tmp_path):
    command = [program("capture/standard_library.cpp")] if name == "c++" else {
        "python": [PYTHON, "-c", "import argparse, decimal, json, ssl; json.dumps(list(range(9999)))"],
        "sqlite": ["sqlite3", ":memory:", "SELECT count(DISTINCT hex(value)) FROM generate_series(1, 9999)"],
        "bash": ["bash", "-c", "for i in {1..200}; do x+=$i; done; echo $x | sort | wc"],
        "make": ["make", "-n", "-C", ROOT, f"BUILD={tmp_path}", "SHIM32=no"],
        "clang": ["clang++", "-c", ROOT / "tests/bench/workloads/templates.cpp", "-o", "/dev/null"],
    }[name]
    record(tmp_path / "run.frag", need(command[0]), *command[1:],
           env={**VERIFYING, "PYTHONMALLOC": "malloc"})
    counts = re.findall(r"Verified (\d+) stacks .*: (\d+) differed", notes(tmp_path / "run.frag"))
    assert sum(int(verified) for verified, _ in counts) > 5000
    assert {wrong for _, wrong in counts} == {"0"}


@pytest.mark.parametrize("flags", [("-m32",), ("-fno-omit-frame-pointer",), ("-O0",)])
def test_stacks_built_on_frame_pointers_equal_a_plain_unwind(flags, program, tmp_path):
    record(tmp_path / "run.frag", program("../bench/workloads/churn.c", *flags), 2, 5000, env=VERIFYING)
    assert re.search(r"Verified 100\d\d stacks .*: 0 differed", notes(tmp_path / "run.frag"))


@pytest.mark.parametrize("name", ["ring", "order"])
def test_rings_under_thread_sanitizer(name, tmp_path):
    run(need("clang"), "-std=c11", "-D_GNU_SOURCE", "-DFRAGTRACE_ASSERTIONS", "-O1", "-g", "-fsanitize=thread",
        f"-I{ROOT}",
        ROOT / f"tests/unit/{name}_test.c", ROOT / "preload/wire/producer.c", ROOT / "preload/wire/consumer.c",
        "-o", tmp_path / "ring_test")
    # Older sanitizers cannot cope with the address randomisation of newer kernels.
    assert run("setarch", "-R", tmp_path / "ring_test").stdout == "ok\n"
