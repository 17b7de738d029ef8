"""Real programs with nothing wrong, both jobs and servers under load: the first answer names no problem."""
import json
import os
import subprocess
from pathlib import Path

import pytest

from capture import NOBODY, copy_for_anyone, launcher, start
from serving import accepts, free_port, nginx_options
from support import PROGRAMS, PYTHON, ROOT, TOOL, fragtrace, need, record, run, sql, wait_until

pytestmark = pytest.mark.long

JOBS = {
    "g++": ["g++", "-std=c++17", "-O2", "-S", "-o", "/dev/null", PROGRAMS / "diagnoses/lost_among_held.cpp"],
    "clang++": ["clang++", "-std=c++17", "-O2", "-S", "-o", "/dev/null", PROGRAMS / "diagnoses/lost_among_held.cpp"],
    "rustc": ["rustc", "-O", PROGRAMS / "capture/words.rs"],
    "pipeline": ["bash", "-c", "seq 2000000 | sort -r | xz -T2 -1 | cksum"],
    "git": ["git", "-C", ROOT, "log", "-p", "-n", "60"],
    "gdb": ["gdb", "-batch", "-readnow", "-ex", "info line main", TOOL],
    "sqlite3": ["sqlite3", ":memory:", "CREATE TABLE t AS SELECT value, hex(randomblob(20)) h "
                                       "FROM generate_series(1, 400000);"
                                       "CREATE INDEX i ON t (h); SELECT count(DISTINCT h) FROM t"],
    "jq": ["jq", "-n", "[range(150000) | {n: ., s: tostring}] | group_by(.n % 100) | map(length) | add"],
    "lua": ["lua5.4", "-e", "for _ = 1, 20 do local t = {} for n = 1, 50000 do t[n] = {n, tostring(n)} end end"],
    "perl": ["perl", "-e", "for my $round (1 .. 30) { my %seen = map { $_ => 'x' x 100 } 1 .. 20000 }"],
    "php": ["php", "-r", "for ($round = 0; $round < 20; $round++) json_decode(json_encode(range(1, 200000)));"],
    "python": [PYTHON, "-c", "import json, time\nend = time.time() + 4\n"
                             "while time.time() < end: json.loads(json.dumps([{'n': n} for n in range(5000)]))"],
    "ruby": ["ruby", "-e", "stop = Time.now + 4; (1..5000).map { |n| n.to_s * 9 }.join while Time.now < stop"],
    "node": ["node", "-e", "for (const end = Date.now() + 4000; Date.now() < end;)"
                           " JSON.parse(JSON.stringify(Array.from({length: 5000}, (_, n) => ({n}))))"],
    "java": ["java", PROGRAMS / "capture/Words.java"],
}
# Each gives its command for a folder and a port, and the page to ask for.
WEB_SERVERS = {
    "nginx": lambda folder, port: (["nginx", *nginx_options(folder, port)], "/"),
    "gunicorn": lambda folder, port: (["gunicorn", "--workers", 2, "--bind", f"127.0.0.1:{port}",
                                       "wsgiref.simple_server:demo_app"], "/"),
    "http.server": lambda folder, port: ([PYTHON, "-m", "http.server", "--bind", "127.0.0.1", port], "/"),
    "node": lambda folder, port: (["node", "-e", "require('http').createServer((asked, answer) => answer.end("
                                                 f"JSON.stringify(asked.headers))).listen({port}, '127.0.0.1')"], "/"),
    "prometheus": lambda folder, port: (["prometheus", "--config.file=/dev/null", f"--storage.tsdb.path={folder}",
                                         f"--web.listen-address=127.0.0.1:{port}"], "/metrics"),
}


def assert_no_problem(trace, *flags):
    verdict = json.loads(fragtrace("report", "--json", trace, *flags).stdout)["verdict"]
    print(verdict["title"], verdict["summary"])
    assert not verdict["problem"], verdict["summary"]


def assert_serves_without_a_problem(trace, command, port, *loads, tool=None, **options):
    server = start(*launcher("record", trace, **(tool or {})), *command, stdout=subprocess.DEVNULL,
                   stderr=subprocess.DEVNULL, cwd=trace.parent, **options)
    try:
        wait_until(lambda: accepts(port), "the server")
        for load in loads:
            wait_until(lambda: run(*load, status=None).returncode == 0, "the load to succeed")
    finally:
        server.terminate()
        server.wait(60)
    assert_no_problem(trace)


@pytest.mark.parametrize("name", JOBS)
def test_job(name, tmp_path):
    trace = tmp_path / "run.frag"
    record(trace, need(JOBS[name][0]), *JOBS[name][1:], cwd=tmp_path)
    assert_no_problem(trace)
    for process in sql(trace, "SELECT process_id FROM processes ORDER BY peak_resident_bytes DESC LIMIT 4 OFFSET 1"):
        assert_no_problem(trace, "--process", process["process_id"])


@pytest.mark.parametrize("name", WEB_SERVERS)
def test_web_server(name, open_folder):
    port = free_port()
    (command, *words), page = WEB_SERVERS[name](open_folder, port)
    assert_serves_without_a_problem(open_folder / "run.frag", [need(command), *words], port,
                                    [need("wrk"), "-t1", "-c4", "-d4", f"http://127.0.0.1:{port}{page}"])


def test_redis(tmp_path):
    port = free_port()
    assert_serves_without_a_problem(
        tmp_path / "run.frag", [need("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""], port,
        ["redis-benchmark", "-p", port, "-n", 150000, "-r", 20000, "-d", 1000, "-P", 16, "-t", "set,get,set", "-q"])


def test_postgresql(open_folder):
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("PostgreSQL is not installed; run scripts/deps ci")
    user, port = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}, free_port()
    client = [initdb.with_name("pgbench"), "-h", "127.0.0.1", "-p", port, "-U", "test"]
    run(initdb, "--no-sync", "-U", "test", "-D", "data", cwd=open_folder, **user)
    server = [initdb.with_name("postgres"), "-F", "-D", "data", "-k", "", "-h", "127.0.0.1", "-p", port]
    assert_serves_without_a_problem(open_folder / "run.frag", server, port, [*client, "-i", "postgres"],
                                    [*client, "-c4", "-T4", "postgres"], tool=copy_for_anyone(open_folder), **user)
