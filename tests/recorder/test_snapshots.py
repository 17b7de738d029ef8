"""Peaks against VmHWM, and what the rest of a program gets done during a snapshot."""
import os
import shutil
import signal

import pytest

from capture import is_whole, recorder_of, start
from support import MIB, ROOT, TOOL, fragtrace, record, row, run, sql, suspend, value, wait_until


@pytest.mark.parametrize("child", [[], ["fork"], ["exec"]], ids=["parent", "fork", "exec"])
@pytest.mark.parametrize("how", ["free", "realloc", "munmap", "fixed", "shmdt", "raw"])
def test_the_peak_is_the_kernels(how, child, program, trace):
    pid, kernel_kib = map(int, record(trace, program("recorder/spike.c"), how, 16, *child).stdout.split())
    found = row(trace, f"""SELECT peak_resident_bytes + s.tracer_resident_bytes AS bytes
                           FROM processes p JOIN snapshots s USING (process_id)
                           WHERE p.pid = {pid} AND ended_by = 'exit' ORDER BY s.resident_bytes DESC LIMIT 1""")
    assert found["bytes"] == pytest.approx(kernel_kib * 1024, abs=MIB // 2)


def test_the_gate_sees_a_peak_that_no_snapshot_did(program, trace):
    record(trace, program("recorder/spike.c"), "raw", 16)
    fragtrace("check", trace, "--max-resident", "16M", status=1)
    fragtrace("check", trace, "--max-resident", "20M")


def test_threads_do_not_pile_up_behind_a_peak_but_a_far_higher_one_is_read(program, trace):
    process = start(TOOL, "record", "-o", trace, "--", program("recorder/requests.c"))
    assert process.stdout.readline() == "ready\n"
    recorder = recorder_of(trace)
    try:
        suspend(recorder)
        print(file=process.stdin, flush=True)
        served = process.stdout.readline()
    finally:
        os.kill(recorder, signal.SIGCONT)
    process.communicate(timeout=60)
    assert (served, process.returncode) == ("7 of 8\n", 0)
    assert value(trace, "SELECT resident_bytes FROM snapshots WHERE kind = 'peak'") > 128 * MIB


def test_a_mark_holds_up_no_other_thread(program, trace):
    def gets_on():
        """Held up, it would load one library and fill its 2 MiB ring once. A busy machine can starve it too."""
        output = record(trace, program("recorder/bystander.c"), 0, 30000, "libm.so.6").stdout
        blocks, libraries = map(int, output.split()[2:])
        return libraries > 3 and blocks * 32 > 2 * MIB
    wait_until(gets_on, "the other thread to work during a mark")
    assert sql(trace, """SELECT exact, (SELECT group_concat(size_bytes) FROM blocks b
                         WHERE b.snapshot_id = s.snapshot_id AND size_bytes IN (1111, 2222)) AS own
                         FROM snapshots s WHERE label = 'slow'""") == [{"exact": 0, "own": "1111"}]
    assert is_whole(trace)


def test_what_the_tracer_maps_during_a_snapshot_is_not_the_programs(program, trace):
    record(trace, program("recorder/late_cache.c"))
    before, during, after = sql(trace, """SELECT bytes, tracer_virtual_bytes FROM snapshots JOIN ledger
        USING (snapshot_id) WHERE kind = 'mark' AND category = 'mapped' ORDER BY snapshot_id""")
    assert after["tracer_virtual_bytes"] > before["tracer_virtual_bytes"]
    assert before["bytes"] == during["bytes"] == after["bytes"]


def test_each_of_many_plugins_is_told_apart(program, trace, tmp_path):
    plugin = program("recorder/plugins.c", "-DPLUGIN", "-shared", "-fPIC")
    for number in range(60):
        shutil.copy(plugin, tmp_path / f"{number}.so")
    record(trace, program("recorder/plugins.c"), tmp_path, 60, "close")
    found = sql(trace, """SELECT bytes, f.module FROM leaks JOIN frames f USING (stack_id)
                          WHERE f.function = 'leak_in_plugin' ORDER BY bytes""")
    assert [(leak["bytes"], leak["module"].split("/")[-1]) for leak in found] == [
        (1000 + number, f"{number}.so") for number in range(60)]


@pytest.fixture(scope="module")
def probe(program):
    glib = run("pkg-config", "--cflags", "--libs", "glib-2.0").stdout.split()
    parts = ["common/system/regions", "common/system/proc", "preload/recorder/serve/heartbeat"]
    return program("recorder/probe.c", "-D_GNU_SOURCE", f"-I{ROOT}", *(ROOT / f"{part}.c" for part in parts), *glib)


@pytest.mark.long
def test_the_heartbeat_follows_the_recorders_work(probe):
    assert int(run(probe, "busy", timeout=30).stdout) >= 2
    assert int(run(probe, "idle").stdout) <= 1  # for starting up


def test_hugetlb_pages_are_resident(probe, tmp_path):
    def region(heading, shared_kib, private_kib):
        return (f"{heading}\nSize: 8192 kB\nRss: 0 kB\nPss: 0 kB\nPrivate_Dirty: 0 kB\nAnonymous: 0 kB\n"
                f"AnonHugePages: 0 kB\nShared_Hugetlb: {shared_kib} kB\nPrivate_Hugetlb: {private_kib} kB\n"
                "Swap: 0 kB\nVmFlags: rd wr mr mw me de ht\n")
    (tmp_path / "smaps").write_text(
        region("7f0000000000-7f0000800000 rw-p 00000000 00:10 77 /anon_hugepage (deleted)", 2048, 4096) +
        region("7f0000800000-7f0001000000 rw-s 00000000 00:2a 78 /dev/hugepages/pool", 6144, 0))
    # Flags; then resident, proportional, anonymous, private and dirty, lazily freed, THP and swapped KiB.
    assert run(probe, "smaps", tmp_path / "smaps").stdout.splitlines() == [
        "3 6144 4096 6144 4096 0 0 0", "27 6144 0 0 0 0 0 0"]
