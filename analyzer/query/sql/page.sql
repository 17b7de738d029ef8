-- name: priorities
-- The :n snapshots that most deserve room in the page, best first, starting with snapshot :snapshot.
-- Multiplying the two ranks gives the largest processes many snapshots and the rest a few.
WITH numbered AS (
  SELECT snapshot_id, process_id, kind, live_blocks,
         -- include page/is_peak
         row_number() OVER (PARTITION BY process_id, kind ORDER BY snapshot_id) - 1 AS ordinal,
         snapshot_id = max(snapshot_id) OVER (PARTITION BY process_id, kind) AS is_latest,
         row_number() OVER (PARTITION BY process_id, kind, label ORDER BY snapshot_id DESC) AS age
  FROM snapshots
), process_ranks AS (
  SELECT process_id,
         row_number() OVER (ORDER BY max(snapshot_id = :snapshot) DESC, max(resident_bytes) DESC) AS place
  FROM snapshots
  GROUP BY process_id
), ranked AS (
  -- The lowest set bit of the ordinal spreads the remaining choices of each kind evenly over the run.
  SELECT *, row_number() OVER (
    PARTITION BY process_id
    ORDER BY snapshot_id = :snapshot DESC, is_peak OR kind = 'end' DESC, kind = 'peak' DESC, kind = 'failure' AND age <= 4 DESC,
             kind = 'periodic', age = 1 DESC, is_latest DESC, ordinal = 0 DESC, ordinal & -ordinal DESC, ordinal
  ) AS place
  FROM numbered
)
SELECT snapshot_id, process_id, live_blocks, page_bytes, sample_rate, :file AS file,
       (SELECT count(*) FROM processes) AS processes
FROM ranked JOIN process_ranks USING (process_id) JOIN processes USING (process_id)
ORDER BY ranked.place * process_ranks.place, process_ranks.place
LIMIT :n

-- name: recording
-- The recording, and the snapshot (:snapshot) that the page opens on.
SELECT started_at, damage, (SELECT count(*) FROM processes) AS processes, :snapshot AS opening_snapshot_id
FROM recording

-- name: processes
-- The processes that the chooser lists: the opening one (:process) and the :n largest.
SELECT process_id, pid, substr(masked_title, 1, 200) AS command, forked, parent_id, coverage, sample_rate, arch, page_bytes, allocator,
       exit_status, ended_by, blocks_visible, started_ns, ended_ns,
       (SELECT end_reason IS 'inspect' FROM recording) AS inspected,
       peak_resident_bytes
FROM processes
ORDER BY process_id = :process DESC, peak_resident_bytes DESC, process_id
LIMIT :n

-- name: snapshots
-- Names the first :n snapshots in :chosen, a JSON array of rows of `priorities`. `use` numbers the
-- marks that share a label.
SELECT * FROM (
  SELECT snapshot_id, process_id, time_ns, kind, label, resident_bytes, live_bytes,
         -- include page/is_peak
         row_number() OVER (PARTITION BY process_id, kind, label ORDER BY snapshot_id) AS use,
         count(*) OVER (PARTITION BY process_id, kind, label) AS uses,
         count(*) OVER (PARTITION BY process_id) AS siblings
  FROM snapshots)
WHERE snapshot_id IN (SELECT json_extract(value, '$.snapshot_id') FROM json_each(:chosen) LIMIT :n)
ORDER BY process_id, snapshot_id

-- name: failures
-- The first :n failures of process :process.
SELECT snapshot_id, stack_id, size_bytes, count, cause, time_ns,
       (SELECT site_name FROM stacks WHERE stacks.stack_id = failures.stack_id) AS function,
       largest_free_bytes, free_bytes, limit_name, count(*) OVER () AS rows_in_all
FROM failures
WHERE process_id = :process
ORDER BY time_ns
LIMIT :n

-- name: pool_faults
-- What process :process never gave back to its pools, and how it misused them; the :n largest.
SELECT *, count(*) OVER () AS rows_in_all FROM (
  SELECT name, kind, 0 AS misuse, stack_id, function, count, bytes
  FROM pool_leaks WHERE process_id = :process
  UNION ALL
  SELECT name, kind, 1, stack_id, function, count, NULL
  FROM pool_misuse WHERE process_id = :process)
ORDER BY misuse DESC, bytes DESC
LIMIT :n

