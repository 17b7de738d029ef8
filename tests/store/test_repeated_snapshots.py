"""A snapshot reuses what has not changed since the last one, and must give the rows that it gives alone."""
import random

import pytest

import trace_writer as tw
from support import sql

PAGES, MARKS = 1500, 10
VIEWS = ["ledger", "heaps", "holes", "hole_sizes", "pages", "page_pins", "pinned", "site_usage"]


def changing_heap(path, seed, allocator, marked):
    """Makes the same changes whichever rounds are `marked`."""
    chance, trace, live = random.Random(seed), tw.Trace(), set()
    stacks = [trace.site(name) for name in "abc"]
    trace.process(allocator=allocator)
    trace.map_heap(PAGES)
    places, at = [], 16
    while at + (room := chance.choices([64, 1024, 9008, 300000], [100, 100, 20, 0.5])[0]) < PAGES * tw.PAGE:
        places.append((tw.HEAP + at, room - 16))
        at += room
    resident = [chance.random() < 0.9 for _ in range(PAGES)]

    def toggle(place):
        address, room = place
        if place in live:
            trace.heap(tw.FREE, address)
        else:
            trace.heap(tw.MALLOC, address, chance.choice(stacks), room - 8, 16)
        live.symmetric_difference_update([place])

    for place in chance.sample(places, len(places) * 3 // 4):
        toggle(place)
    for mark in range(MARKS):
        first = chance.randrange(len(places))
        for place in places[first:first + chance.choice([0, 1, 1, 30, 900])]:
            toggle(place)
        resident[chance.randrange(PAGES)] ^= mark % 2
        if mark in marked:
            trace.snapshot(tw.MARK, resident, f"m{mark}")
    trace.end_process()
    return trace.save(path)


def rows_at(trace, mark):
    snapshot = f"(SELECT snapshot_id FROM snapshots WHERE label = 'm{mark}')"
    rows = sql(trace, ";".join(f"SELECT * FROM {view} WHERE snapshot_id = {snapshot}" for view in VIEWS))
    return sorted(repr({**row, "snapshot_id": 0}) for row in rows)


@pytest.mark.parametrize("seed, allocator", [(1, "glibc"), (2, "jemalloc")])
def test_a_snapshot_does_not_depend_on_earlier_ones(tmp_path, seed, allocator):
    every = changing_heap(tmp_path / "every.frag", seed, allocator, range(MARKS))
    for mark in range(1, MARKS, 2):
        alone = rows_at(changing_heap(tmp_path / "alone.frag", seed, allocator, [mark]), mark)
        assert len(alone) > PAGES and rows_at(every, mark) == alone


def test_a_forked_child_and_its_parent_change_apart(traced):
    rows = sql(traced("store/marks.c", "80000", "12", "50").trace,
               """SELECT live_bytes, (SELECT sum(live_bytes) FROM heaps h WHERE h.snapshot_id = s.snapshot_id) AS swept
                  FROM snapshots s WHERE kind = 'mark'""")
    assert len(rows) == 18 and all(row["swept"] == row["live_bytes"] for row in rows)
