"""Each guest is the system that the manual says it is."""
import os
from pathlib import Path

import pytest

from systemd_units import unit


def read(path):
    return Path(path).read_text()


@pytest.mark.only_in("systemd")
def test_the_new_system():
    assert "[always]" in read("/sys/kernel/mm/transparent_hugepage/enabled")
    assert "/dev/vdb" in read("/proc/swaps") and "yama" in read("/sys/kernel/security/lsm")
    with unit("sleep", "1000", MemoryMax="64M") as service:
        assert read(service.cgroup() / "memory.max") == f"{64 << 20}\n"


@pytest.mark.only_in("old-kernel")
def test_the_old_system():
    assert os.uname().release.startswith("5.10.")
    with unit("sleep", "1000", MemoryMax="64M") as service:
        assert read(service.cgroup() / "memory.limit_in_bytes") == f"{64 << 20}\n"
