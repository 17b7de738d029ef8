"""Damaged, hostile and unfinished traces."""
import fcntl
import json
import resource
import struct
import subprocess

import pytest

import trace_writer as tw
from support import MIB, ROOT, TOOL, fragtrace, need, record, row, run, sql, value, wait_until
from trace_writer import HEAP, Trace

HEADER_BYTES = 64
STATE = """SELECT intact, (SELECT json_group_array(json_array(complete, allocations)) FROM processes) AS processes
           FROM recording"""


def state(path, **options):
    """Whether it is intact, each process's (complete, allocations), and the warning."""
    result = fragtrace("sql", "--json", path, STATE, **options)
    (found,) = json.loads(result.stdout)
    return found["intact"], json.loads(found["processes"]), result.stderr


def two_processes(path):
    """The first chunk holds all of one process and the start of another. Returns where that chunk ends."""
    trace = Trace()
    stack = trace.site("s")
    trace.process()
    trace.end_process()
    trace.process()
    trace.heap(tw.MALLOC, HEAP, stack, 8, 0)
    trace.end_block()
    trace.heap(tw.MALLOC, HEAP + 16, stack, 8, 0)
    trace.end_process()
    trace.save(path)
    return HEADER_BYTES + len(trace.blocks[0])


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.parametrize("harm", [lambda data, at: data[:at],
                                  lambda data, at: data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1:]],
                         ids=["cut", "changed"])
def test_harm_at_any_byte_is_noticed_and_what_precedes_it_loads(tmp_path, harm, step):
    path = tmp_path / "t.frag"
    first_end = two_processes(path)
    whole = path.read_bytes()
    assert state(path) == (1, [[1, 0], [1, 2]], "")
    for at in sorted({*range(0, len(whole), step), HEADER_BYTES, first_end}):
        path.write_bytes(harm(whole, at))
        if at < HEADER_BYTES:
            assert str(path) in fragtrace("report", path, status=2).stderr
            continue
        intact, processes, warning = state(path)
        assert (intact, processes) == (0, [[1, 0], [0, 1]] if at >= first_end else []), at
        assert "warning" in warning


