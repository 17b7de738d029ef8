-- Threads, locks and descriptors at :snapshot of :process. The rankings are as in sites.sql.

-- name: unjoined
-- The threads that have ended and still have their stacks. One that ended during the snapshot may have been read before
-- libc dropped most of its stack, so only what the next snapshot also finds is said to stay.
WITH now AS (SELECT time_ns FROM snapshots WHERE snapshot_id = :snapshot),
  readings AS (
    SELECT snapshot_id, segment_id, sum(resident_bytes) AS bytes, sum(size_bytes) AS virtual_bytes FROM regions
    WHERE type = 'stack' AND snapshot_id IN (
      SELECT snapshot_id FROM snapshots WHERE process_id = :process AND snapshot_id >= :snapshot ORDER BY 1 LIMIT 2)
    GROUP BY snapshot_id, segment_id),
  kept AS (SELECT segment_id, min(bytes) AS bytes, max(virtual_bytes) AS virtual_bytes FROM readings
           GROUP BY segment_id HAVING min(snapshot_id) = :snapshot),
  unjoined AS MATERIALIZED (
    SELECT stack_id, started_ns, ended_ns, released_ns, bytes, virtual_bytes
    FROM now CROSS JOIN threads JOIN kept USING (segment_id)
    WHERE process_id = :process AND NOT detached AND ended_ns <= time_ns AND coalesce(released_ns > time_ns, 1)
    GROUP BY segment_id)

-- name: unjoined_sites
-- include holdings/unjoined
SELECT stack_id, bytes, 1 AS threads FROM unjoined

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

-- name: locker
-- include holdings/locked
SELECT locker_id AS stack_id, (SELECT function FROM stacks WHERE stack_id = locker_id) AS function, by_mlockall
FROM unused WHERE snapshot_id = :snapshot ORDER BY bytes DESC, locked_bytes DESC LIMIT 1

-- name: locked_sites
-- include holdings/locked
SELECT stack_id, bytes FROM unused WHERE snapshot_id = :snapshot

-- name: largest_files
SELECT kind, path FROM memory_files WHERE snapshot_id = :snapshot ORDER BY bytes DESC LIMIT 1

-- name: file_sites
SELECT stack_id, bytes, files FROM memory_files WHERE snapshot_id = :snapshot

-- name: tree
-- The sample nearest to the snapshot, among those of several processes, and the highest.
SELECT near.*, peak.time_ns AS peak_ns, peak.pss_bytes AS peak_pss_bytes
FROM (SELECT * FROM tree_timeline WHERE processes > 1 AND pss_bytes IS NOT NULL
      ORDER BY abs(time_ns - (SELECT time_ns FROM snapshots WHERE snapshot_id = :snapshot)) LIMIT 1) near,
  (SELECT * FROM tree_timeline ORDER BY pss_bytes DESC LIMIT 1) peak
