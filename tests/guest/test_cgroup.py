"""The cgroup's ledger and its kills, against the kernel's own files and log."""
import contextlib
import fcntl
import json
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import pytest

from attaching import attached
from support import MIB, TOOL, fragtrace, row, run, sql, value, wait_until
from systemd_units import IS_CGROUP_V1, systemctl, unit

LIMIT = 96 * MIB
NEARLY_MIB = 88  # with the heap that every one starts with
BALLAST_MIB = 8  # makes the kernel pick the service, and not the recorder
LAST = "(SELECT max(time_ns) FROM cgroup_timeline)"


@pytest.fixture(scope="module", autouse=True)
def no_swap():
    run("swapoff", "/dev/vdb")
    yield
    run("swapon", "/dev/vdb")


class Service:
    """programs/guest/fill.c in a unit with a limit."""

    def __init__(self, fill, folder):
        self.fill, self.folder, self.trace = fill, folder, folder / "run.frag"

    def command(self, part, mib, traced):
        record = [TOOL, "record", "-o", self.trace, "--"] if traced else []
        if part != "untraced":
            return [*record, self.fill, part, mib, self.folder]
        hog = shutil.copy(self.fill, self.folder / "hog")
        return ["sh", "-c", f"{hog} heap {mib - BALLAST_MIB} {self.folder} & "
                            f"exec {shlex.join(map(str, [*record, self.fill, 'heap', 0, '/run']))}"]

    @contextlib.contextmanager
    def running(self, part, mib, traced=True, **properties):
        properties = {"MemoryMax": LIMIT, "OOMPolicy": "continue"} | properties
        with unit(*self.command(part, mib, traced), **properties) as started:
            yield started
        if self.trace.exists():
            with open(self.trace) as trace:
                fcntl.flock(trace, fcntl.LOCK_SH)  # the recorder has finished

    def wait_until_ready(self):
        wait_until((self.folder / "ready").exists, "the service to fill", 200)

    def ledger(self, time_ns=LAST):
        return {r["category"]: r["bytes"]
                for r in sql(self.trace, f"SELECT * FROM cgroup_ledger WHERE time_ns = {time_ns}")}

    def verdict(self):
        return json.loads(fragtrace("report", "--json", self.trace).stdout)["verdict"]

    def largest_holder(self, category, time_ns=LAST):
        return row(self.trace, f"""SELECT * FROM cgroup_holders WHERE category = '{category}' AND time_ns = {time_ns}
                                   ORDER BY bytes DESC LIMIT 1""")


@pytest.fixture
def service(program, tmp_path):
    yield Service(program("guest/fill.c"), tmp_path)
    run("sh", "-c", "rm -rf /dev/shm/*")


def kernels_figures(folder):
    def number(name):
        return int((folder / name).read_text())

    stat = {key: int(figure) for key, figure in map(str.split, (folder / "memory.stat").read_text().splitlines())}
    if IS_CGROUP_V1:
        charge = number("memory.usage_in_bytes")
        stat |= {"anon": stat["rss"], "file": stat["cache"], "kernel": number("memory.kmem.usage_in_bytes")}
    else:
        charge = number("memory.current")
    return {"charge": charge, "working_set": charge - stat["inactive_file"], "anonymous": stat["anon"],
            "tmpfs": stat["shmem"], "page_cache": stat["file"] - stat["shmem"], "kernel": stat["kernel"]}


def pids_named(name, folder):
    return [int(pid) for pid in (folder / "cgroup.procs").read_text().split()
            if Path(f"/proc/{pid}/comm").read_text() == name + "\n"]


def victims_in_the_kernels_log(name=""):
    return [int(pid) for pid in re.findall(rf"Killed process (\d+) \({name}", run("dmesg").stdout)]