def test_a_recorded_trace_cut_anywhere_is_not_intact(traced, tmp_path):
    whole = traced("scenarios/reserve_commit.c").trace.read_bytes()
    for size in [*range(HEADER_BYTES, len(whole), len(whole) // 8), len(whole) - 1]:
        (tmp_path / "cut.frag").write_bytes(whole[:size])
        assert value(tmp_path / "cut.frag", "SELECT intact FROM recording") == 0


@pytest.mark.parametrize("tail", [b"\0", b"x" * 100, tw.block(2, b"", tw.zstd_frame(b"\0\0\0\x09\x01"), 5)])
def test_bytes_after_the_end_are_damage_that_loses_nothing(tmp_path, tail):
    path = tmp_path / "t.frag"
    two_processes(path)
    path.write_bytes(path.read_bytes() + tail)
    assert state(path)[:2] == (0, [[1, 0], [1, 2]])


def test_a_missing_chunk_is_noticed(tmp_path):
    path = tmp_path / "t.frag"
    first_end = two_processes(path)
    path.write_bytes(tw.file_header(2) + path.read_bytes()[first_end:])
    assert "sequence" in state(path)[2]


def repeated(byte, size):
    """A zstd frame of a few bytes for each 128 KiB."""
    count = size >> 17
    blocks = (struct.pack("<I", 1 << 20 | 2 | (number == count - 1))[:3] + byte for number in range(count))
    return b"\x28\xb5\x2f\xfd\x00\x50" + b"".join(blocks)


def records(data):
    return tw.block(0, b"", tw.zstd_frame(data), len(data))


def sized(tag, *fields):
    return bytes([tag]) + tw.encode(tw.encode(*fields))


@pytest.mark.parametrize("block, complaint", [
    (tw.block(0, b"", repeated(b"\0", 1 << 30), 1 << 30), "limit of 8 MiB"),
    (tw.block(0, b"", repeated(b"\0", 1 << 30), 100), "stated size"),
    (records(bytes([tw.SYMBOL]) + tw.encode(1 << 40)), "limit of 1 MiB"),
    (records(sized(tw.STACK, 0, 1 << 40)), "too deep"),
    (records(sized(tw.FRAME) + sized(tw.STACK, 0, 512, *[1] * 512) + sized(tw.STACK, 512, 1, 1)), "too deep"),
    (records(sized(tw.MODULE) * 300_000), "too many modules"),
    (records(sized(tw.PROCESS, 1, 0, 0, 0, 8, 4096) * 40_000), "too many processes"),
    (records(sized(tw.STACK, 7, 0)), "undefined"),
    (records(sized(tw.SAMPLE)), "no running process"),
    (records(bytes([12, 0])), "unknown kind"),
], ids=lambda item: item if isinstance(item, str) else "")
def test_limits_give_a_refusal_under_a_memory_cap(tmp_path, block, complaint):
    (tmp_path / "t.frag").write_bytes(tw.file_header() + block)
    intact, _, warning = state(tmp_path / "t.frag",
                               preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (256 * MIB, 256 * MIB)))
    assert intact == 0 and complaint in warning


def test_running_out_of_memory_is_an_error_that_leaves_nothing(tmp_path):
    trace = Trace()
    trace.process()
    trace.records += bytes([tw.MALLOC, 0, 8, 0]) * 1_000_000
    trace.addresses += tw.encode(4096 // 16 << 2) * 1_000_000
    result = fragtrace("load", trace.save(tmp_path / "t.frag"), "-o", tmp_path / "t.db", status=2,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (100 * MIB, 100 * MIB)))
    assert "out of memory" in result.stderr and list(tmp_path.iterdir()) == [tmp_path / "t.frag"]


@pytest.mark.parametrize("version", [1, 2])
def test_process_thread_time_and_addresses_hold_across_chunks(tmp_path, version):
    trace = Trace(version)
    trace.process()
    trace.plain(tw.THREAD, 7)
    trace.wait(5)
    trace.heap(tw.MALLOC, HEAP, 0, 8, 0)
    trace.end_block()
    trace.heap(tw.MALLOC, HEAP + 16, 0, 8, 0)
    trace.end_process()
    found = sql(trace.save(tmp_path / "t.frag"), "SELECT * FROM allocations ORDER BY address")
    assert [(each["address"], each["thread_id"], each["allocated_ns"]) for each in found] == [
        (HEAP, 7, 5000), (HEAP + 16, 7, 5000)]


def test_records_and_fields_of_a_later_release_are_skipped(tmp_path):
    trace = Trace()
    trace.process()
    trace.sized(200, 1, "new")
    trace.sized(tw.SAMPLE, 3, 2, 1, "new", 99)
    trace.end_process()
    path = trace.save(tmp_path / "t.frag")
    assert row(path, "SELECT intact, virtual_bytes FROM recording, timeline") == {"intact": 1, "virtual_bytes": 3}


def test_a_locked_trace_is_unfinished_and_an_unlocked_one_is_cut(tmp_path):
    path = tmp_path / "t.frag"
    two_processes(path)
    path.write_bytes(path.read_bytes()[:-5])
    ending = "SELECT intact, end_reason, ended_by FROM recording, processes WHERE process_id = 2"
    with open(path) as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        assert row(path, ending) == {"intact": 1, "end_reason": "running", "ended_by": "running"}
    assert row(path, ending) == {"intact": 0, "end_reason": None, "ended_by": None}


def test_a_running_program_can_be_examined(tmp_path):
    trace = tmp_path / "run.frag"
    with subprocess.Popen([TOOL, "record", "-o", trace, "--", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          bufsize=0) as cat:
        cat.stdin.write(b"ready\n")
        wait_until(cat.stdout.readline, "cat to answer")
        intact, processes, warning = state(trace)
        assert intact == 1 and warning == "" and processes[0][0] == 0
        # cat's buffer, which it allocated just before it answered.
        assert value(trace, "SELECT max(size_bytes) FROM blocks JOIN snapshots USING (snapshot_id) "
                            "WHERE kind = 'end'") >= 64 * 1024
        assert sql(trace, "SELECT end_reason, ended_by FROM recording, processes") == [
            {"end_reason": "running", "ended_by": "running"}]
    assert row(trace, "SELECT end_reason, complete FROM recording, processes") == {"end_reason": "exit", "complete": 1}


@pytest.mark.long
def test_the_fuzzers_corpus_and_a_fresh_recording_run_clean(tmp_path):
    need("clang")
    record(tmp_path / "run.frag", "bash", "-c", "ls / | cat")
    assert "Executed" in run("make", "-j2", "fuzz-replay-reader", f"FUZZ_INPUTS={tmp_path / 'run.frag'}", cwd=ROOT,
                             timeout=600).stderr
