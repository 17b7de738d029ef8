"""`inspect --tree`: a server and its workers in one trace, against the kernel's own sum."""
import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from attaching import running
from capture import NOBODY, copy_for_anyone, need_root, notes
from support import MIB, PYTHON, fragtrace, kernel_bytes, need, row, run, sql, value, wait_until

PREFORK = "service/prefork.c"


def family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(pid), *(each for child in children for each in family(child))]


def kernel_pss(pids):
    return sum(kernel_bytes(pid, "smaps_rollup", "Pss") for pid in pids)


def assert_agrees_with_the_kernel(pid, trace, *flags):
    """Other programs that come and go change its share of libraries, so the kernel is asked before and after."""
    pids = family(pid)
    before = kernel_pss(pids)
    fragtrace("inspect", "--tree", pid, "-o", trace, *flags)
    low, high = sorted([before, kernel_pss(pids)])
    assert sorted(each["pid"] for each in sql(trace, "SELECT pid FROM processes")) == sorted(pids)
    tree = json.loads(fragtrace("report", "--json", trace).stdout)["tree"]
    assert tree["processes"] == len(pids) and 0.95 * low < tree["pss_bytes"] < 1.05 * high


@pytest.mark.parametrize("flags", [[], ["--heap"], ["--heap", "--holders"]], ids=" ".join)
def test_each_worker_has_its_own_snapshot(flags, program, trace):
    with running("sh", "-c", '"$@"; exit', "sh", program(PREFORK), 3) as server:
        workers = server.ask("leak").split()
        assert_agrees_with_the_kernel(server.pid, trace, *flags)
    assert [each["parent_id"] for each in sql(trace, "SELECT parent_id FROM processes")] == [None, 1, 2, 2, 2]
    for pid in workers if flags else []:
        (snapshot,) = sql(trace, f"SELECT * FROM snapshots JOIN processes USING (process_id) WHERE pid = {pid}")
        assert 2000 <= snapshot["live_blocks"] < 2010
        assert value(trace, f"SELECT sum(blocks) FROM block_classes WHERE snapshot_id = {snapshot['snapshot_id']}"
                     ) == snapshot["live_blocks"]
    if flags:
        assert value(trace, "SELECT live_bytes FROM tree_timeline") == value(
            trace, "SELECT sum(live_bytes) FROM snapshots")


@pytest.mark.parametrize("command", ["inspect --heap", "inspect --heap --holders", "attach --duration 1s"])
def test_pages_that_workers_share_stay_shared(command, trace):
    script = """import os, sys
blocks = [bytes([1]) * 1000 + bytes([n % 256]) for n in range(30000)]
if os.fork():
    print("ready", flush=True)
sys.stdin.read()
os._exit(0)"""
    with running(PYTHON, "-S", "-c", script) as server:
        before = kernel_pss(family(server.pid))
        fragtrace(*command.split(), "--tree", server.pid, "-o", trace)
        assert kernel_pss(family(server.pid)) - before < 10 * MIB


def test_without_it_the_workers_are_mentioned(program, trace):
    with running(program(PREFORK), 2) as server:
        assert "has 2 descendants" in fragtrace("inspect", server.pid, "-o", trace).stderr
        assert "--tree" in notes(trace)
        assert "descendant" not in fragtrace("inspect", server.ask("pids").split()[0], "-o", trace).stderr


@pytest.mark.parametrize("flags", [[], ["--heap"]], ids=" ".join)
def test_workers_that_exit_meanwhile_are_no_error(flags, trace):
    churn = """import os, select, sys, time
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    for life in range(8):
        if os.fork() == 0:
            time.sleep(life / 200)
            os._exit(0)
    assert all(os.wait()[1] == 0 for _ in range(8))"""
    with running(PYTHON, "-S", "-c", churn) as server:
        for _ in range(int(os.environ.get("ROUNDS", "4"))):
            said = fragtrace("inspect", "--tree", server.pid, "-o", trace, *flags).stderr
            assert "left out" not in said and "cannot" not in said
            assert row(trace, "SELECT intact, count(*) = (SELECT processes FROM tree_timeline) AS counted "
                              "FROM recording, processes") == {"intact": 1, "counted": 1}


def test_a_worker_of_another_user_is_left_out_with_a_note(open_folder):
    need_root("run as another user")
    script = f"""import os, sys
reader, writer = os.pipe()
worker = os.fork()
os.setuid({NOBODY} if worker else {NOBODY} - 1)
os.read(reader, 1) if worker else os.write(writer, b"x")
os.execlp("sh", "sh", "-c", "echo ready; read line; true" if worker else "read line")"""
    tool, trace = copy_for_anyone(open_folder)["tool"], open_folder / "now.frag"
    with running(PYTHON, "-c", script) as server:
        run(tool, "inspect", "--tree", server.pid, "-o", trace, user=NOBODY)
        assert f"Process {family(server.pid)[1]} is left out" in notes(trace)


@contextlib.contextmanager
def serving(workers, *command, **options):
    """Gives the server's pid once it has that many workers, and their memory has settled."""
    with subprocess.Popen([str(word) for word in command], **options) as server:
        try:
            wait_until(lambda: len(family(server.pid)) > workers, "the workers", 60)
            sizes = []
            wait_until(lambda: sizes.append(kernel_pss(family(server.pid))) or (
                len(sizes) > 50 and sizes[-1] < sizes[-50] * 1.01), "the memory to settle", 60)
            yield server.pid
        finally:
            server.terminate()


@pytest.mark.long
def test_nginx(open_folder, trace):
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (open_folder / "nginx.conf").write_text(f"""daemon off; worker_processes 8; pid pid; error_log stderr;
        events {{ worker_connections 4096; }}
        http {{ access_log off; {temporary} server {{ listen unix:{open_folder}/socket; }} }}""")
    with serving(8, need("nginx"), "-e", "stderr", "-p", open_folder, "-c", "nginx.conf") as pid:
        assert_agrees_with_the_kernel(pid, trace)


@pytest.mark.long
def test_gunicorn(tmp_path, trace):
    with serving(4, PYTHON, "-B", need("gunicorn"), "--workers", 4, "--bind", f"unix:{tmp_path}/socket",
                 "wsgiref.simple_server:demo_app") as pid:
        assert_agrees_with_the_kernel(pid, trace, "--heap")


@pytest.mark.long
def test_postgresql(open_folder, trace):
    tools = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if tools is None:
        pytest.skip("PostgreSQL is not installed; run scripts/deps ci")
    options = {"cwd": open_folder, **({"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {})}
    run(tools, "--no-sync", "-U", "test", "-D", "data", **options)
    with serving(5, tools.with_name("postgres"), "-F", "-D", "data", "-k", open_folder, "-h", "", **options) as pid:
        assert_agrees_with_the_kernel(pid, trace, "--heap")
