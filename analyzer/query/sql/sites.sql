-- Rankings of call sites at :snapshot of :process, as analyzer/diagnosis/site_ranking.h says: a row for each stack.

-- name: allocating
SELECT stack_id, allocations, allocated_bytes FROM sites WHERE process_id = :process

-- name: script
SELECT script_function, script_file, script_line, iif(script_file IS NULL, NULL, site_name) AS script_name
FROM (SELECT 1) LEFT JOIN stacks ON stack_id = :n

-- name: live
-- By what is resident, where that is known.
SELECT stack_id, coalesce(resident_bytes, live_bytes) AS bytes, live_blocks, live_bytes, largest_block_bytes
FROM site_usage WHERE snapshot_id = :snapshot

-- name: blank
SELECT u.stack_id, blank_live_bytes AS bytes, live_blocks, live_bytes, largest_block_bytes, call = 'calloc' AS calloc_stacks
FROM site_usage u LEFT JOIN sites s ON s.process_id = :process AND s.stack_id = u.stack_id
WHERE snapshot_id = :snapshot AND blank_live_bytes > 0

-- name: queued
-- include evidence/queued
SELECT stack_id, bytes, live_blocks FROM queued

-- name: untouched
SELECT stack_id, live_bytes - resident_bytes AS bytes, resident_bytes FROM site_usage WHERE snapshot_id = :snapshot

-- name: peaks
SELECT stack_id, peak_bytes AS bytes FROM sites WHERE process_id = :process
UNION ALL
SELECT stack_id, max(peak_committed_bytes) FROM segments WHERE process_id = :process AND type = 'anonymous'
  AND stack_id IS NOT NULL GROUP BY stack_id

-- name: pinned
SELECT stack_id, pinned_bytes - pymalloc_bytes AS bytes, live_bytes, live_blocks, sole_bytes
FROM pinned WHERE snapshot_id = :snapshot

-- name: pinning_arenas
SELECT stack_id, pymalloc_bytes AS bytes, live_bytes, live_blocks, sole_bytes FROM pinned WHERE snapshot_id = :snapshot

-- name: freed
-- What last used the free bytes. Where `waste` does not say, the best guess is a site's peak, less what it has live now.
WITH known AS MATERIALIZED (SELECT stack_id, freed_bytes FROM waste WHERE snapshot_id = :snapshot AND freed_bytes > 0)
SELECT k.stack_id, freed_bytes AS bytes, live_bytes, live_blocks
FROM known k LEFT JOIN site_usage u ON u.snapshot_id = :snapshot AND u.stack_id = k.stack_id
UNION ALL
SELECT s.stack_id, peak_bytes - coalesce(live_bytes, 0), live_bytes, live_blocks
FROM sites s LEFT JOIN site_usage u ON u.snapshot_id = :snapshot AND u.stack_id = s.stack_id
WHERE process_id = :process AND NOT EXISTS (SELECT 1 FROM known)

-- name: aligned
SELECT stack_id, aligned_bytes AS bytes FROM waste WHERE snapshot_id = :snapshot

-- name: remote
SELECT stack_id, remote_bytes AS bytes FROM waste WHERE snapshot_id = :snapshot

-- name: free_only
SELECT stack_id, free_only_bytes AS bytes FROM waste WHERE snapshot_id = :snapshot

-- name: shrunk
SELECT stack_id, shrunk_bytes AS bytes FROM waste WHERE snapshot_id = :snapshot

-- name: padding
SELECT stack_id, padding_bytes AS bytes FROM waste WHERE snapshot_id = :snapshot

-- name: mapped
-- Resident in anonymous mappings that hold no visible block.
SELECT stack_id, resident_bytes AS bytes, size_bytes, 1 AS regions FROM regions
WHERE snapshot_id = :snapshot AND type IN ('anonymous', 'heap')
  AND segment_id NOT IN (SELECT segment_id FROM heaps WHERE snapshot_id = :snapshot)

-- name: stacks
SELECT stack_id, resident_bytes AS bytes FROM regions WHERE snapshot_id = :snapshot AND type = 'stack'

-- name: shared
SELECT stack_id, resident_bytes AS bytes FROM regions WHERE snapshot_id = :snapshot AND type = 'shared'

-- name: leaked
SELECT stack_id, bytes, blocks FROM leaks WHERE process_id = :process

-- name: splitting
-- A site's weight is the free space that borders its islands.
SELECT stack_id, max(joined_bytes) / 2 AS bytes FROM splitters
WHERE snapshot_id = :snapshot AND function IS NOT NULL GROUP BY island_address, function

-- name: risen
-- By how much they grew since snapshot :n. The later one may not have seen which pages are resident, so a stack that
-- asked for more counts at its size.
SELECT stack_id, max(more, more_resident) AS weight, iif(more > 0, size, resident) AS bytes
FROM (SELECT stack_id, total(size * now) AS size, total(resident * now) AS resident,
        total(iif(now, size, -size)) AS more, total(iif(now, resident, -resident)) AS more_resident
      FROM (SELECT snapshot_id = :snapshot AS now, stack_id, live_bytes AS size, resident_bytes AS resident
            FROM site_usage WHERE snapshot_id IN (:n, :snapshot)
            UNION ALL
            SELECT snapshot_id = :snapshot, stack_id, size_bytes, resident_bytes FROM regions
            WHERE snapshot_id IN (:n, :snapshot) AND
-- include growth/own_mapping
            ) GROUP BY stack_id)

-- name: leading
-- The columns of leading_sites.c. The stack that stands for a site is the one that holds most, or else that allocated
-- most. A forked child has blocks from stacks that never allocated in it.
SELECT stack_id, -1.0 / (allocated_bytes + 1.0) AS weight, 0 AS live_bytes, 0 AS live_blocks, 0 AS pinned_bytes,
  0 AS sole_bytes, 0 AS resident_bytes, 0 AS leaked_bytes, allocated_bytes, allocations, temporary
FROM sites WHERE process_id = :process
UNION ALL
SELECT stack_id, coalesce(u.resident_bytes, u.live_bytes) + coalesce(pinned_bytes, 0), u.live_bytes, u.live_blocks,
  pinned_bytes, sole_bytes, coalesce(u.resident_bytes, u.live_bytes), 0, 0, 0, 0
FROM site_usage u LEFT JOIN pinned USING (snapshot_id, stack_id) WHERE snapshot_id = :snapshot
UNION ALL
SELECT stack_id, 0, 0, 0, 0, 0, 0, bytes, 0, 0, 0 FROM leaks WHERE process_id = :process
