-- The evidence for why heaps hold more than their blocks need, at :snapshot.

-- name: totals
SELECT sum(padding_bytes) AS padding_bytes, sum(freed_bytes) AS freed_bytes,
  sum(min(shrunk_bytes, padding_bytes)) AS shrunk_padding_bytes,
  sum(max(0, shrunk_bytes - padding_bytes)) AS shrunk_bytes, sum(aligned_bytes) AS aligned_bytes,
  sum(remote_bytes) AS remote_bytes, sum(purged_bytes) AS purged_bytes, sum(cached_bytes) AS cached_bytes,
  max(caching_threads) AS caching_threads
FROM waste WHERE snapshot_id = :snapshot

-- name: malloc_state
SELECT * FROM malloc_state WHERE snapshot_id = :snapshot

-- name: arenas
-- `count` is those with more than :n bytes free. An arena may well need half again the room of its blocks.
SELECT sum(pinned_bytes + releasable_bytes > :n) AS count, total(top_bytes) AS top_bytes,
  total(releasable_bytes * (live_bytes = 0)) AS unpinned_bytes,
  total(resident_bytes - needed_bytes) AS beyond_bytes, total(needed_bytes) - max(needed_bytes) AS repeated_bytes
FROM (SELECT a.*, min(a.resident_bytes, 1.5 * peak_heap_bytes) AS needed_bytes
      FROM arenas a JOIN snapshots USING (snapshot_id) WHERE snapshot_id = :snapshot)

-- name: in_holes_from
-- Resident in holes of about :n bytes or more.
SELECT total(resident_bytes) AS bytes
FROM hole_sizes WHERE snapshot_id = :snapshot AND scope = 'heap' AND 2 * min_bytes > :n

-- name: freed_by_blocks_from
-- Free, and last in the blocks of stacks that ask for :n bytes or more on average.
SELECT total(freed_bytes) AS bytes
FROM waste JOIN snapshots USING (snapshot_id) JOIN sites USING (process_id, stack_id)
WHERE snapshot_id = :snapshot AND allocated_bytes >= :n * allocations

-- name: shared_heaps
-- Without the blocks that are mapped on their own.
SELECT total(resident_bytes) AS resident_bytes FROM heaps WHERE snapshot_id = :snapshot AND (holes > 0 OR live_blocks > 1)

-- name: in_libc_heaps
-- Free in heaps that libc's own code mapped.
SELECT total(pinned_bytes + releasable_bytes) AS bytes FROM heaps JOIN segments s USING (segment_id)
WHERE snapshot_id = :snapshot
  AND (SELECT role FROM frames f WHERE f.stack_id = s.stack_id AND depth = 0) = 'libc'

-- name: huge_heaps
SELECT sum(min(huge_page_bytes, releasable_bytes)) AS free_bytes, sum(resident_bytes) AS resident_bytes
FROM heaps WHERE snapshot_id = :snapshot

-- name: shrunk_mappings
SELECT count(*) AS count, total(resident_bytes - live_bytes) AS bytes, max(s.size_bytes) AS largest_bytes
FROM heaps h JOIN segments s USING (segment_id)
WHERE snapshot_id = :snapshot AND live_blocks = 1 AND h.size_bytes < s.size_bytes AND holes = 0

-- Rankings, as in sites.sql.

-- name: freed
-- include sites/head
  , total(live_blocks) AS live_blocks
FROM (SELECT w.stack_id, w.function, freed_bytes AS bytes, live_blocks
      FROM waste w LEFT JOIN site_usage USING (snapshot_id, stack_id) WHERE snapshot_id = :snapshot)
-- include sites/tail

-- name: aligned
-- include sites/head
FROM (SELECT *, aligned_bytes AS bytes FROM waste WHERE snapshot_id = :snapshot)
-- include sites/tail

-- name: remote
-- include sites/head
FROM (SELECT *, remote_bytes AS bytes FROM waste WHERE snapshot_id = :snapshot)
-- include sites/tail

-- name: shrunk
-- include sites/head
FROM (SELECT *, shrunk_bytes AS bytes FROM waste WHERE snapshot_id = :snapshot)
-- include sites/tail

-- name: padding
-- include sites/head
FROM (SELECT *, padding_bytes AS bytes FROM waste WHERE snapshot_id = :snapshot)
-- include sites/tail
