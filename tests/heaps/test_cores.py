"""Cores that are in another order, or lack some of the process's memory."""
import struct

import pytest

from support import fragtrace, row, value
from walking import BLOCKS, dump, idle, kernel_core

LOST = "SELECT total(blocks) FROM reachability WHERE state != 'reachable'"


def sort_by_size(core):
    """As kernel.core_sort_vma does. The first program header is the notes'."""
    with open(core, "r+b") as file:
        offset, size, count = struct.unpack("<32xQ14xHH6x", file.read(64))
        file.seek(offset + size)
        loads = [file.read(size) for _ in range(count - 1)]
        file.seek(offset + size)
        file.writelines(sorted(loads, key=lambda load: struct.unpack_from("<Q", load, 32)))


def test_segments_may_come_in_any_order(program, trace, tmp_path):
    with idle(program("model/heap_states.c"), "mixed", 2, cwd=tmp_path) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        core = kernel_core(target, tmp_path)
    sort_by_size(core)
    fragtrace("inspect", "--core", core, "-o", tmp_path / "core.frag")
    assert row(tmp_path / "core.frag", BLOCKS) == row(trace, BLOCKS)


@pytest.mark.parametrize("writer", ["gdb", "kernel"])
def test_what_was_left_out_may_point_to_any_block(program, trace, tmp_path, writer):
    with idle(program("faults/undumped_table.c"), cwd=tmp_path) as target:
        core = dump(writer, target, tmp_path)
    said = fragtrace("inspect", "--core", core, "--holders", "-o", trace).stderr
    assert "The core lacks " + ("20.0 MiB" if writer == "kernel" else "the memory at") in said
    assert value(trace, "SELECT live_blocks FROM snapshots") >= 2000 and value(trace, LOST) == 0
    assert "The core lacks" in " ".join(fragtrace("report", trace).stdout.split())


def test_a_whole_core_still_shows_lost_blocks(program, trace, tmp_path):
    with idle(program("model/dead_stacks.c"), cwd=tmp_path) as target:
        core = kernel_core(target, tmp_path)
    assert "lacks" not in fragtrace("inspect", "--core", core, "--holders", "-o", trace).stderr
    assert 390 <= value(trace, LOST) <= 400