-- name: segments
-- The :n largest segments of process :process.
SELECT address, size_bytes, stack_id, type, path, created_ns, released_ns,
       (SELECT site_name FROM stacks WHERE stacks.stack_id = segments.stack_id AND path IS NOT '[heap]') AS function,
       peak_committed_bytes, reused_bytes, count(*) OVER () AS rows_in_all
FROM segments
WHERE process_id = :process
ORDER BY size_bytes DESC, segment_id
LIMIT :n

-- name: segment_sites
-- All segments of process :process, by the function that mapped them; the :n largest.
SELECT iif(path IS '[heap]', '(the brk heap)', coalesce(site_name, '(no call stack)')) AS function, count(*) AS segments,
       count(released_ns) AS released, total(size_bytes) AS size_bytes,
       max(peak_committed_bytes) AS peak_committed_bytes, total(reused_bytes) AS reused_bytes,
       total(recommitted_bytes) AS recommitted_bytes, total(purged_bytes) AS purged_bytes,
       total(refilled_bytes) AS refilled_bytes, count(*) OVER () AS rows_in_all
FROM segments LEFT JOIN stacks USING (stack_id)
WHERE process_id = :process
GROUP BY 1
ORDER BY size_bytes DESC
LIMIT :n

-- name: timeline
-- Samples of process :process together with its snapshots, so that each mark lies on the lines. Beyond
-- :n of them, each group of neighbours is represented by its most resident one.
WITH points AS (
  SELECT time_ns, virtual_bytes, private_bytes, resident_bytes, live_bytes
  FROM timeline WHERE process_id = :process
  UNION
  SELECT time_ns, virtual_bytes, private_bytes, resident_bytes, live_bytes
  FROM snapshots WHERE process_id = :process AND resident_bytes IS NOT NULL
)
SELECT time_ns, virtual_bytes, private_bytes, max(resident_bytes) AS resident_bytes, live_bytes,
       count(*) AS merged
FROM (SELECT *, ntile(:n) OVER (ORDER BY time_ns) AS tile FROM points)
GROUP BY tile
ORDER BY tile

-- name: sites
-- What each stack of process :process allocated and leaked over its whole life.
SELECT s.stack_id, (SELECT site_name FROM stacks WHERE stacks.stack_id = s.stack_id) AS function,
       allocations, allocated_bytes, l.bytes AS leaked_bytes
FROM sites s LEFT JOIN leaks l USING (process_id, stack_id)
WHERE s.process_id = :process
ORDER BY 1

-- name: totals
-- The totals of snapshot :snapshot, and where its largest free region and its address space lie.
WITH gaps AS MATERIALIZED (
  SELECT address, size_bytes, usable_bytes
  FROM holes WHERE snapshot_id = :snapshot AND scope = 'address_space'
)
SELECT exact, derived, virtual_bytes, private_bytes, resident_bytes, live_bytes,
       live_blocks, largest_free_bytes, free_bytes, largest_heap_hole_bytes,
       pages_known AS knows_pinned, snapshot_id IN (SELECT snapshot_id FROM scans) AS scanned,
       (SELECT address FROM gaps ORDER BY usable_bytes DESC LIMIT 1) AS largest_free_address,
       (SELECT min(address) FROM gaps) AS space_start,
       (SELECT max(address + size_bytes) FROM gaps) AS space_end
FROM snapshots
WHERE snapshot_id = :snapshot

-- name: ledger
-- Where the resident bytes of snapshot :snapshot are.
SELECT category, bytes, error_bytes FROM ledger WHERE snapshot_id = :snapshot

-- name: usage
-- What each stack holds at snapshot :snapshot. Stack 0 stands for mappings that no traced call made, and
-- stack -2 for the brk heap, which serves every caller and not only the one that first grew it.
SELECT u.stack_id, (SELECT site_name FROM stacks WHERE stacks.stack_id = u.stack_id) AS function,
       u.live_bytes, u.live_blocks, p.pinned_bytes, 0 AS mapped_bytes
FROM site_usage u LEFT JOIN pinned p USING (snapshot_id, stack_id)
WHERE u.snapshot_id = :snapshot
UNION ALL
SELECT iif(path IS '[heap]', -2, coalesce(stack_id, 0)),
       iif(path IS '[heap]', '(the brk heap)', (SELECT site_name FROM stacks WHERE stack_id = r.stack_id)), 0, 0, 0, size_bytes
