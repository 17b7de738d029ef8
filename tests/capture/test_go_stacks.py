"""Stacks that go on from C into the goroutine that called it."""
import pytest

from capture import notes
from support import PROGRAMS, need, record, run, sql


@pytest.mark.long
def test_stacks_are_those_that_go_reports(tmp_path):
    def own(names):
        return [name for name in names if name.startswith("main.") and not name.startswith("main._")]

    trace, command = tmp_path / "run.frag", tmp_path / "goroutines"
    run(need("go"), "build", "-o", command, PROGRAMS / "capture/goroutines.go", timeout=600)
    lines = [line.split() for line in record(trace, command).stdout.splitlines()]
    found = sql(trace, """SELECT size_bytes, s.function,
        (SELECT group_concat(function, ' ') FROM (SELECT function FROM frames
         WHERE stack_id = a.stack_id ORDER BY depth)) AS names
        FROM allocations a JOIN stacks s USING (stack_id) WHERE size_bytes BETWEEN 70001 AND 70003""")
    assert len(lines) == 3 and {row["function"] for row in found} == {"main.allocate"}
    assert {row["size_bytes"]: own(row["names"].split()) for row in found} == {
        int(size): own(names) for size, *names in lines}
    assert notes(trace) == ""
