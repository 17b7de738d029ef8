-- Rankings of call sites: the :n largest functions at :snapshot of :process. SQLite takes the bare stack_id
-- from the row that holds a query's one max(), so it is the function's largest stack.

-- name: head
SELECT function, stack_id, count(DISTINCT stack_id) AS stacks, total(bytes) AS bytes, max(bytes) AS largest

-- name: tail
GROUP BY function HAVING largest > 0 ORDER BY 4 DESC, 1 LIMIT :n

-- name: live
-- include sites/head
  , sum(live_blocks) AS live_blocks
FROM (SELECT *, live_bytes AS bytes FROM site_usage WHERE snapshot_id = :snapshot)
-- include sites/tail

-- name: pinned
-- include sites/head
  , sum(live_bytes) AS live_bytes, sum(live_blocks) AS live_blocks, sum(sole_bytes) AS sole_bytes
FROM (SELECT *, pinned_bytes AS bytes FROM pinned WHERE snapshot_id = :snapshot)
-- include sites/tail

-- name: freed
-- A site's peak, less what it has live now.
-- include sites/head
  , sum(live_bytes) AS live_bytes, sum(live_blocks) AS live_blocks
FROM (SELECT s.stack_id, s.function, peak_bytes - coalesce(live_bytes, 0) AS bytes, live_bytes, live_blocks
      FROM sites s LEFT JOIN site_usage u ON u.snapshot_id = :snapshot AND u.stack_id = s.stack_id
      WHERE process_id = :process)
-- include sites/tail

-- name: mapped
-- Resident in anonymous mappings that hold no visible block.
-- include sites/head
FROM (SELECT stack_id, function, resident_bytes AS bytes FROM regions LEFT JOIN stacks USING (stack_id)
      WHERE snapshot_id = :snapshot AND type IN ('anonymous', 'heap')
        AND segment_id NOT IN (SELECT segment_id FROM heaps WHERE snapshot_id = :snapshot))
-- include sites/tail

-- name: leaked
-- include sites/head
  , sum(blocks) AS blocks
FROM (SELECT * FROM leaks WHERE process_id = :process)
-- include sites/tail

-- name: splitting
-- A site's weight is the free space that borders its islands.
-- include sites/head
FROM (SELECT stack_id, function, max(joined_bytes) / 2 AS bytes FROM splitters
      WHERE snapshot_id = :snapshot AND function IS NOT NULL GROUP BY island_address, function)
-- include sites/tail

-- name: grown_mappings
-- include sites/head
FROM (SELECT stack_id, function, sum(iif(snapshot_id = :first, -size_bytes, size_bytes)) AS bytes
      FROM regions LEFT JOIN stacks USING (stack_id)
      WHERE snapshot_id IN (:first, :last) AND type = 'anonymous' AND state = 'committed' GROUP BY stack_id)
-- include sites/tail

-- name: mapping
-- The segments of the whole run. Those that reserve most and those that commit most take turns.
SELECT function, stack_id, count(DISTINCT stack_id) AS stacks, total(size_bytes) AS bytes, max(size_bytes) AS largest,
  count(*) AS segments, sum(origin = 'allocator') AS allocator_segments, path IS '[heap]' AS is_brk,
  total(peak_committed_bytes) AS committed_bytes, total(recommitted_bytes) AS recommitted_bytes,
  total(reused_bytes) AS reused_bytes, total(purged_bytes) AS purged_bytes, total(refilled_bytes) AS refilled_bytes
FROM segments WHERE process_id = :process AND stack_id IS NOT NULL AND type IN ('heap', 'anonymous', 'shared')
GROUP BY function, is_brk
ORDER BY min(2 * row_number() OVER (ORDER BY total(size_bytes) DESC, function),
  row_number() OVER (ORDER BY total(peak_committed_bytes) DESC, total(size_bytes) DESC, function)), bytes DESC
LIMIT :n

-- name: leading_allocated
SELECT function, stack_id, -1.0 / (allocated_bytes + 1.0), 1, allocated_bytes, allocations, temporary
FROM sites WHERE process_id = :process

-- name: leading_live
SELECT u.function, stack_id, u.live_bytes + coalesce(pinned_bytes, 0),
  NOT EXISTS (SELECT 1 FROM sites s WHERE process_id = :process AND s.stack_id = u.stack_id), u.live_bytes,
  u.live_blocks, pinned_bytes, sole_bytes
FROM site_usage u LEFT JOIN pinned USING (snapshot_id, stack_id) WHERE snapshot_id = :snapshot

-- name: leading_leaked
SELECT function, stack_id, 0, 0, bytes FROM leaks WHERE process_id = :process

-- name: script
SELECT script_function, script_file, script_line FROM stacks WHERE stack_id = :n
