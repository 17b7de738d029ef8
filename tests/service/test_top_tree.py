"""`top --tree`, and the metrics that it and `export` write."""
import contextlib
import http.server
import json
import re
import socket
import subprocess
import threading
import urllib.parse
import urllib.request
import uuid

import pytest

from attaching import running
from capture import launcher
from support import MIB, TOOL, fragtrace, kernel_bytes, need, run, wait_until


@pytest.fixture
def server(program, tmp_path):
    """A link to the program, under a name that no other process has."""
    link = tmp_path / f"s{uuid.uuid4().hex[:12]}"
    link.symlink_to(program("service/prefork.c"))
    return link


def serving(server, workers, name="run.frag"):
    return running(*launcher("record", server.with_name(name)), server, workers)


@contextlib.contextmanager
def exporting(target, metrics):
    with subprocess.Popen([TOOL, "top", "--tree", str(target), "-q", "-d", "50ms", "--openmetrics", metrics]) as top:
        try:
            wait_until(metrics.exists, "the first reading")
            yield
            assert top.poll() is None
        finally:
            top.terminate()


def samples(text):
    return {name: int(number) for name, number in re.findall(r"^fragtrace_(\S+) (\d+)$", text, re.M)}


def shown(metrics, processes):
    """The samples, once they count that many processes."""
    def read():
        found = samples(metrics.read_text())
        return found['tree_processes{service="shop"}'] == processes and found
    return wait_until(read, f"{processes} processes")


def per_process(found):
    return {name for name in found if "worker=" in name}


def test_every_process_and_their_total(server):
    with serving(server, 3) as service:
        workers = [int(pid) for pid in service.ask("leak").split()]

        def read():
            reading = json.loads(fragtrace("top", "--tree", server.name, "--json", "-n", "1", "-d", "10ms").stdout)
            kernel = sum(kernel_bytes(each["pid"], "smaps_rollup", "Pss") for each in reading["processes"])
            return reading["total"]["pss_bytes"] == pytest.approx(kernel, rel=0.05) and reading
        reading = wait_until(read, "a sample that agrees with the kernel")
        lines = fragtrace("top", "--tree", workers[0], "-n", "1", "-d", "10ms").stdout
    master, *rest = reading["processes"]
    assert sorted(each["pid"] for each in rest) == sorted(workers)
    assert [(each["program"], each["worker"]) for each in (master, *rest)] == [(server.name, n) for n in range(4)]
    assert all(2000 <= each["live_blocks"] < 2010 for each in rest)
    assert reading["total"]["live_usable_bytes"] == pytest.approx(3 * 1000 * (2000 + 1024), abs=MIB / 4)
    assert lines.startswith("total ") and lines.count(" pid=") == 4
    if reading["cgroup"]:
        assert sum(reading["cgroup"]["ledger"].values()) == reading["cgroup"]["charged_bytes"]


def test_it_ends_with_the_recording(server):
    with serving(server, 1) as service:
        top = subprocess.Popen([TOOL, "top", "--tree", str(service.pid), "-d", "10ms"], stdout=subprocess.PIPE)
        top.stdout.readline()
    top.communicate(timeout=30)
    assert top.returncode == 0


@pytest.mark.parametrize("by", ["pid", "name"])
def test_labels_outlast_workers_and_restarts(by, server, tmp_path):
    metrics = tmp_path / "shop.prom"
    blocks = f'live_blocks{{service="shop",program="{server.name}",worker="%d"}}'
    with contextlib.ExitStack() as stack:
        with serving(server, 2) as service:
            stack.enter_context(exporting(service.pid if by == "pid" else server.name, metrics))
            service.ask("leak")
            wait_until(lambda: shown(metrics, 3)[blocks % 2] >= 2000, "the leak")
            before = shown(metrics, 3)
            service.ask("replace")
            wait_until(lambda: 1000 <= shown(metrics, 3).get(blocks % 1, 0) < 2000, "the new worker in the old place")
            assert per_process(shown(metrics, 3)) == per_process(before) and shown(metrics, 3)[blocks % 2] >= 2000
        down = shown(metrics, 0)
        assert down['up{service="shop"}'] == 0 and not per_process(down)
        with serving(server, 2):
            after = shown(metrics, 3)
    assert after['up{service="shop"}'] == 1 and per_process(after) == per_process(before)


