"""The ledger of whichever cgroup the tests run in. tests/guest makes cgroups of its own."""
import pytest

from attaching import attached, running
from support import MIB, PYTHON, fragtrace, kernel_bytes, record, row, sql, value

# The worker shares all of its parent's 32 MiB.
FORKS = """
import os, sys
kept = bytes([1]) * (32 << 20)
if os.fork():
    print("ready", flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("way", ["inspect", "attach"])
def test_a_process_is_charged_its_share(way, tmp_path):
    trace = tmp_path / "run.frag"
    with running(PYTHON, "-c", FORKS) as service:
        if way == "inspect":
            fragtrace("inspect", service.pid, "-o", trace)
        else:
            with attached(service.pid, trace):
                pass
        share = kernel_bytes(service.pid, "smaps_rollup", "Pss_Anon")
    if value(trace, "SELECT cgroup_bytes FROM snapshots ORDER BY time_ns DESC LIMIT 1") is None:
        pytest.skip("the tests run in no memory cgroup")
    last = row(trace, "SELECT * FROM cgroup_timeline ORDER BY time_ns DESC LIMIT 1")
    ledger = {r["category"]: r["bytes"]
              for r in sql(trace, f"SELECT * FROM cgroup_ledger WHERE time_ns = {last['time_ns']}")}
    assert sum(ledger.values()) == last["charged_bytes"] and min(ledger.values()) >= 0
    assert ledger["traced"] == pytest.approx(share, abs=MIB + 0.01 * last["charged_bytes"])
    assert last["traced_processes"] == 1 and last["untraced_processes"] >= 2


def test_a_sigkill_from_a_process_is_no_kill_for_memory(tmp_path):
    trace = tmp_path / "run.frag"
    record(trace, "sh", "-c", "kill -9 $$", status=-9)
    assert not value(trace, "SELECT oom_killed FROM processes")
