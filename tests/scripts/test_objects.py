"""Python's small objects, sampled and with --objects, against tracemalloc, the kernel, and its remedy applied."""
import contextlib
import http.client
import json
import socket
import subprocess

import pytest

from attaching import attached, running
from interpreters import PYTHONS, SCRIPTS, line_marked
from support import LIBRARIES, MIB, PYTHON, TOOL, fragtrace, need, record, row, run, sql, value, wait_until

BURST = """
import array, ctypes, sys
mark, seen = ctypes.CDLL(None).fragtrace_mark if len(sys.argv) > 2 else len, array.array("q", range(1000))
kept = []
def burst():
    rows = []
    for number in range(300_000):
        rows.append(str(number).rjust(40))
        if number % 1000 == 0 and sys.argv[1] == "objects":
            kept.append(str(number).ljust(40))
        elif number % 1000 == 0:
            seen.append(number)
burst()
mark(b"idle")
print(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])
"""


@pytest.mark.parametrize("python", PYTHONS)
def test_survivors_pin_what_the_remedy_saves(python, tmp_path):
    trace = tmp_path / "run.frag"
    record(trace, python, "-c", BURST, "objects", "traced", flags=["--objects"])
    verdict = json.loads(fragtrace("report", trace, "--at", "idle", "--json").stdout)["verdict"]
    assert (verdict["cause"], verdict["sites"][0]["script_line"]) == ("survivors", 10)
    before, after = [1024 * int(run(python, "-c", BURST, form).stdout) for form in ("objects", "array")]
    assert verdict["sites"][0]["sole_bytes"] == pytest.approx(before - after, abs=3 * MIB)
    assert [remedy["call"] for remedy in verdict["remedies"]] == [None, None]
    totals = row(trace, """SELECT (SELECT sum(pinned_bytes) FROM pinned WHERE snapshot_id = l.snapshot_id) AS stacks,
        (SELECT sum(pinned_bytes) FROM pages WHERE snapshot_id = l.snapshot_id) AS pages, bytes, unmatched_frees
        FROM ledger l JOIN snapshots USING (snapshot_id) JOIN processes USING (process_id)
        WHERE label = 'idle' AND category = 'pinned'""")
    assert totals["stacks"] == totals["pages"] == totals["bytes"] and totals["unmatched_frees"] == 0


@pytest.mark.parametrize("python", PYTHONS)
def test_the_default_sample_estimates_what_objects_measures(python, tmp_path):
    figures = """SELECT object_rate, objects, unmatched_frees, l.bytes AS pinned,
        (SELECT sum(pinned_bytes) FROM pinned WHERE snapshot_id = l.snapshot_id) AS stacks,
        (SELECT sum(allocations) FROM sites JOIN stacks USING (stack_id) WHERE script_line = 8) AS allocations
        FROM ledger l JOIN snapshots USING (snapshot_id) JOIN processes USING (process_id)
        WHERE label = 'idle' AND category = 'pinned'"""
    traces = tmp_path / "sampled.frag", tmp_path / "exact.frag"
    for trace, flags in zip(traces, ([], ["--objects"])):
        record(trace, python, "-c", BURST, "objects", "traced", flags=flags)
    sampled, exact = [row(trace, figures) for trace in traces]
    assert [(each["object_rate"], each["objects"]) for each in (sampled, exact)] == [(16, 0), (1, 1)]
    assert sampled["unmatched_frees"] == 0 and sampled["stacks"] == sampled["pinned"]
    assert sampled["pinned"] == pytest.approx(exact["pinned"], rel=0.05)
    assert sampled["allocations"] == pytest.approx(exact["allocations"], rel=0.03)
    verdict = json.loads(fragtrace("report", traces[0], "--at", "idle", "--json").stdout)["verdict"]
    assert (verdict["cause"], verdict["sites"][0]["script_line"]) == ("survivors", 10)


KEEPER = """
import sys
kept = []
print("ready", flush=True)
for line in sys.stdin:
    for number in range(int(line)):
        kept.append(str(number).rjust(40))
    print(sys._debugmallocstats(), flush=True)
"""


