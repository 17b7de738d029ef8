-- Threads, locks and descriptors at :snapshot of :process. The rankings are as in sites.sql.

-- name: unjoined
-- The threads that have ended and still have their stacks.
WITH now AS (SELECT time_ns FROM snapshots WHERE snapshot_id = :snapshot),
  unjoined AS MATERIALIZED (
    SELECT t.stack_id, started_ns, ended_ns, released_ns, sum(resident_bytes) AS bytes, sum(size_bytes) AS virtual_bytes
    FROM now CROSS JOIN regions r CROSS JOIN threads t ON t.segment_id = r.segment_id
    WHERE snapshot_id = :snapshot AND type = 'stack' AND process_id = :process AND NOT detached
      AND ended_ns <= time_ns AND coalesce(released_ns > time_ns, 1)
    GROUP BY r.segment_id)

-- name: unjoined_totals
-- A thread is forgotten if it waits :n nanoseconds or more to be joined.
-- include holdings/unjoined
SELECT count(*) AS threads, sum(bytes) AS bytes, sum(virtual_bytes) AS virtual_bytes,
  sum(coalesce(released_ns - ended_ns >= :n, 1)) AS forgotten,
  sum(released_ns IS NULL AND started_ns > (SELECT min(ended_ns) FROM unjoined)) AS successors
FROM unjoined

-- name: unjoined_sites
-- include holdings/unjoined
-- include sites/head
  , count(*) AS threads
FROM (SELECT * FROM unjoined LEFT JOIN stacks USING (stack_id))
-- include sites/tail

-- name: locked
-- What is locked and unused in each segment: never written or, in a heap, freed. A heap of many blocks has no
-- one owner, so its site is the call that locked it.
WITH segment AS (
    SELECT snapshot_id, segment_id, type, r.stack_id AS mapper_id, l.stack_id AS locker_id, by_mlockall,
      sum(l.resident_bytes) AS locked_bytes, total(blank_bytes) AS blank_bytes, count(*) > count(blank_bytes) AS unread
    FROM snapshots CROSS JOIN locked l USING (snapshot_id) CROSS JOIN regions r USING (snapshot_id, address)
    WHERE process_id = :process AND snapshot_id >= :snapshot GROUP BY 1, 2),
  unused AS MATERIALIZED (
    SELECT s.*, max(blank_bytes, coalesce(releasable_bytes + locked_bytes - h.resident_bytes, 0)) AS bytes,
      iif(locked_bytes = h.resident_bytes, releasable_bytes, 0) AS free_bytes,
      iif(mapper_id IS NULL OR live_blocks <> 1, locker_id, mapper_id) AS stack_id
    FROM segment s LEFT JOIN heaps h USING (snapshot_id, segment_id))

-- name: locked_totals
-- `later_bytes` is the least that the same segments leave unused at a later snapshot.
-- include holdings/locked
SELECT sum(locked_bytes) AS locked_bytes, total(bytes) AS bytes, total(blank_bytes) AS blank_bytes,
  total(free_bytes) AS free_bytes, total(bytes * (type = 'stack')) AS stack_bytes, sum(locked_bytes * unread) AS unread_bytes,
  locker_id AS stack_id, (SELECT function FROM stacks WHERE stack_id = locker_id) AS function, by_mlockall,
  max(bytes + locked_bytes / 1e9) AS largest,
  (SELECT min(bytes) FROM (
    SELECT total(bytes) AS bytes FROM unused WHERE snapshot_id > :snapshot GROUP BY snapshot_id
    HAVING sum(locked_bytes) >= (SELECT sum(locked_bytes) FROM unused WHERE snapshot_id = :snapshot))) AS later_bytes
FROM unused WHERE snapshot_id = :snapshot

-- name: locked_sites
-- include holdings/locked
-- include sites/head
FROM (SELECT * FROM unused LEFT JOIN stacks USING (stack_id) WHERE snapshot_id = :snapshot)
-- include sites/tail

-- name: file_totals
-- `later_bytes` is the least at a later snapshot. Tidying up at exit does not excuse what a mark shows.
SELECT sum(files) AS files, total(bytes) AS bytes, total(unused_bytes) AS unused_bytes, kind, path,
  max(bytes) AS largest,
  (SELECT min((SELECT total(unused_bytes) FROM memory_files f WHERE f.snapshot_id = later.snapshot_id))
   FROM snapshots now JOIN snapshots later USING (process_id)
   WHERE now.snapshot_id = :snapshot AND later.snapshot_id > :snapshot
     AND (now.kind <> 'mark' OR later.kind = 'mark')) AS later_bytes
FROM memory_files WHERE snapshot_id = :snapshot

-- name: file_sites
-- include sites/head
  , sum(files) AS files
FROM (SELECT * FROM memory_files LEFT JOIN stacks USING (stack_id) WHERE snapshot_id = :snapshot)
-- include sites/tail

-- name: tree
-- The sample nearest to the snapshot, among those of several processes, and the highest.
SELECT near.*, peak.time_ns AS peak_ns, peak.pss_bytes AS peak_pss_bytes
FROM (SELECT * FROM tree_timeline WHERE processes > 1 AND pss_bytes IS NOT NULL
      ORDER BY abs(time_ns - (SELECT time_ns FROM snapshots WHERE snapshot_id = :snapshot)) LIMIT 1) near,
  (SELECT * FROM tree_timeline ORDER BY pss_bytes DESC LIMIT 1) peak