FROM regions r
WHERE snapshot_id = :snapshot AND type <> 'tracer'
ORDER BY 1

-- name: regions
-- The map of snapshot :snapshot. Beyond 8 * :n regions, the smallest neighbours are merged, together with
-- the gaps between them; a merged row takes its other columns from its largest region. A region
-- of a heap gets its share of that heap's pinned and releasable bytes; others have NULL.
WITH measured AS (
  SELECT *, max(size_bytes, coalesce(lag(size_bytes) OVER up, 0),
                address - coalesce(lag(address + size_bytes) OVER up, 0)) AS weight
  FROM regions
  WHERE snapshot_id = :snapshot
  WINDOW up AS (ORDER BY address)
), cut AS (
  SELECT *, row_number() OVER (ORDER BY weight DESC, address & -address DESC) <= 8 * :n AS starts
  FROM measured
), grouped AS (
  SELECT *, sum(starts) OVER (ORDER BY address) AS run FROM cut
), runs AS (
  SELECT run, min(address) AS first, max(address + size_bytes) - min(address) AS length,
         sum(resident_bytes) AS resident, count(*) AS merged
  FROM grouped GROUP BY run
), largest AS (
  SELECT run, max(size_bytes), segment_id, permissions, state, type, stack_id, path
  FROM grouped GROUP BY run
)
SELECT first AS address, length AS size_bytes, resident AS resident_bytes, merged, permissions,
       state, type, iif(path IS '[heap]', NULL, stack_id) AS stack_id, path,
       1.0 * resident * h.pinned_bytes / h.resident_bytes AS pinned_bytes,
       1.0 * resident * h.releasable_bytes / h.resident_bytes AS releasable_bytes
FROM runs JOIN largest USING (run)
LEFT JOIN heaps h ON h.snapshot_id = :snapshot AND h.segment_id = largest.segment_id
ORDER BY first

-- name: heaps
-- The most resident heaps at snapshot :snapshot; at most :n.
SELECT address, size_bytes, resident_bytes, pinned_bytes
FROM heaps
WHERE snapshot_id = :snapshot AND resident_bytes > 0
ORDER BY resident_bytes DESC
LIMIT min(:n, 16)

-- name: pools
-- The :n largest pools at snapshot :snapshot.
SELECT name, capacity_bytes, used_bytes, segments, fresh, reused, count(*) OVER () AS rows_in_all
FROM pools
WHERE snapshot_id = :snapshot
ORDER BY capacity_bytes DESC, pool_id
LIMIT :n

-- name: hole_sizes
-- The histograms of hole sizes at snapshot :snapshot.
SELECT scope, min_bytes, holes, bytes, largest_bytes, resident_bytes
FROM hole_sizes
WHERE snapshot_id = :snapshot
ORDER BY scope, min_bytes

-- name: cells
-- The resident pages of snapshot :snapshot. Runs shorter than :cell bytes are merged with those that start
-- in the same :cell bytes of their segment.
SELECT min(address) AS address, max(address + size_bytes) - min(address) AS size_bytes,
       sum(size_bytes) AS resident_bytes, sum(pinned_bytes) AS pinned_bytes,
       sum(iif(live_bytes = 0 AND pinned_bytes = 0, size_bytes, 0)) AS empty_bytes
FROM pages
WHERE snapshot_id = :snapshot AND resident
GROUP BY iif(size_bytes >= :cell, -address, address / :cell), segment_id
ORDER BY 1

-- name: pins
-- What each stack pins at snapshot :snapshot, in every :cell bytes of address space.
SELECT address / :cell * :cell AS address, stack_id, sum(pinned_bytes) AS pinned_bytes
FROM page_pins
WHERE snapshot_id = :snapshot AND pinned_bytes > 0
GROUP BY 1, 2
ORDER BY 1, 2

-- name: blocks
-- The blocks of snapshot :snapshot that touch every :stride-th window of :window bytes.
SELECT address, size_bytes, usable_bytes - size_bytes AS slack_bytes, stack_id
FROM blocks
WHERE snapshot_id = :snapshot AND (address / :window + :stride - 1) / :stride <= (address + usable_bytes) / :window / :stride
ORDER BY address

-- name: is_peak
-- Whether it is the snapshot that `--at peak` opens.
snapshot_id IN (WITH among AS (SELECT * FROM snapshots)
-- include selection/peaks
) AS is_peak,