def assert_agrees(service, kernel, time_ns=LAST):
    ledger = service.ledger(time_ns)
    sample = row(service.trace, f"SELECT * FROM cgroup_timeline WHERE time_ns = {time_ns}")
    assert sum(ledger.values()) == sample["charged_bytes"]
    ours = {"charge": sample["charged_bytes"], "working_set": sample["working_set_bytes"],
            "anonymous": ledger["traced"] + ledger["untraced"] + ledger["tracer"],
            **{name: ledger[name] for name in ("tmpfs", "page_cache", "kernel")}}
    assert ours == pytest.approx(kernel, abs=0.02 * kernel["charge"])
    assert (sample["limit_bytes"], sample["version"], sample["is_own"]) == (LIMIT, 1 if IS_CGROUP_V1 else 2, 1)
    return ledger


CATEGORIES = {"heap": "traced", "workers": "traced"}
# The causes that are right for each part, and what the summary must name.
ANSWERS = {
    "heap": ({None, "killed"}, "add_heap"),
    "tmpfs": ({"tmpfs"}, "/dev/shm/upload.part"),
    "untraced": ({"untraced"}, r"hog \(pid"),
    "kernel": ({"kernel"}, "kernel memory"),
    "workers": ({"workers"}, r"\d+ processes hold"),
    "page_cache": ({"page_cache"}, "harmless"),
}


def assert_names(verdict, part):
    causes, named = ANSWERS[part]
    assert verdict["cause"] in causes and re.search(named, verdict["summary"]), verdict["summary"]
    assert verdict["problem"] == (part != "page_cache")


@pytest.mark.parametrize("part", ANSWERS)
def test_a_service_near_its_limit(service, part):
    with service.running(part, 2 * NEARLY_MIB if part == "page_cache" else NEARLY_MIB - BALLAST_MIB) as running:
        service.wait_until_ready()
        fragtrace("mark", pids_named("fill", running.cgroup())[0], "full")
        kernel = kernels_figures(running.cgroup())
    marked = value(service.trace, """SELECT max(time_ns) FROM cgroup_timeline
                                     WHERE time_ns <= (SELECT time_ns FROM snapshots WHERE label = 'full') + 1000""")
    assert assert_agrees(service, kernel, marked)[CATEGORIES.get(part, part)] >= 0.75 * LIMIT
    verdict = service.verdict()
    assert_names(verdict, part)
    assert "killed" not in verdict["summary"]


@pytest.mark.parametrize("part", ["heap", "tmpfs", "untraced", "kernel", "workers"])
def test_a_service_that_is_killed(service, part):
    earlier = len(victims_in_the_kernels_log())
    with service.running(part, NEARLY_MIB + 2 * BALLAST_MIB) as running:
        if part == "workers":
            service.wait_until_ready()
        elif part == "untraced":
            wait_until(lambda: victims_in_the_kernels_log()[earlier:], "a kill", 200)
        else:
            running.wait()
    victims = victims_in_the_kernels_log()[earlier:]
    verdict = service.verdict()
    assert_names(verdict, part)
    if set(victims[1:]) & set(victims_in_the_kernels_log("fragtrace-recor")):
        pytest.skip("the kernel went on to kill the recorder, which then could not write down the first kill")
    kills = sql(service.trace, "SELECT k.pid, oom_killed FROM oom_kills k LEFT JOIN processes USING (process_id)")
    assert {kill["pid"]: kill["oom_killed"] for kill in kills} == {
        pid: None if part == "untraced" else 1 for pid in victims}
    assert f"(pid {victims[0]}) after" in verdict["summary"]
    if part == "workers":  # their code is charged elsewhere
        assert value(service.trace, "SELECT max(pss_bytes) FROM tree_timeline") < 1.1 * LIMIT


@pytest.mark.only_in("systemd")
def test_the_whole_group_is_killed_with_its_recorder(service):
    with service.running("tmpfs", 2 * NEARLY_MIB, OOMPolicy="kill") as running:
        assert running.wait() == "oom-kill"
    assert_names(service.verdict(), "tmpfs")


def test_a_process_is_not_blamed_for_a_group_that_it_shares(service):
    """The shell stands for a login session, which is nearly at its limit before the process starts."""
    record = shlex.join(map(str, [TOOL, "record", "-o", service.trace, "sleep", 1.5]))
    session = (f"{service.fill} heap {NEARLY_MIB - BALLAST_MIB} {service.folder} & "
               f"sleep 6; until [ -e {service.folder}/ready ]; do sleep 1; done; {record}; kill $!")
    run("systemd-run", "--scope", f"--property=MemoryMax={LIMIT}", "sh", "-c", session, timeout=300)
    assert service.ledger()["untraced"] >= 0.75 * LIMIT
    assert service.verdict()["kind"] == "healthy"


