"""Python's objects by type and by holder, against a census taken inside the process."""
import json
import sqlite3

import pytest

from attaching import running
from interpreters import PYTHONS, SCRIPTS
from support import PYTHON, fragtrace, record, sql, value

APP = SCRIPTS / "holders_app.py"
PATHS = {
    "__main__.cache -> dict -> list -> Session": ("global", 3000),
    "__main__.cache -> dict -> list -> Session.payload -> bytes": ("global", 3000),
    "__main__.slotted -> list -> Slotted.row -> Row": ("global", 200),
    "__main__.Pool.idle -> list -> Idle": ("global", 300),
    "__main__.counter -> function.seen -> list -> Seen": ("global", 400),
    "__main__.queue -> collections.deque -> Queued": ("global", 700),
    "__main__.settings -> Pool -> list -> Hidden": ("global", 50),
    "__main__.chain -> Node" + ".following -> Node" * 7 + " -> ... -> Node": ("global", 992),
    "serve().rows -> list -> Local": ("thread", 500),
    "wait().waiting -> list -> Waiting": ("thread", 600),
    "uncollected cycles -> Step": ("garbage", 80),
    "uncollected cycles -> Step.flux -> bytearray -> (data)": ("garbage", 80),
}


@pytest.mark.parametrize("python", PYTHONS)
def test_types_and_holders(python, tmp_path):
    plain, scanned = tmp_path / "plain.frag", tmp_path / "scanned.frag"
    with running(python, APP) as app:
        census = json.loads(app.ask("census"))
        fragtrace("inspect", app.pid, "--heap", "-o", plain)
        fragtrace("inspect", app.pid, "--heap", "--holders", "-o", scanned)
    counted = dict(each.values() for each in sql(plain, "SELECT type, sum(blocks) FROM block_classes GROUP BY 1"))
    for name in "Session", "Slotted", "Step", "Node", "Waiting", "function", "cell":
        assert counted[name] == pytest.approx(census[name], rel=0.01), name
    found = {each["path"]: (each["kind"], each["blocks"]) for each in sql(scanned, "SELECT * FROM holders")}
    assert {path: found.get(path) for path in PATHS} == PATHS
    assert value(scanned, "SELECT coalesce(sum(bytes), 0) FROM reachability WHERE state != 'reachable'") < 20000
    fragtrace("load", scanned, "-o", tmp_path / "scanned.db")
    assert "secret" not in "".join(sqlite3.connect(tmp_path / "scanned.db").iterdump())


def test_a_recording_names_the_holder_of_a_line(tmp_path):
    program = ("import ctypes\nclass Page: pass\npages = [Page() for _ in range(100)]\n"
               "for page in pages: page.text = bytes(5000)\ndel page\nctypes.CDLL(None).fragtrace_mark(b'idle')")
    record(tmp_path / "run.frag", PYTHON, "-c", program + "\nlambda: pages[0].text", flags=["--holders"])
    assert sql(tmp_path / "run.frag", """SELECT path, sum(blocks) AS blocks
        FROM holders JOIN snapshots USING (snapshot_id) JOIN stacks USING (stack_id)
        WHERE label = 'idle' AND script_line = 4 AND bytes > 5000 GROUP BY 1""") == [
        {"path": "__main__.pages -> list -> Page.text -> bytes", "blocks": 100}]


def test_a_reference_that_was_never_released_is_lost(tmp_path):
    program = ("import ctypes, sys\nfor _ in range(1000): ctypes.pythonapi.Py_IncRef(ctypes.py_object([bytes(1000)]))\n"
               "print('ready', flush=True)\nsys.stdin.read()")
    with running(PYTHON, "-c", program) as app:
        fragtrace("inspect", app.pid, "--heap", "--holders", "-o", tmp_path / "run.frag")
    lost = value(tmp_path / "run.frag", "SELECT sum(bytes) FROM reachability WHERE state != 'reachable'")
    assert lost == pytest.approx(1000 * 1130, rel=0.1)


@pytest.mark.long
def test_a_view_holds_its_base(tmp_path):
    program = "import numpy, sys\nclips = [numpy.ones(50000)[:5] for _ in range(20)]\nprint('ready', flush=True)\n"
    with running(PYTHON, "-c", program + "sys.stdin.read()") as app:
        fragtrace("inspect", app.pid, "--heap", "--holders", "-o", tmp_path / "run.frag")
    assert sql(tmp_path / "run.frag", "SELECT path, bytes FROM holders ORDER BY bytes DESC LIMIT 1") == [
        {"path": "__main__.clips -> list -> numpy.ndarray -> numpy.ndarray -> (data)",
         "bytes": pytest.approx(20 * 400_000, rel=0.02)}]