@pytest.mark.parametrize("python", PYTHONS)
def test_attach_follows_every_new_object_and_leaves_pymalloc_as_it_was(python, tmp_path):
    with open(tmp_path / "statistics", "w") as statistics, running(python, "-c", KEEPER, stderr=statistics) as keeper:
        for flags in ["--objects"], ["--objects", "--sample", "64"]:
            with attached(keeper.pid, tmp_path / "run.frag", *flags):
                keeper.ask(20000)
            assert value(tmp_path / "run.frag", """SELECT sum(u.live_blocks)
                FROM site_usage u JOIN stacks USING (stack_id) JOIN snapshots USING (snapshot_id)
                WHERE kind = 'end' AND script_line = 7""") == pytest.approx(20000, abs=70)
        keeper.ask(0)
    # Python prints this only while nothing wraps pymalloc.
    assert (tmp_path / "statistics").read_text().count("arenas allocated total") == 1


@pytest.mark.parametrize("allocator, noted", [("pymalloc", False), ("malloc", False), ("debug", True)])
def test_another_allocator_is_left_alone(tmp_path, allocator, noted):
    record(tmp_path / "run.frag", PYTHON, "-c", "pass", flags=["--objects"], env={"PYTHONMALLOC": allocator})
    assert value(tmp_path / "run.frag", "SELECT count(*) FROM notes WHERE text LIKE '%plain pymalloc%'") == noted
    assert (value(tmp_path / "run.frag", "SELECT allocations FROM processes") < 10000) == noted


@pytest.mark.long
def test_objects_are_recorded_where_an_allocator_is_linked_in(program, trace):
    asking = "import sysconfig; print(*sysconfig.get_config_vars('INCLUDEPY', 'LIBPL', 'LIBRARY'))"
    headers, folder, library = run(PYTHON, "-c", asking).stdout.split()
    python = program("scripts/python_main.c", "-isystem", headers, "-no-pie", "-rdynamic", f"{folder}/{library}",
                     LIBRARIES / "libjemalloc_pic.a", "-lm", "-lz", "-lexpat")
    script = ("import ctypes, sys\nmark = ctypes.CDLL(None).fragtrace_mark\nmark(b'before')\n"
              "before = sys.getallocatedblocks()\nkept = [str(n) for n in range(200_000)]\n"
              "mark(b'after')\nprint(sys.getallocatedblocks() - before)")
    made = int(record(trace, python, "-c", script, flags=["--objects"], env={"PYTHONHOME": "/usr"}).stdout)
    assert value(trace, "SELECT allocator FROM processes") == "jemalloc"
    before, after = [value(trace, f"SELECT live_blocks FROM snapshots WHERE label = '{label}'")
                     for label in ("before", "after")]
    assert after - before == pytest.approx(made, rel=0.001)


@pytest.mark.parametrize("python", PYTHONS)
def test_only_an_extensions_objects_keep_their_native_callers(python, program, trace):
    """The two take turns, and end in the same functions of the interpreter."""
    script = ("import ctypes, sys\nmake, text = ctypes.PyDLL(sys.argv[1]).make_object, b'x' * 999\n"
              "for _ in range(1000): make(333); text[:355]")
    record(trace, python, "-c", script, program("scripts/extension.c", "-shared", "-fPIC"), flags=["--objects"])
    found = sql(trace, """SELECT size_bytes - 33 AS length, count(*) AS objects,
            sum(EXISTS (SELECT 1 FROM frames f WHERE f.stack_id = a.stack_id AND function = 'make_object')) AS named,
            sum((SELECT count(*) FROM frames f WHERE f.stack_id = a.stack_id AND NOT inlined) = 1) AS short
        FROM allocations a JOIN script_frames USING (stack_id)
        WHERE length IN (333, 355) AND depth = 0 AND file = '<string>' AND line = 3 GROUP BY 1""")
    assert found == [{"length": 333, "objects": 1000, "named": 1000, "short": 0},
                     {"length": 355, "objects": 1000, "named": 0, "short": 1000}]


