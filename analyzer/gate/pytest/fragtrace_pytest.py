"""The pytest plugin that `fragtrace check --per-test` loads. PYTEST_DONT_REWRITE

It repeats each test that passes, and asks the recorder whether the live bytes keep rising. Where they do, it sets
marks, between which the gate finds the lines that are to blame. It tells the gate of each test in a line of JSON.
"""
from __future__ import annotations

import ctypes
import gc
import json
import os
import struct
import sys
import warnings
from _socket import AF_UNIX, SOCK_SEQPACKET, socket  # some suites replace socket.socket
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

# The numbers of runs after which memory is measured. Each stretch is as long as all before it, so that a buffer which
# doubles when it is full grows in every one.
CHECKPOINTS = 2, 4, 8, 16, 32
FIRST_MARK = 8

# From schema/control.h: a request for counters, and the status and live_usable_bytes of its reply.
CONTROL_VERSION, CONTROL_COUNTERS = 1, 3
REQUEST, REPLY = struct.Struct("=III1024x"), struct.Struct("=I44xQ")


class Repeater:
    def __init__(self, session: str, setting: str) -> None:
        tolerance_bytes, most_examined, results = setting.split(":", 2)
        self.address = "\0fragtrace-" + session
        self.results = os.open(results, os.O_WRONLY | os.O_APPEND)
        self.tolerance_bytes, self.left_to_examine = int(tolerance_bytes), int(most_examined)
        self.mark = ctypes.CDLL(None).fragtrace_mark
        self.tests = 0

    def live_bytes(self) -> int:
        # The interpreter's cache of attributes keeps thousands of names alive, and fills slowly.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        gc.collect()
        connection = socket(AF_UNIX, SOCK_SEQPACKET)
        try:
            connection.settimeout(None)
            connection.connect(self.address)
            connection.send(REQUEST.pack(CONTROL_VERSION, CONTROL_COUNTERS, os.getpid()))
            status, live_bytes = REPLY.unpack(connection.recv(REPLY.size))
        finally:
            connection.close()
        if status != 0:
            raise ConnectionError("fragtrace is no longer recording this process")
        return int(live_bytes)

    def judge(self, run_again: Repetition) -> dict[str, Any]:
        """The first run has filled caches, and has released what the test before it left."""
        runs, before, marks = 1, self.live_bytes(), []
        for checkpoint in CHECKPOINTS:
            for _ in range(runs, checkpoint):
                if not run_again():
                    return {"outcome": "unrepeatable"}
            now = self.live_bytes()
            # Early on, a fall may be a late release that hides a leak.
            gain = abs(now - before) if checkpoint < FIRST_MARK else now - before
            if gain <= self.tolerance_bytes * (checkpoint - runs):
                return {"outcome": "steady"}
            if checkpoint >= FIRST_MARK:
                if self.left_to_examine == 0:
                    return {"outcome": "unexamined"}
                label = f"test {self.tests} after {checkpoint} runs"
                self.mark(label.encode())
                marks.append({"label": label, "runs": checkpoint})
            runs, before = checkpoint, now
        self.left_to_examine -= 1
        return {"outcome": "growing", "marks": marks}

    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> bool:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self.tests += 1
        again = Repetition(item)
        # With the parent as the next item, the fixtures of the class, the module and the session stay up.
        reports = runtestprotocol(item, log=False, nextitem=item.parent)
        for report in reports[:-1]:
            item.ihook.pytest_runtest_logreport(report=report)
        if item.get_closest_marker("fragtrace_skip") or not all(report.passed for report in reports):
            result: dict[str, Any] = {"outcome": "skipped"}
        else:
            # Frozen, the objects that exist by now cost a collection nothing.
            gc.collect(1)
            gc.freeze()
            try:
                result = self.judge(again)
            finally:
                gc.unfreeze()
        os.write(self.results, json.dumps({"test": item.nodeid, "pid": os.getpid(), **result}).encode() + b"\n")
        item.ihook.pytest_runtest_logreport(report=tear_down_rest(item, nextitem) or reports[-1])
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


class Repetition:
    """Runs a test with its fixtures, and drops what pytest would keep of that run."""

    def __init__(self, item: Any) -> None:
        self.item = item
        self.doctest_names = dict(item.dtest.globs) if hasattr(item, "dtest") else None

    def __call__(self) -> bool:
        item = self.item
        if self.doctest_names is not None:
            item.dtest.globs = dict(self.doctest_names)
        lengths = [(kept, len(kept)) for kept in (item._report_sections, item.user_properties, item.own_markers)]
        finalisers = [(kept, len(kept)) for kept in finaliser_lists(item)]
        with warnings.catch_warnings(record=True):
            reports = runtestprotocol(item, log=False, nextitem=item.parent)
        for kept, length in lengths:
            del kept[length:]
        for kept, length in finalisers:
            kept[length:] = [each for each in kept[length:] if not ends_a_fixture(each)]
        return all(report.passed for report in reports)


def finaliser_lists(item: Any) -> list[list[Any]]:
    fixtures = item._fixtureinfo.name2fixturedefs.values() if hasattr(item, "_fixtureinfo") else []
    return [*(finalisers for finalisers, _ in item.session._setupstate.stack.values()),
            *(fixture._finalizers for same_name in fixtures for fixture in same_name)]


def ends_a_fixture(finaliser: Any) -> bool:
    """pytest adds such a finaliser at each use of a fixture, and the first one is enough."""
    name = getattr(getattr(finaliser, "func", finaliser), "__qualname__", "")
    return name == "FixtureDef.finish" or "._schedule_finalizers." in name


def tear_down_rest(item: Any, nextitem: Any) -> Any:
    """Ends the wider fixtures that the next test does not share. Returns a report if that fails."""
    def tear_down() -> None:
        item.session._setupstate.teardown_exact(nextitem)

    call = pytest.CallInfo.from_call(tear_down, "teardown", reraise=KeyboardInterrupt)
    return call.excinfo and pytest.TestReport.from_item_and_call(item, call)


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "fragtrace_skip: `fragtrace check --per-test` neither repeats nor judges it")
    # A pytest that a test starts is a part of that test.
    if "FRAGTRACE_PER_TEST" not in os.environ or "PYTEST_CURRENT_TEST" in os.environ:
        return
    if int(pytest.__version__.split(".")[0]) < 7:
        raise pytest.UsageError("fragtrace check --per-test needs pytest 7 or later")
    if "FRAGTRACE_SESSION" in os.environ and hasattr(ctypes.CDLL(None), "fragtrace_mark"):
        config.pluginmanager.register(Repeater(os.environ["FRAGTRACE_SESSION"], os.environ["FRAGTRACE_PER_TEST"]))
