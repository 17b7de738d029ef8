"""A stripped allocator that is linked in has entry points that get no hook."""
import json

import pytest

from support import LIBRARIES, fragtrace, record, row, value

JEMALLOC = LIBRARIES / "libjemalloc_pic.a"
pytestmark = pytest.mark.skipif(not JEMALLOC.exists(),
                                reason="libjemalloc-dev is not installed; run scripts/deps test")


@pytest.mark.parametrize("mode, known, status", [("free", 1, 0), ("sized", 0, 3), ("busy", 0, 3)])
def test_blocks_that_are_freed_unseen_are_not_called_leaks(program, tmp_path, mode, known, status):
    trace = tmp_path / "run.frag"
    record(trace, program("capture/sized_frees.c", JEMALLOC, "-lm", "-s"), mode)
    assert row(trace, "SELECT blocks_visible, complete FROM processes") == {"blocks_visible": known, "complete": known}
    assert "leak" not in [finding["cause"] for finding in json.loads(
        fragtrace("report", "--json", trace).stdout)["findings"]]
    assert value(trace, "SELECT count(*) FROM leaks WHERE blocks > 100") == 0
    fragtrace("check", trace, status=status)


@pytest.mark.parametrize("mode", ["many", "one"])
def test_a_release_during_a_snapshot_is_not_taken_for_unseen_frees(program, tmp_path, mode):
    trace = tmp_path / "run.frag"
    record(trace, program("capture/freed_in_bursts.c", JEMALLOC, "-lm", "-s"), mode)
    assert row(trace, "SELECT blocks_visible, complete FROM processes") == {"blocks_visible": 1, "complete": 1}