@pytest.mark.long
@pytest.mark.parametrize("python", PYTHONS)
def test_lines_agree_with_tracemalloc(python, tmp_path):
    trace = tmp_path / "run.frag"
    program = SCRIPTS / "against_tracemalloc.py"
    expected = json.loads(run(python, "-B", "-X", "tracemalloc", program).stdout)
    record(trace, python, "-B", program, flags=["--objects"])
    found = {(line["file"], line["line"]): line["bytes"] for line in sql(trace, """
        SELECT file, coalesce(line, 0) AS line, sum(u.live_bytes) AS bytes
        FROM snapshots CROSS JOIN site_usage u USING (snapshot_id) CROSS JOIN script_frames USING (stack_id)
        WHERE label = 'done' AND depth = 0 GROUP BY 1, 2""")}
    total = sum(size for _, _, size in expected)
    agreed = sum(min(size, found.get((file, line), 0)) for file, line, size in expected)
    print(f"{agreed} bytes agree, of {total} and {sum(found.values())}")
    assert total > 3 * MIB and agreed >= 0.95 * total
    assert sum(found.values()) < total + MIB  # tracemalloc misses the first modules


@contextlib.contextmanager
def gunicorn(folder, *prefix):
    """Serves service.py; gives a function that makes one request and returns the answer."""
    def get(page):
        connection = http.client.HTTPConnection("service")
        connection.sock = socket.socket(socket.AF_UNIX)
        wait_until(lambda: connection.sock.connect_ex(str(folder / "socket")) == 0, "gunicorn to listen")
        with contextlib.closing(connection):
            connection.request("GET", page)
            return connection.getresponse().read()

    with subprocess.Popen([*prefix, PYTHON, "-B", need("gunicorn"), "--threads", "4", "--bind",
                           f"unix:{folder}/socket", "--chdir", SCRIPTS, "service"]) as server:
        try:
            yield get
        finally:
            server.terminate()


@pytest.mark.long
def test_a_running_workers_leak_has_a_type_a_holder_and_a_line(tmp_path):
    walked, traced = tmp_path / "walked.frag", tmp_path / "traced.frag"
    with gunicorn(tmp_path) as get:
        for _ in range(100):
            get("/visit")
        pid, census = json.loads(get("/census"))
        fragtrace("inspect", pid, "--heap", "--holders", "-o", walked)
        with attached(pid, traced):
            for _ in range(100):
                get("/visit")
    counted = dict(each.values() for each in sql(walked, "SELECT type, sum(blocks) FROM block_classes GROUP BY 1"))
    for name in "Visit", "function", "cell", "module":
        assert counted[name] == pytest.approx(census[name], rel=0.01), name
    assert value(walked, "SELECT type FROM block_classes ORDER BY blocks DESC LIMIT 1") == "Visit"
    assert value(walked, "SELECT blocks FROM holders WHERE path = 'service.VISITS -> dict -> list -> Visit'") == 100_000
    assert row(traced, """SELECT script_line, sum(u.live_blocks) AS blocks
        FROM site_usage u JOIN stacks USING (stack_id)
        JOIN snapshots USING (snapshot_id) WHERE kind = 'end' AND script_line IS NOT NULL
        GROUP BY script_site ORDER BY sum(u.live_bytes) DESC LIMIT 1""") == {
        "script_line": line_marked(SCRIPTS / "service.py", "visit"), "blocks": pytest.approx(100_000, rel=0.05)}


@pytest.mark.long
def test_two_leaks_under_gunicorn(tmp_path):
    trace = tmp_path / "run.frag"
    with gunicorn(tmp_path, TOOL, "record", "-o", trace, "--") as get:
        for page in (["/"] * 40 + ["/mark"]) * 6:
            assert get(page) == b"done"
    verdict = json.loads(fragtrace("report", trace, "--at", "round", "--json").stdout)["verdict"]
    assert verdict["cause"] == "leak"
    assert [(site["script_file"], site["script_line"]) for site in verdict["sites"][:2]] == [
        (str(SCRIPTS / "service.py"), line_marked(SCRIPTS / "service.py", name)) for name in ("array", "small")]
