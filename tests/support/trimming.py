"""Running `trim`, and asking the kernel what it did."""
import json
import re
from pathlib import Path

import pytest

from support import MIB, fragtrace

KEEPING = {"MALLOC_CONF": "dirty_decay_ms:-1", "TCMALLOC_RELEASE_RATE": "0"}


def anonymous_bytes(pid):
    return int(re.search(r"Anonymous: *(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) * 1024


def trim(pid, *flags):
    return [json.loads(line) for line in fragtrace("trim", pid, "--json", *flags).stdout.splitlines()]


def close_to(figure):
    return pytest.approx(figure, abs=2 * MIB, rel=0.05)