-- name: tree
-- The whole tree over time, in at most :n points; each is the largest of its neighbours.
SELECT time_ns, max(pss_bytes) AS pss_bytes, live_bytes, processes
FROM (SELECT *, ntile(max(:n, 1)) OVER (ORDER BY time_ns) AS tile FROM tree_timeline WHERE pss_bytes IS NOT NULL)
GROUP BY tile
ORDER BY tile

-- name: threads
-- The threads of :process, by name and by the call that started them; the :n most numerous.
SELECT name, stack_id, site_name AS function, min(started_ns) AS started_ns,
       count(*) AS threads, count(ended_ns) AS ended, total(ended_ns IS NOT NULL AND NOT joined AND NOT detached) AS unjoined,
       count(*) OVER () AS rows_in_all
FROM threads LEFT JOIN stacks USING (stack_id)
WHERE process_id = :process
GROUP BY name, stack_id
ORDER BY 5 DESC, 4
LIMIT :n

-- name: arenas
-- The :n most resident arenas at snapshot :snapshot.
SELECT arena_id, threads, resident_bytes, live_bytes, pinned_bytes, releasable_bytes, top_bytes,
       count(*) OVER () AS rows_in_all
FROM arenas WHERE snapshot_id = :snapshot ORDER BY resident_bytes DESC LIMIT :n

-- name: lost
-- The :n sites with the most lost bytes at snapshot :snapshot.
SELECT stack_id, site_name AS function, state, bytes, blocks, count(*) OVER () AS rows_in_all
FROM reachability r JOIN stacks USING (stack_id)
WHERE snapshot_id = :snapshot AND state <> 'reachable' ORDER BY bytes DESC LIMIT :n

-- name: holders
-- What holds the most at snapshot :snapshot; at most :n.
SELECT holder, stack_id, site_name AS function, bytes, blocks, path,
       (SELECT count(*) FROM holders WHERE snapshot_id = :snapshot) AS rows_in_all
FROM holders h JOIN stacks USING (stack_id)
WHERE snapshot_id = :snapshot ORDER BY bytes DESC LIMIT min(:n, 256)

-- name: block_classes
-- The :n classes of blocks without stacks that take most at snapshot :snapshot.
SELECT type, min_bytes, max_bytes, blocks, bytes, pinned_bytes, count(*) OVER () AS rows_in_all
FROM block_classes WHERE snapshot_id = :snapshot OR snapshot_id IS NULL AND process_id = (
  SELECT iif(forked, parent_id, process_id) FROM processes JOIN snapshots USING (process_id) WHERE snapshot_id = :snapshot)
ORDER BY bytes DESC LIMIT min(:n, 256)

-- name: size_classes
-- The :n most resident size classes at snapshot :snapshot.
SELECT size_bytes, slabs, resident_bytes, live_bytes, blocks, slots, count(*) OVER () AS rows_in_all
FROM size_classes WHERE snapshot_id = :snapshot ORDER BY resident_bytes DESC LIMIT :n

-- name: cgroup
-- The service's cgroup over time, in at most :n points; each is the fullest of its neighbours. One that holds
-- much else is shown only after a kill.
WITH points AS (
  SELECT time_ns, max(charged_bytes) AS charged_bytes, limit_bytes
  FROM (SELECT *, ntile(max(:n, 1)) OVER (ORDER BY time_ns) AS tile FROM cgroup_timeline)
  WHERE EXISTS (SELECT 1 FROM cgroup_timeline WHERE is_own) OR EXISTS (SELECT 1 FROM oom_kills WHERE process_id)
  GROUP BY tile)
SELECT time_ns, charged_bytes, limit_bytes,
       sum(bytes * (category = 'traced')) AS traced, sum(bytes * (category = 'untraced')) AS untraced,
       sum(bytes * (category = 'tracer')) AS tracer, sum(bytes * (category = 'tmpfs')) AS tmpfs,
       sum(bytes * (category = 'page_cache')) AS page_cache, sum(bytes * (category = 'kernel')) AS kernel,
       sum(bytes * (category = 'other')) AS other
FROM points JOIN cgroup_ledger USING (time_ns)
GROUP BY time_ns
ORDER BY time_ns

-- name: kills
-- The first processes that the kernel killed.
SELECT time_ns, process_id, pid, name FROM oom_kills ORDER BY time_ns LIMIT 20
