"""Growth that no single stack shows, and what each stack has in RAM."""
import subprocess
from pathlib import Path

import pytest

import trace_writer as tw
from support import MIB, PROGRAMS, PYTHON, TOOL, fragtrace, need, record, sql, value

UNIT = 8192
GROUPS = "SELECT scope, name, sum(bytes_per_mark) AS rate FROM growing_stacks GROUP BY 1, 2 ORDER BY 1, 2"


def rounds(path, histories):
    """`histories` maps (function, caller, variant) to the units that the stack has live at each mark."""
    trace, stacks, frames = tw.Trace(), [], 0
    for *names, _ in histories:
        for name in names:
            frames += 1
            trace.sized(tw.SYMBOL, name)
            trace.sized(tw.FRAME, 0, 0x1000 * frames, frames)
        stacks.append(trace.sized(tw.STACK, 0, 2, frames, frames - 1))
    trace.process()
    trace.map_heap(64 * len(stacks))
    for step in zip(*histories.values()):
        for index, (stack, units) in enumerate(zip(stacks, step)):
            trace.heap(tw.MALLOC, tw.HEAP + index * 64 * tw.PAGE, stack, units * UNIT, 0)
        trace.snapshot(tw.MARK, [True] * 64 * len(stacks), "round")
    trace.end_process()
    return trace.save(path)


def groups(path, histories):
    return [tuple(row.values()) for row in sql(rounds(path / "run.frag", histories), GROUPS)]


def from_round(first):
    return [int(step >= first) for step in range(8)]


def test_plateaus_of_one_function_add_up_to_growth(tmp_path):
    assert groups(tmp_path, {("keep", "serve", n): from_round(n) for n in range(8)}) == [("function", "keep", UNIT)]
    assert value(tmp_path / "run.frag", "SELECT group_concat(DISTINCT verdict) FROM growth") == "plateau"
    fragtrace("check", "--no-growth", tmp_path / "run.frag", status=1)


def test_plateaus_of_one_caller_add_up_to_growth(tmp_path):
    assert groups(tmp_path, {(f"keep{n}", "serve", 0): from_round(n) for n in range(8)}) == [("caller", "serve", UNIT)]


def test_memory_that_moves_between_stacks_is_no_growth(tmp_path):
    assert groups(tmp_path, {("keep", "serve", n): [int(step == n) for step in range(8)] for n in range(8)}) == []
    fragtrace("check", "--no-growth", tmp_path / "run.frag")


def test_a_growing_stack_does_not_accuse_its_neighbour(tmp_path):
    histories = {("keep", "serve", 0): range(8), ("keep", "serve", 1): [3 * n for n in from_round(5)]}
    assert groups(tmp_path, histories) == [("stack", "keep", UNIT)]


def test_resident_bytes_are_the_requested_ones_on_resident_pages(tmp_path):
    trace = tw.Trace()
    table, entry = trace.site("table"), trace.site("record")
    trace.process()
    trace.map_heap(6)
    trace.heap(tw.MALLOC, tw.HEAP + 96, table, 4 * tw.PAGE, 16)
    trace.heap(tw.MALLOC, tw.HEAP + 5 * tw.PAGE - 1000, entry, 3000, 8)
    trace.snapshot(tw.LAST, [True, False, True, False, False, True])
    trace.end_process()
    rows = sql(trace.save(tmp_path / "run.frag"), "SELECT function, resident_bytes FROM site_usage")
    assert dict(row.values() for row in rows) == {"table": 2 * tw.PAGE - 96, "record": 2000}


def test_resident_bytes_add_up_to_the_ledgers_live_bytes(traced):
    rows = sql(traced("scenarios/survivors.c", "64").trace,
               """SELECT bytes, (SELECT total(resident_bytes) FROM site_usage u WHERE u.snapshot_id = l.snapshot_id)
                  AS sites FROM ledger l WHERE category = 'live'""")
    assert max(row["bytes"] for row in rows) > MIB and all(row["bytes"] == row["sites"] for row in rows)


@pytest.mark.long
@pytest.mark.parametrize("flags", [[], ["--perf-basic-prof", "--interpreted-frames-native-stack"]])
def test_buffers_that_node_keeps_are_growth(tmp_path, flags):
    trace = tmp_path / "run.frag"
    with subprocess.Popen([TOOL, "record", "-o", trace, "--", need("node"), *flags, PROGRAMS / "store/uploads.js"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, cwd=tmp_path) as node:
        for pid in map(int, node.stdout):
            fragtrace("mark", pid, "round")
            node.stdin.write(b"\n")
    Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    fragtrace("check", "--no-growth", trace, status=1)
    fastest = max(sql(trace, GROUPS), key=lambda row: row["rate"])
    assert fastest["rate"] == pytest.approx(25 * MIB, rel=0.05)
    assert not flags or fastest["name"] in ("keepUpload", "(anonymous)")


def test_a_script_that_leaks_by_changing_paths_is_judged_by_its_line(tmp_path):
    script = tmp_path / "serve.py"
    script.write_text("""import ctypes
kept, mark = [], ctypes.CDLL(None).fragtrace_mark
def dispatch(depth):
    return dispatch(depth - 1) if depth else kept.append(bytearray(1 << 20))
for depth in range(8):
    dispatch(depth)
    mark(b"round")
""")
    record(tmp_path / "run.frag", PYTHON, script)
    fastest = max(sql(tmp_path / "run.frag", GROUPS), key=lambda row: row["rate"])
    assert fastest == {"scope": "script_site", "name": f"{script}:4", "rate": pytest.approx(MIB, rel=0.01)}
