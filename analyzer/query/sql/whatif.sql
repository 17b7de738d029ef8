-- name: subject
-- The snapshot to replay up to. `whole` says that no event is missing, as far as the trace goes.
-- `other_` figures are outside malloc's heaps; heap_peak_bytes is the most they held at a snapshot so far.
-- largest_part is a category of the ledger, or `outside` for all those that no allocator manages.
WITH pymalloc AS (SELECT segment_id FROM segments WHERE origin = 'pymalloc'),
arenas AS (SELECT total(resident_bytes) AS resident, total(pinned_bytes) AS pinned FROM heaps
  WHERE snapshot_id = :snapshot AND segment_id IN pymalloc),
parts AS (
  SELECT iif(category IN ('live', 'padding', 'pinned', 'releasable', 'cached', 'unknown'), category, 'outside') AS part,
    bytes FROM ledger WHERE snapshot_id = :snapshot
  UNION ALL SELECT 'outside', resident FROM arenas
  UNION ALL SELECT 'pinned', -pinned FROM arenas
  UNION ALL SELECT 'live', pinned - resident FROM arenas),
largest AS (SELECT part, CAST(sum(bytes) AS INTEGER) AS bytes FROM parts GROUP BY 1 ORDER BY 2 DESC LIMIT 1)
SELECT s.process_id, s.derived, s.anonymous_bytes, s.virtual_bytes, s.resident_bytes, p.pid, p.command,
  (SELECT part FROM largest) AS largest_part, (SELECT bytes FROM largest) AS largest_bytes,
  p.coverage, p.allocator_path, (SELECT window_start_ns FROM recording) AS window_start_ns,
  p.pointer_bytes, p.page_bytes, p.arch, p.allocator, p.allocator_settings, p.peak_resident_bytes, p.blocks_visible,
  (SELECT end_reason IS 'inspect' FROM recording) AS inspected,
  p.objects AND NOT EXISTS (SELECT 1 FROM pymalloc) AND EXISTS (SELECT 1 FROM pinned WHERE pymalloc_bytes > 0)
    AS objects_among_blocks,
  p.complete OR p.ended_by IN ('running', 'limit') AS whole, other_resident_bytes, other_virtual_bytes,
  (SELECT max((SELECT sum(resident_bytes) FROM heaps WHERE snapshot_id = e.snapshot_id
                 AND segment_id NOT IN pymalloc))
   FROM snapshots e WHERE e.process_id = s.process_id AND e.snapshot_id <= :snapshot) AS heap_peak_bytes
FROM snapshots s JOIN processes p USING (process_id),
  (SELECT sum(anonymous_bytes * is_other) AS other_resident_bytes, sum(size_bytes * is_other) AS other_virtual_bytes
   FROM (SELECT *, type != 'heap' OR coalesce(segment_id, 0) IN pymalloc AS is_other FROM regions
         WHERE snapshot_id = :snapshot AND type != 'tracer'))
WHERE s.snapshot_id = :snapshot

-- name: pinning_functions
SELECT coalesce(script_function, pinned.function) AS function FROM pinned JOIN stacks USING (stack_id)
WHERE snapshot_id = :snapshot AND pinned.function IS NOT NULL
GROUP BY 1 ORDER BY sum(pinned_bytes) DESC

-- name: stacks_of_site
SELECT DISTINCT stack_id FROM sites JOIN stacks USING (stack_id)
WHERE :function IN (sites.function, script_function) OR substr('/' || script_site, -length(:function) - 1) = '/' || :function
  OR script_site = :function

-- name: stacks_through
SELECT DISTINCT stack_id FROM frames WHERE stack_id IN (SELECT stack_id FROM sites) AND function = :function
UNION SELECT stack_id FROM script_frames WHERE stack_id IN (SELECT stack_id FROM sites) AND function = :function
