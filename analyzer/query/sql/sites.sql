-- Rankings of call sites: the :n largest functions at :snapshot of :process. SQLite takes the bare stack_id
-- from the row that holds a query's one max(), so it is the function's largest stack.

-- name: head
SELECT function, stack_id, count(DISTINCT stack_id) AS stacks, total(bytes) AS bytes, max(bytes) AS largest

-- name: tail
AS ranked
-- A nameless function may be a library's own wrapper, so its named callers are kept apart.
GROUP BY iif(:by_stack, stack_id, (
  SELECT site_name || iif(site_name GLOB '*+0x*' AND caller NOT GLOB '*+0x*', ' < ' || caller, '')
  FROM stacks s WHERE s.stack_id = ranked.stack_id))
HAVING largest > 0 ORDER BY 4 DESC, 1 LIMIT :n

-- name: live
-- By what is resident, where that is known.
-- include sites/head
  , sum(live_blocks) AS live_blocks, total(live_bytes) AS live_bytes
FROM (SELECT *, coalesce(resident_bytes, live_bytes) AS bytes FROM site_usage WHERE snapshot_id = :snapshot)
-- include sites/tail

-- name: untouched
-- include sites/head
  , total(resident_bytes) AS resident_bytes
FROM (SELECT *, live_bytes - resident_bytes AS bytes FROM site_usage WHERE snapshot_id = :snapshot)
-- include sites/tail

-- name: pinned
-- include sites/head
  , sum(live_bytes) AS live_bytes, sum(live_blocks) AS live_blocks, sum(sole_bytes) AS sole_bytes
FROM (SELECT *, pinned_bytes - pymalloc_bytes AS bytes FROM pinned WHERE snapshot_id = :snapshot)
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

-- name: stacks
-- include sites/head
FROM (SELECT stack_id, function, resident_bytes AS bytes FROM regions LEFT JOIN stacks USING (stack_id)
      WHERE snapshot_id = :snapshot AND type = 'stack')
-- include sites/tail

-- name: shared
-- include sites/head
FROM (SELECT stack_id, function, resident_bytes AS bytes FROM regions LEFT JOIN stacks USING (stack_id)
      WHERE snapshot_id = :snapshot AND type = 'shared')
-- include sites/tail

-- name: grown_mappings
-- include sites/head
  , total(resident_bytes) AS resident_bytes
FROM (SELECT stack_id, function, sum(iif(snapshot_id = :first, -size_bytes, size_bytes)) AS bytes,
        sum(iif(snapshot_id = :first, -resident_bytes, resident_bytes)) AS resident_bytes
      FROM regions LEFT JOIN stacks USING (stack_id)
      WHERE snapshot_id IN (:first, :last) AND
-- include growth/own_mapping
      GROUP BY stack_id)
-- include sites/tail

-- name: risen
-- All that is held by the stacks that grew most between two snapshots. The later one may not have seen which
-- pages are resident, so a stack that asked for more counts at its size.
-- include sites/head
FROM (SELECT stack_id, function, site_name, iif(more > 0, size, resident) AS bytes, max(more, more_resident) AS rise,
        max(max(more, more_resident)) OVER () AS most
      FROM (SELECT stack_id, total(size * (id = :last)) AS size, total(resident * (id = :last)) AS resident,
              total(iif(id = :last, size, -size)) AS more, total(iif(id = :last, resident, -resident)) AS more_resident
            FROM (SELECT snapshot_id AS id, stack_id, live_bytes AS size, resident_bytes AS resident
                  FROM site_usage WHERE snapshot_id IN (:first, :last)
                  UNION ALL
                  SELECT snapshot_id, stack_id, size_bytes, resident_bytes FROM regions
                  WHERE snapshot_id IN (:first, :last) AND
-- include growth/own_mapping
                  ) GROUP BY stack_id) LEFT JOIN stacks USING (stack_id))
WHERE rise > most / 100
GROUP BY site_name ORDER BY total(rise) DESC, 1 LIMIT :n

-- name: mapping
-- The segments of the whole run. Those that reserve most and those that commit most take turns.
SELECT function, stack_id, count(DISTINCT stack_id) AS stacks, total(size_bytes) AS bytes, max(size_bytes) AS largest,
  count(*) AS segments, sum(origin = 'allocator') AS allocator_segments, path IS '[heap]' AS is_brk,
  total(peak_committed_bytes) AS committed_bytes, total(recommitted_bytes) AS recommitted_bytes,
  total(reused_bytes) AS reused_bytes, total(purged_bytes) AS purged_bytes, total(refilled_bytes) AS refilled_bytes
FROM segments WHERE process_id = :process AND stack_id IS NOT NULL AND type IN ('heap', 'anonymous', 'shared')
GROUP BY (SELECT site_name FROM stacks WHERE stacks.stack_id = segments.stack_id), is_brk
ORDER BY min(2 * row_number() OVER (ORDER BY total(size_bytes) DESC, function),
  row_number() OVER (ORDER BY total(peak_committed_bytes) DESC, total(size_bytes) DESC, function)), bytes DESC
LIMIT :n

-- name: leading_key
SELECT coalesce(site_name, '') || iif(site_name GLOB '*+0x*' AND caller NOT GLOB '*+0x*', ' ' || caller, ''), function,
  stack_id,

-- name: leading_allocated
-- include sites/leading_key
  -1.0 / (allocated_bytes + 1.0), 1, allocated_bytes, allocations, temporary
FROM (SELECT stack_id, allocated_bytes, allocations, temporary FROM sites WHERE process_id = :process)
LEFT JOIN stacks USING (stack_id)

-- name: leading_live
-- include sites/leading_key
  resident_bytes + coalesce(pinned_bytes, 0),
  NOT EXISTS (SELECT 1 FROM sites s WHERE process_id = :process AND s.stack_id = held.stack_id), live_bytes,
  live_blocks, pinned_bytes, sole_bytes, resident_bytes
FROM (SELECT stack_id, u.live_bytes, u.live_blocks, pinned_bytes, sole_bytes,
        coalesce(u.resident_bytes, u.live_bytes) AS resident_bytes
      FROM site_usage u LEFT JOIN pinned USING (snapshot_id, stack_id) WHERE snapshot_id = :snapshot) held
LEFT JOIN stacks USING (stack_id)

-- name: leading_leaked
-- include sites/leading_key
  0, 0, bytes
FROM (SELECT stack_id, bytes FROM leaks WHERE process_id = :process) LEFT JOIN stacks USING (stack_id)

-- name: script
SELECT script_function, script_file, script_line, iif(script_file IS NULL, NULL, site_name) AS script_name
FROM (SELECT 1) LEFT JOIN stacks ON stack_id = :n
