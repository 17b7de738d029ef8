"""The estimates of the `waste` view, against arithmetic on what the programs do."""
import pytest

from support import MIB, PROGRAMS, need_glibc_that_wastes_aligned_holes, row


@pytest.mark.parametrize("source, allocator, function, expected", [
    ("aligned_holes", "glibc", "frame_buffer", {"freed": 300 * MIB, "aligned": 300 * MIB, "peak_heap": MIB}),
    pytest.param("shrunk_blocks", "glibc", "read_message", {"padding": 40000 * 3996, "shrunk": 40000 * 3996},
                 marks=pytest.mark.long),
    ("remote_frees", "mimalloc", "read_row", {"freed": 200000 * 1024, "remote": 200000 * 1024,
                                              "peak_heap": 200000 * 1024}),
])
def test_estimates(traced, source, allocator, function, expected):
    if "aligned" in expected:
        need_glibc_that_wastes_aligned_holes()
    trace = traced(f"diagnoses/{source}.c", allocator=allocator, flags=(f"-I{PROGRAMS}/scenarios",)).trace
    found = row(trace, "SELECT * FROM waste JOIN snapshots USING (snapshot_id)"
                       f" WHERE label = 'idle' AND function = '{function}'")
    for figure in "padding", "freed", "shrunk", "aligned", "remote", "purged", "peak_heap":
        assert found[f"{figure}_bytes"] == pytest.approx(expected.get(figure, 0), rel=0.02, abs=MIB / 8), figure
