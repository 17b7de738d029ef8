"""Many threads and many processes, each traced exactly."""
import pytest

from capture import is_whole, leaks
from support import MIB, sql, value


def test_a_thousand_live_threads(traced):
    result = traced("capture/crowd.c", "live-threads", "1000")
    assert leaks(result.trace) == {"leak_once": (100 * 1000, 1000)} and is_whole(result.trace)
    size = value(result.trace, "SELECT virtual_bytes + tracer_virtual_bytes FROM snapshots WHERE label = 'all'")
    assert size == result.printed["all"]["virtual"]


@pytest.mark.parametrize("count", [3000, pytest.param(100000, marks=pytest.mark.long)])
def test_short_lived_threads_reuse_their_rings(count, traced):
    trace = traced("capture/crowd.c", "short-threads", str(count)).trace
    assert leaks(trace) == {"leak_once": (100 * count, count)} and is_whole(trace)
    first, last = sql(trace, "SELECT tracer_virtual_bytes AS size FROM snapshots WHERE kind = 'mark' ORDER BY time_ns")
    assert first == last and last["size"] < 10 * MIB


@pytest.mark.parametrize("kind", ["processes", "programs"])
@pytest.mark.parametrize("count", [100, pytest.param(2000, marks=pytest.mark.long)])
def test_short_lived_processes(kind, count, traced):
    trace = traced("capture/crowd.c", kind, str(count)).trace
    assert leaks(trace) == {"leak_once": (100 * count, count)} and is_whole(trace)
    assert value(trace, "SELECT count(*) FROM processes WHERE parent_id = 1 AND exit_status = 0") == count