def test_another_sigkill_is_not_the_kernels(service):
    """Not even straight after a kill of something else in the group."""
    earlier = len(victims_in_the_kernels_log())
    with service.running("untraced", 2 * NEARLY_MIB) as running:
        wait_until(lambda: victims_in_the_kernels_log()[earlier:], "a kill", 200)
        os.kill(*pids_named("fill", running.cgroup()), signal.SIGKILL)
        running.wait()
    assert row(service.trace, "SELECT ended_by, oom_killed FROM processes") == {"ended_by": "signal", "oom_killed": 0}
    assert value(service.trace, "SELECT name FROM oom_kills") == "hog"


def test_inspect_from_a_sidecar(service):
    """Each has a cgroup namespace and a mount of its own, as containers do."""
    remount = ("umount -R /sys/fs/cgroup; mount -t "
               + ("cgroup -o memory" if IS_CGROUP_V1 else "cgroup2") + ' none /sys/fs/cgroup; exec "$@"')
    container = ["unshare", "--cgroup", "--mount", "sh", "-ec", remount, "sh"]
    with unit(*container, *service.command("spool", 72, traced=False), MemoryMax=LIMIT) as running:
        service.wait_until_ready()
        run(*container, TOOL, "inspect", running.show("MainPID"), "-o", service.trace)
        assert_agrees(service, kernels_figures(running.cgroup()))
    assert value(service.trace, "SELECT path FROM cgroup_timeline") == f"/../{running.name}"
    assert value(service.trace, "SELECT cgroup_limit_bytes FROM snapshots") == LIMIT
    holder = service.largest_holder("tmpfs")
    assert (holder["name"], holder["count"]) == ("/dev/shm/spool/", 72 * 16)
    assert service.verdict()["cause"] == "tmpfs"


def test_attach_sees_the_limit_of_a_slice_and_the_kill_at_it(service):
    with service.running("heap", 40, traced=False, Slice="limited.slice", MemoryMax="1G") as running:
        systemctl("set-property", "--runtime", "limited.slice", f"MemoryMax={LIMIT}")
        service.wait_until_ready()
        pid = int(running.show("MainPID"))
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
        with attached(pid, service.trace) as tool, unit(service.fill, "heap", 64, "/run", Slice="limited.slice"):
            tool.wait(200)
    assert sql(service.trace, "SELECT DISTINCT limit_bytes, limit_path FROM cgroup_timeline") == [
        {"limit_bytes": LIMIT, "limit_path": "/limited.slice"}]
    assert value(service.trace, "SELECT oom_killed FROM processes") == 1


def test_swap_is_no_part_of_the_charge(service):
    def swapped():
        if IS_CGROUP_V1:  # which counts a page only once it has left the swap cache
            both, memory = [int((running.cgroup() / f"memory{kind}.usage_in_bytes").read_text())
                            for kind in (".memsw", "")]
            return both - memory
        return int(re.search(r"VmSwap:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10

    def stood_still_while_inspected():
        before = swapped(), kernels_figures(running.cgroup())
        fragtrace("inspect", pid, "-o", service.trace)
        figures[:] = swapped(), kernels_figures(running.cgroup())
        return abs(before[0] - figures[0]) + abs(before[1]["charge"] - figures[1]["charge"]) < MIB / 2

    run("swapon", "/dev/vdb")
    try:
        with service.running("heap", 128, traced=False) as running:
            service.wait_until_ready()
            pid, figures = running.show("MainPID"), []
            wait_until(stood_still_while_inspected, "the kernel to stop swapping", 200)
    finally:
        run("swapoff", "/dev/vdb")
    assert_agrees(service, figures[1])
    assert value(service.trace, "SELECT swap_bytes FROM cgroup_timeline") == pytest.approx(figures[0], rel=0.1)
