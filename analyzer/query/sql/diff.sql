-- name: about
SELECT process_id, pid, command, complete, blocks_visible, snapshot_id, time_ns, sample_rate, live_error_bytes
FROM snapshots JOIN processes USING (process_id) WHERE snapshot_id = :snapshot

-- name: executable
SELECT executable FROM snapshots JOIN processes USING (process_id) WHERE snapshot_id = :snapshot

-- name: has_process
SELECT 1 FROM processes WHERE process_id = :process

-- name: totals
SELECT virtual_bytes, reserved_bytes, private_bytes, resident_bytes, live_bytes, live_blocks, largest_free_bytes,
  largest_heap_hole_bytes FROM snapshots WHERE snapshot_id = :snapshot

-- name: ledger
-- NULL where the snapshot has no ledger.
SELECT sum(bytes * (category = :category)) AS bytes FROM ledger WHERE snapshot_id = :snapshot

-- name: holes
-- NULL for the heaps of a sample, which has no rows for them.
SELECT known * coalesce(sum(holes), 0) AS count, known * coalesce(sum(bytes), 0) AS bytes,
  known * coalesce(max(largest_bytes), 0) AS largest_bytes
FROM (SELECT iif(:category = 'heap' AND sample_rate > 1, NULL, 1) AS known
      FROM snapshots JOIN processes USING (process_id) WHERE snapshot_id = :snapshot)
LEFT JOIN hole_sizes ON snapshot_id = :snapshot AND scope = :category

-- name: blocks
SELECT stack_id, NULL AS memory, live_bytes, live_blocks,
  (SELECT pinned_bytes FROM pinned p WHERE p.snapshot_id = :snapshot AND p.stack_id = u.stack_id) AS pinned_bytes
FROM site_usage u WHERE snapshot_id = :snapshot

-- name: mappings
-- A heap, and the loader's mappings, belong to no one call: whoever came first made them.
SELECT iif(type IN ('heap', 'image'), NULL, stack_id) AS stack_id,
  iif(type IN ('file', 'shared') AND path != '', type || ' ' || path, type) AS memory,
  sum(resident_bytes) AS resident_bytes, sum(size_bytes * (state = 'committed')) AS private_bytes,
  sum(size_bytes) AS virtual_bytes
FROM regions WHERE snapshot_id = :snapshot AND type != 'tracer' GROUP BY 1, 2
