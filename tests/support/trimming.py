"""Running `trim`, and asking the kernel what it did."""
import json

import pytest

from support import MIB, fragtrace, kernel_bytes

KEEPING = {"MALLOC_CONF": "dirty_decay_ms:-1", "TCMALLOC_RELEASE_RATE": "0"}


def anonymous_bytes(pid):
    return kernel_bytes(pid, "smaps_rollup", "Anonymous")


def trim(pid, *flags):
    return [json.loads(line) for line in fragtrace("trim", pid, "--json", *flags).stdout.splitlines()]


def close_to(figure):
    return pytest.approx(figure, abs=2 * MIB, rel=0.05)
