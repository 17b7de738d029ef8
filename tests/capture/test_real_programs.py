"""Real programs behave the same traced as untraced, and their traces are complete."""
import json
import os
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest

from capture import NOBODY, copy_for_anyone, is_whole, launcher, start
from serving import accepts, free_port, nginx_options
from support import PROGRAMS, PYTHON, ROOT, fragtrace, kernel_bytes, need, record, run, value, wait_until

GIT = """export GIT_AUTHOR_DATE='2020-01-01 0:0Z' GIT_COMMITTER_DATE='2020-01-01 0:0Z'; set -e; git init -q .
for i in 1 2 3; do seq $i 9999 > file$i; git add .
git -c user.name=test -c user.email=test@example.com commit -qm $i; done
git gc -q; git log --stat | cat"""
WORKERS = """import multiprocessing
for method in "fork", "spawn", "forkserver":
    with multiprocessing.get_context(method).Pool(2) as pool:
        print(sum(pool.map(abs, range(-999, 0))))"""
NODE = """const {Worker} = require('worker_threads');
console.log(require('child_process').execSync('echo child').toString(),
            require('zlib').gzipSync('a'.repeat(1e6)).length);
new Worker('console.log(Array.from({length: 1e5}, (_, i) => ({i})).length)', {eval: true});"""
COMMANDS = {
    "python": [PYTHON, "-c",
               "import hashlib, json; print(hashlib.sha1(json.dumps([*range(99999)]).encode()).hexdigest())"],
    "multiprocessing": [PYTHON, "-c", WORKERS],
    "sqlite3": ["sqlite3", ":memory:", "SELECT sum(length(hex(value))) FROM generate_series(1, 99999)"],
    "clang++": ["clang++", "-std=c++17", "-fsized-deallocation", "-O1", "-S", "-o", "-",
                PROGRAMS / "capture/operators.cpp"],
    "pipeline": ["bash", "-c", "seq 50000 | sort -r | awk '{ print $1 % 7 }' | sort | uniq -c | gzip -n | cksum"],
    "git": ["bash", "-c", GIT],
    "node": ["node", "-e", NODE],
    "java": ["java", PROGRAMS / "capture/Words.java"],
}


def assert_same(tmp_path, *command):
    results = []
    for words in [], launcher("record", tmp_path / "run.frag"):
        folder = tmp_path / str(len(words))
        folder.mkdir()
        result = run(*words, *command, cwd=folder)
        results.append(result.stdout)
    assert results[0] == results[1] != ""
    assert is_whole(tmp_path / "run.frag")
    fragtrace("report", tmp_path / "run.frag")


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.long] if name in ("node", "java") else [])
                                  for name in COMMANDS])
def test_same_output(name, tmp_path):
    assert_same(tmp_path, need(COMMANDS[name][0]), *COMMANDS[name][1:])


@pytest.mark.long
def test_rust(tmp_path):
    run(need("rustc"), "-O", "-g", PROGRAMS / "capture/words.rs", "-o", tmp_path / "words")
    assert_same(tmp_path, tmp_path / "words")
    assert value(tmp_path / "run.frag", "SELECT bytes FROM leaks WHERE function = 'words::leak_buffer'") == 12345


@pytest.mark.long
def test_make_of_this_project(tmp_path):
    record(tmp_path / "run.frag", "make", "-j2", "-C", ROOT, f"BUILD={tmp_path}/build", "CFLAGS=-O0", timeout=600,
           env={"MAKEFLAGS": ""})
    assert "fragtrace" in run(tmp_path / "build/bin/fragtrace", "--version").stdout
    assert is_whole(tmp_path / "run.frag")
    assert value(tmp_path / "run.frag", "SELECT count(*) FROM processes WHERE executable GLOB '*/cc1'") > 100


@pytest.mark.long
def test_nginx_under_load(open_folder):
    port, trace = free_port(), open_folder / "run.frag"
    server = start(*launcher("record", trace), need("nginx"), *nginx_options(open_folder, port))
    try:
        wait_until(lambda: accepts(port), "nginx")
        load = run(need("wrk"), "-t1", "-c20", "-d2", f"http://127.0.0.1:{port}/").stdout
        assert "Requests/sec" in load and "Non-2xx" not in load and "errors" not in load
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(f"http://127.0.0.1:{port}/").read() == b"hello " * 1000
    finally:
        server.terminate()
    assert server.wait(30) == 0 and is_whole(trace)
    assert value(trace, "SELECT count(*) FROM processes") == 3
    assert value(trace, "SELECT sum(allocations) FROM processes") > 1000


def pss_under_load(server, *load):
    """Marks the server's tree as "busy", and gives the kernel's sum for that moment."""
    with subprocess.Popen([*load, "-P1"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as clients:
        next(line for line in clients.stderr if line.startswith("progress: 2"))
        fragtrace("mark", "--tree", server, "busy")
        pids = [server, *Path(f"/proc/{server}/task/{server}/children").read_text().split()]
        pss_bytes = sum(kernel_bytes(pid, "smaps_rollup", "Pss") for pid in pids)
        clients.terminate()
    return pss_bytes


@pytest.mark.long
def test_postgresql_under_load(open_folder):
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if tools is None or not shutil.which("initdb", path=tools):
        pytest.skip("PostgreSQL is not installed; run scripts/deps ci")
    options = {"cwd": open_folder, **({"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {})}
    trace, data, client = open_folder / "run.frag", open_folder / "data", ["-h", open_folder, "-U", "test"]
    run(tools / "initdb", "--no-sync", "-U", "test", "-D", data, **options)
    server = start(*launcher("record", trace, **copy_for_anyone(open_folder)), tools / "postgres", "-F", "-D", data,
                   "-k", open_folder, "-h", "", **options)
    try:
        wait_until(lambda: run(tools / "pg_isready", *client, status=None).returncode == 0, "PostgreSQL")
        run(tools / "pgbench", *client, "-i", "postgres")
        assert "processed: 2000/2000" in run(tools / "pgbench", *client, "-c4", "-t500", "postgres").stdout
        pss_bytes = pss_under_load(int((data / "postmaster.pid").read_text().split()[0]),
                                   tools / "pgbench", *client, "-c4", "-S", "-T60", "postgres")
    finally:
        server.terminate()
    assert server.wait(60) == 0 and is_whole(trace)
    assert value(trace, "SELECT count(*) FROM processes") > 10
    tree = json.loads(fragtrace("report", "--json", trace, "--at", "busy").stdout)["tree"]
    assert tree["pss_bytes"] == pytest.approx(pss_bytes, rel=0.05)