def test_another_instance_is_not_taken_for_a_restart(server, tmp_path):
    metrics = tmp_path / "shop.prom"
    with serving(server, 1, "twin.frag"), contextlib.ExitStack() as stack:
        with serving(server, 1) as service:
            assert "ambiguous" in fragtrace("top", "--tree", server.name, status=2).stderr
            stack.enter_context(exporting(service.pid, metrics))
        shown(metrics, 0)
        with serving(server, 3, "other.frag"):
            for _ in range(3):
                metrics.unlink()
                wait_until(metrics.exists, "another reading")
                assert samples(metrics.read_text())['up{service="shop"}'] == 0


def test_export_has_the_same_names_and_calls_nothing_leaked_while_it_runs(server, tmp_path):
    trace = tmp_path / "run.frag"
    with serving(server, 1) as service:
        worker = service.ask("leak").strip()
        fragtrace("mark", worker, "now")
        live = fragtrace("top", "--tree", worker, "-q", "-n", "1", "--openmetrics", "/dev/stdout").stdout
        text = fragtrace("export", trace, "--pid", worker, "--at", "now", "--format", "openmetrics").stdout
        refusal = fragtrace("export", trace, "--format", "folded", "--weight", "leaked", status=2).stderr
    assert "leaked" not in text and "still running" in refusal
    exported = samples(text)
    for name in "live_usable_bytes", "live_blocks", "allocations_total", "allocated_bytes_total":
        assert exported[f'{name}{{program="{server.name}"}}'] == samples(live)[
            f'{name}{{service="stdout",program="{server.name}",worker="1"}}']
    ended = samples(fragtrace("export", trace, "--pid", worker, "--format", "openmetrics").stdout)
    assert ended[f'leaked_bytes{{program="{server.name}"}}'] == 1000 * (2000 + 1024)


@contextlib.contextmanager
def prometheus(folder):
    """A real Prometheus that scrapes shop.prom five times a second. Gives a function that asks it a query."""
    class Files(http.server.SimpleHTTPRequestHandler):
        extensions_map = {".prom": "text/plain; version=0.0.4"}

        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

    def ask(query):
        address = f"http://127.0.0.1:{port}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with contextlib.suppress(OSError):
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return json.load(direct.open(address))["data"]["result"]
        return []

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with http.server.HTTPServer(("127.0.0.1", 0), Files) as files:
        threading.Thread(target=files.serve_forever, daemon=True).start()
        (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [{
            "job_name": "files", "scrape_interval": "200ms", "metrics_path": "/shop.prom",
            "static_configs": [{"targets": [f"127.0.0.1:{files.server_port}"]}]}]}))
        with subprocess.Popen([need("prometheus"), f"--config.file={folder}/prometheus.yml", "--log.level=error",
                               f"--storage.tsdb.path={folder}/data", f"--web.listen-address=127.0.0.1:{port}"]) as tool:
            try:
                yield ask
            finally:
                tool.terminate()
                files.shutdown()


@pytest.mark.long
def test_prometheus_sees_one_series_across_a_restart(server, tmp_path):
    def await_value(query, wanted):
        wait_until(lambda: [each["value"][1] for each in ask(query)] == [wanted], f"{query} to be {wanted}", 90)

    with contextlib.ExitStack() as stack:
        with serving(server, 2):
            stack.enter_context(exporting(server.name, tmp_path / "shop.prom"))
            run(need("promtool"), "check", "metrics", input=(tmp_path / "shop.prom").read_text())
            ask = stack.enter_context(prometheus(tmp_path))
            await_value("count(fragtrace_resident_bytes)", "3")
        await_value("fragtrace_up", "0")
        with serving(server, 2):
            await_value("count(fragtrace_resident_bytes)", "3")
            (total,), (scrapes,) = ask("fragtrace_tree_live_usable_bytes[10m]"), ask("up[10m]")
            workers = ask("fragtrace_resident_bytes[10m]")
    times, values = zip(*total["values"])
    assert list(times) == [time for time, up in scrapes["values"] if up == "1"][:len(times)]
    down = values.index("0")
    assert int(values[0]) > 0 and int(values[-1]) > 0
    assert len(workers) == 3 and all(each["values"][0][0] < times[down] < each["values"][-1][0] for each in workers)
