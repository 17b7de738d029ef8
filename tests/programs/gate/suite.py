"""A pytest suite with a few tests that leak, among many that only look as if they might."""
import ctypes
import functools
import logging
import pathlib
import subprocess
import unittest
import warnings

import pytest

kept, log, seen = [], bytearray(), set()


def remember():
    kept.append([str(n) * 9 for n in range(100, 220)])  # line of objects


def test_leaks_objects():
    remember()


def test_leaks_into_one_buffer():
    log.extend(bytes(10000))  # line of buffer


def test_leaks_natively():
    ctypes.CDLL(None).malloc(10000)  # line of malloc


@pytest.mark.fragtrace_skip
def test_known_leak():
    remember()


@functools.lru_cache(maxsize=12)
def cached(key):
    return bytes(20000)


def test_fills_a_cache():
    cached(object())


def test_leaves_cycles():
    cycle = [bytes(50000)]
    cycle.append(cycle)


def test_is_noisy(caplog, tmp_path, record_property):
    (tmp_path / "new").mkdir()
    print("x" * 20000)
    logging.warning("y" * 20000)
    warnings.warn("z" * 20000)
    record_property("large", "w" * 20000)


def test_passes_once():
    assert not seen
    seen.add(1)


@pytest.fixture(scope="module")
def database():
    with pathlib.Path("events").open("a") as events:
        events.write("up ")
        yield
        events.write("down")


class TestCases(unittest.TestCase):
    def test_plainly(self):
        self.large = bytes(50000)


def documented():
    """
    >>> len(documented())
    20000
    """
    return bytes(20000)


def test_starts_a_program_that_dies(database):
    assert subprocess.run(["sh", "-c", "kill -9 $$"]).returncode != 0
