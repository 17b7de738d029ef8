"""The model against a slow one that looks at every byte, on hand-written traces."""
import json
import random
import re
import sqlite3
from collections import Counter, defaultdict

import pytest

import trace_writer as tw
from support import fragtrace, row, sql, value
from trace_writer import HEAP, PAGE, Trace

HEAP_PAGES = 24


def load(trace, *flags):
    fragtrace("load", trace, "-o", trace.with_suffix(".db"), *flags)
    return sqlite3.connect(trace.with_suffix(".db"))


def scatter(trace, live, stacks, chance, ids):
    """Frees some of `live`, which maps an address to (id, size, usable, stack), and allocates in the gaps."""
    page = trace.page
    for address in [address for address in live if chance.random() < 0.4]:
        del live[address]
        trace.heap(tw.FREE, address)
    for _ in range(60):
        size = chance.choice([0, 3, 8, 24, 100, 1000, page * 3 // 4, page * 9 // 4])
        usable = size + chance.choice([1, 8, 16, 5000 if size > 1000 else 4])
        address = HEAP + chance.randrange(HEAP_PAGES * page - usable) & -chance.choice([1, 8, 16, 16, page])
        if all(address + usable <= other or other + block[2] <= address for other, block in live.items()):
            live[address] = (next(ids), size, usable, chance.choice(stacks))
            trace.heap(tw.MALLOC, address, live[address][3], size, usable - size)


def random_family(path, seed, page):
    """Processes that fork, allocate and free. Returns each snapshot's live blocks and resident pages."""
    chance, trace, ids = random.Random(seed), Trace(page=page), iter(range(1, 1 << 30))
    stacks = [trace.site(f"site{number}") for number in range(4)]
    heaps, expected = {trace.process(): {}}, {}
    trace.map_heap(HEAP_PAGES)
    for _ in range(30):
        process = chance.choice(list(heaps))
        trace.switch(process)
        scatter(trace, heaps[process], stacks, chance, ids)
        action = chance.random()
        if action < 0.25:
            fork, inherited = trace.sized(tw.FORK), dict(heaps[process])
            scatter(trace, heaps[process], stacks, chance, ids)
            heaps[trace.process(process, fork)] = inherited
        elif action < 0.35 and len(heaps) > 1:
            trace.end_process()
            del heaps[process]
        else:
            for _ in range(chance.choice([1, 2])):
                resident = [chance.random() < 0.9 for _ in range(HEAP_PAGES)]
                expected[trace.snapshot(tw.MARK, resident)] = (dict(heaps[process]), resident)
    trace.save(path)
    return expected


def by_bytes(live, resident, page):
    """The ledger, sole bytes by stack, pinned bytes by stack, and the holes."""
    kinds, on_page = bytearray(b"f" * (HEAP_PAGES * page)), defaultdict(list)
    for address, (_, size, usable, stack) in live.items():
        kinds[address - HEAP:address - HEAP + usable] = b"l" * size + b"p" * (usable - size)
        for number in range((address - HEAP) // page, (address - HEAP + usable - 1) // page + 1):
            on_page[number].append(stack)
    ledger, sole, pinned = Counter(), Counter(), Counter()
    for number in (number for number in range(HEAP_PAGES) if resident[number]):
        content, stacks = kinds[number * page:(number + 1) * page], on_page[number]
        ledger.update({"live": content.count(b"l"), "padding": content.count(b"p"),
                       "pinned" if stacks else "releasable": content.count(b"f")})
        for stack in stacks:
            pinned[stack] += content.count(b"f") / len(stacks)
        if len(set(stacks)) == 1:
            sole[stacks[0]] += page
    holes = {(HEAP + hole.start(), len(hole[0])) for hole in re.finditer(b"f+", kinds)}
    return +ledger, sole, pinned, holes


@pytest.mark.parametrize("seed, page", enumerate([PAGE] * 4 + [16 << 10, 64 << 10]))
def test_every_snapshot_of_a_forking_family_matches_a_count_of_bytes(tmp_path, seed, page):
    expected = random_family(tmp_path / "t.frag", seed, page)
    db = load(tmp_path / "t.frag")
    for snapshot, (live, resident) in expected.items():
        def rows(columns, view, condition="1"):
            return db.execute(f"SELECT {columns} FROM {view} WHERE snapshot_id = {snapshot} AND {condition}").fetchall()

        ledger, sole, pinned, holes = by_bytes(live, resident, page)
        assert sorted(rows("address, block_id, size_bytes, usable_bytes, stack_id", "blocks")) == sorted(
            (address, *block) for address, block in live.items())
        assert dict(rows("category, bytes", "ledger", "bytes > 0")) == ledger
        assert dict(rows("stack_id, sole_bytes", "pinned", "sole_bytes > 0")) == sole
        for stack, pinned_bytes, blocks in rows("stack_id, pinned_bytes, live_blocks", "pinned"):
            assert pinned_bytes == pytest.approx(pinned[stack], abs=2 * blocks)
        assert rows("sum(pinned_bytes)", "pinned") == rows("sum(pinned_bytes)", "pages") == [(ledger["pinned"],)]
        assert sorted(rows("address, size_bytes", "holes", "scope = 'heap'")) == sorted(holes)
        assert rows("sum(holes), sum(bytes), max(largest_bytes), sum(resident_bytes)", "hole_sizes", "scope = 'heap'") \
            == rows("holes, hole_bytes, largest_hole_bytes, hole_resident_bytes", "heaps") \
            == rows("count(*), sum(size_bytes), max(size_bytes), sum(resident_bytes)", "holes", "scope = 'heap'")
        assert rows("sum(size_bytes), sum(live_bytes)", "pages", "resident") == [(sum(resident) * page, ledger["live"])]
        assert set(rows("address", "page_pins")) == {
            (number,) for start, size in rows("address, size_bytes", "pages", "pinned_bytes > 0")
            for number in range(start, start + size, page)}
        assert rows("DISTINCT segment_id", "blocks") == rows("segment_id", "heaps")


def test_a_process_with_pages_of_64_kib_is_judged_by_those(tmp_path):
    """One survivor in each 64 KiB pins a sixteenth of its heap with small pages, and all of it with large ones."""
    span, count, verdicts = 64 << 10, 1024, {}
    for page in PAGE, span:
        trace = Trace(page=page, machine=tw.AARCH64)
        survivor, filler = trace.site("survivor"), trace.site("filler")
        trace.process(allocator="glibc")
        trace.map_heap(count * span // page)
        for start in range(HEAP, HEAP + count * span, span):
            trace.heap(tw.MALLOC, start + 16, survivor, 24, 0)
            trace.heap(tw.MALLOC, start + 48, filler, span - 56, 0)
        for start in range(HEAP, HEAP + count * span, span):
            trace.heap(tw.FREE, start + 48)
        trace.snapshot(tw.MARK, [True] * (count * span // page), "idle")
        trace.end_process()
        path = trace.save(tmp_path / f"{page}.frag")
        assert row(path, "SELECT arch, page_bytes FROM processes") == {"arch": "aarch64", "page_bytes": page}
        verdicts[page] = json.loads(fragtrace("report", "--json", "--at", "idle", path).stdout)["verdict"]
        fragtrace("html", path, "-o", tmp_path / "run.html")
    assert (verdicts[PAGE]["kind"], verdicts[PAGE]["bytes"]) == ("releasable", count * (span - PAGE))
    # Each block has a header of 8 bytes, and the heap starts with 8 for alignment.
    assert (verdicts[span]["kind"], verdicts[span]["bytes"]) == ("pinned", count * (span - 24 - 8) - 8)
    assert verdicts[span]["sites"][0]["function"] == "survivor"
    assert "pages of another size" in fragtrace("whatif", path, "--at", "idle", status=2).stderr


def one_process(pages=1):
    trace = Trace()
    stack = trace.site("site")
    trace.process()
    trace.map_heap(pages)
    return trace, stack


def test_another_thread_may_take_the_address_of_a_block_being_resized(tmp_path):
    trace, stack = one_process()
    trace.heap(tw.MALLOC, HEAP, stack, 10, 0)
    trace.heap(tw.MALLOC, HEAP + 512, stack, 7, 0)
    trace.heap(tw.RESIZE_BEGIN, HEAP)
    trace.plain(tw.THREAD, 2)
    trace.heap(tw.MALLOC, HEAP, stack, 200, 0)
    trace.heap(tw.RESIZE_BEGIN, HEAP + 512)
    trace.plain(tw.THREAD, 100)
    trace.heap(tw.RESIZED, HEAP + 1024, stack, 3000, 0)
    trace.heap(tw.FREE, HEAP + 8)
    trace.end_process()
    assert row(trace.save(tmp_path / "t.frag"), "SELECT bytes, blocks, unmatched_frees FROM leaks, processes") == {
        "bytes": 3207, "blocks": 3, "unmatched_frees": 1}


@pytest.mark.parametrize("steady, kept", [(False, 8), (True, 5)])
def test_a_long_run_keeps_its_highest_peak_and_a_bounded_sample_of_the_rest(tmp_path, steady, kept):
    trace, _ = one_process(4)
    for step in range(10_000):
        trace.wait(10_000)
        trace.sized(tw.SAMPLE, 4 * PAGE, 4 * PAGE, 4 * PAGE if step == 3333 else PAGE)
        if step % 100 == 0:
            trace.snapshot(tw.PERIODIC, [1, step > 5000 and not steady, 0, 0])
            trace.snapshot(tw.PEAK, [1, 1, step == 700, 0])
    trace.end_process()
    path = trace.save(tmp_path / "t.frag")
    times = [r["time_ns"] / 1e9 for r in sql(path, "SELECT time_ns FROM snapshots WHERE kind = 'periodic'")]
    assert times == pytest.approx([step * 99 / (kept - 1) for step in range(kept)], abs=1)
    assert value(path, "SELECT resident_bytes FROM snapshots WHERE kind = 'peak'") == 3 * PAGE
    timeline = row(path, "SELECT count(*) AS samples, max(resident_bytes) AS peak, max(time_ns) AS last FROM timeline")
    assert 1024 <= timeline["samples"] <= 2048 and timeline["peak"] == 4 * PAGE and timeline["last"] == 100 * 10**9


def test_many_snapshots_and_children_cost_far_less_than_as_many_copies(tmp_path):
    def database_bytes(copies):
        trace, stack = one_process(320)
        for block in range(20_000):
            trace.heap(tw.MALLOC, HEAP + 64 * block, stack, 32, 0)
        for _ in range(copies):
            trace.switch(1)
            trace.snapshot(tw.MARK, [1] * 320)
        trace.process(1, trace.sized(tw.FORK))
        db = load(trace.save(tmp_path / f"{copies}.frag"))
        assert db.execute("SELECT count(*) FROM blocks").fetchone() == (20_000 * (copies + 2),)
        return (tmp_path / f"{copies}.db").stat().st_size

    assert database_bytes(100) < 1.5 * database_bytes(1)


def test_a_process_with_no_end_snapshot_gets_one_from_its_events(tmp_path):
    trace, stack = one_process(4)
    trace.heap(tw.MALLOC, HEAP, stack, 100, 0)
    trace.snapshot(tw.BASELINE, [1, 1, 0, 1])
    trace.sized(tw.MUNMAP, 0, tw.BY_ALLOCATOR, HEAP + 3 * PAGE, PAGE)
    trace.sized(tw.MMAP, stack, 0, 2 * HEAP, 8 * PAGE, 0, tw.PRIVATE_ANONYMOUS)
    trace.end_process()
    assert row(trace.save(tmp_path / "t.frag"), """SELECT kind, exact, derived, virtual_bytes, reserved_bytes,
               private_bytes, resident_bytes, live_bytes FROM snapshots""") == {
        "kind": "end", "exact": 0, "derived": 1, "virtual_bytes": 11 * PAGE, "reserved_bytes": 8 * PAGE,
        "private_bytes": 3 * PAGE, "resident_bytes": 2 * PAGE, "live_bytes": 100}


def ledger_of(path):
    return {r["category"]: r["bytes"] // PAGE for r in sql(path, "SELECT * FROM ledger WHERE bytes > 0")}


@pytest.mark.parametrize("coverage, rate, name, ledger", [
    (tw.FULL, 1, "full", {"live": 1, "releasable": 2}), (tw.SAMPLED, 64, "sampled", {"unknown": 3}),
    (tw.ATTACHED, 1, "attached", {"live": 1, "releasable": 2}), (tw.WALKED, 1, "heap", {"live": 1, "releasable": 2}),
    (tw.UNSEEN, None, "none", {"unknown": 3})])
def test_a_page_with_no_known_block_is_releasable_only_if_every_block_is_known(tmp_path, coverage, rate, name, ledger):
    trace = Trace()
    trace.process(coverage=coverage, sample_rate=rate or 1)
    trace.map_heap(4)
    if coverage != tw.UNSEEN:
        trace.heap(tw.MALLOC, HEAP, 0, PAGE, 0)
    trace.snapshot(tw.LAST, [1, 1, 0, 1])
    path = trace.save(tmp_path / "t.frag")
    known = "unknown" not in ledger
    assert ledger_of(path) == ledger
    assert row(path, """SELECT coverage, sample_rate, pages_known, (SELECT count(*) FROM pinned) AS pinning
                        FROM processes, snapshots""") == {
        "coverage": name, "sample_rate": rate, "pages_known": coverage != tw.UNSEEN, "pinning": known}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("cause", ["no_pages", "lost_pages", "rise"])
def test_what_cannot_be_placed_is_unknown(tmp_path, version, cause):
    trace = Trace(version)
    trace.process()
    trace.map_heap(4)
    trace.heap(tw.MALLOC, HEAP, 0, PAGE, 0)
    if cause == "rise":
        trace.snapshot(tw.BASELINE, [1, 0, 0, 0])
        trace.sized(tw.SAMPLE, 4 * PAGE, 4 * PAGE, 3 * PAGE)
    else:
        trace.sized(tw.SNAPSHOT, tw.LAST, 7 if cause == "no_pages" else 15)
        trace.sized(tw.REGION, HEAP, 4 * PAGE, tw.READ_WRITE, 0, "", 3 * PAGE)
        trace.sized(tw.PAGES, 0, cause == "lost_pages")
        trace.sized(tw.SNAPSHOT_DONE)
        trace.index += tw.encode(1, 1, tw.LAST, 0, 3 * PAGE)
    path = trace.save(tmp_path / "t.frag")
    assert ledger_of(path) == ({"unknown": 3} if cause == "no_pages" else {"live": 1, "unknown": 2})


def test_a_child_whose_inheritance_is_lost_has_no_releasable_pages(tmp_path):
    trace, _ = one_process()
    forks = [trace.sized(tw.FORK) for _ in range(4097)]
    for fork in forks[:2]:
        trace.process(1, fork)
        trace.map_heap(2)
        trace.heap(tw.MALLOC, HEAP, 0, PAGE, 0)
        trace.snapshot(tw.LAST, [1, 1])
        trace.end_process()
    assert [tuple(r.values()) for r in sql(trace.save(tmp_path / "t.frag"), """
        SELECT complete, category FROM processes JOIN snapshots USING (process_id) JOIN ledger USING (snapshot_id)
        WHERE forked AND bytes > 0 ORDER BY 1, 2""")] == [(0, "unknown"), (1, "live"), (1, "releasable")]


def test_swapped_pages_are_live_but_not_resident_and_the_cgroup_is_reported(tmp_path):
    trace, stack = one_process(4)
    trace.heap(tw.MALLOC, HEAP, stack, 4 * PAGE, 0)
    trace.sized(tw.SNAPSHOT, tw.LAST, 15, "", 0, 0, 0, 900 + 1, 1000 + 1)
    trace.sized(tw.REGION, HEAP, 4 * PAGE, tw.READ_WRITE, 0, "", PAGE, PAGE, PAGE, PAGE, 0, 0, 3 * PAGE)
    trace.sized(tw.PAGES, 2, 1)
    trace.sized(tw.SNAPSHOT_DONE)
    trace.index += tw.encode(1, 1, tw.LAST, 0, PAGE)
    assert row(trace.save(tmp_path / "t.frag"), """SELECT live_bytes, bytes, swap_bytes, cgroup_bytes,
               cgroup_limit_bytes FROM snapshots JOIN ledger USING (snapshot_id) WHERE category = 'live'""") == {
        "live_bytes": 4 * PAGE, "bytes": PAGE, "swap_bytes": 3 * PAGE, "cgroup_bytes": 900, "cgroup_limit_bytes": 1000}


def test_stacks_that_share_outer_frames_unpack_whole(tmp_path):
    chance, trace = random.Random(1), Trace()
    for number in range(1, 200):
        trace.sized(tw.SYMBOL, f"f{number}")
        trace.sized(tw.FRAME, 0, number, number)
    nodes, expected = [[]], {}
    for _ in range(300):
        parent, added = chance.randrange(len(nodes)), chance.choices(range(1, 200), k=chance.randrange(5))
        stack = trace.sized(tw.STACK, parent, len(added), *added)
        nodes += [nodes[parent] + added[:count + 1] for count in range(len(added))]
        expected.update({(stack, depth): f"f{frame}" for depth, frame in enumerate(reversed(nodes[parent] + added))})
    db = load(trace.save(tmp_path / "t.frag"))
    assert {(stack, depth): name for stack, depth, name in db.execute("SELECT stack_id, depth, function FROM frames")
            } == expected


@pytest.mark.parametrize("view", ["leaks", "sites", "pinned", "segments", "failures"])
def test_a_join_unpacks_only_the_stacks_that_it_needs(tmp_path, view):
    db = load(Trace().save(tmp_path / "t.frag"))
    for tables in (f"{view} v JOIN frames f", f"frames f JOIN {view} v"):
        plan = db.execute(f"EXPLAIN QUERY PLAN SELECT f.function FROM {tables} USING (stack_id) WHERE depth = 0")
        assert "SEARCH s USING INTEGER PRIMARY KEY (rowid=?)" in [step[3] for step in plan if step[1] == 0]
