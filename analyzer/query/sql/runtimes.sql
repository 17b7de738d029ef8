-- What is particular to language runtimes, and to allocators that libraries bring, at :snapshot of :process.

-- name: scanned_garbage
SELECT stack_id, sum(bytes) AS bytes FROM holders WHERE snapshot_id = :snapshot AND kind = 'garbage' GROUP BY 1

-- name: collected_places
-- Python's. Where most of the objects that one place has made wait for the collector, so do the blocks that they own,
-- which come from that place or from their constructor.
WITH stacks AS MATERIALIZED (
  SELECT *, collected_bytes * :most >= live_bytes AND recent_bytes * :most >= live_bytes AS is_garbage
  FROM turnover WHERE snapshot_id = :snapshot AND script_place IS NOT NULL),
places AS (
  SELECT script_place FROM stacks WHERE collected_bytes IS NOT NULL GROUP BY 1
  HAVING total(live_bytes * is_garbage) * :most > total(live_bytes))
SELECT stack_id, recent_bytes AS bytes FROM stacks
WHERE (script_place IN places OR caller_place IN places) AND coalesce(is_garbage, 1) AND recent_bytes > 0

-- name: piled_up
-- Stacks that have gained most of their bytes since their last free, and have freed about as many before. Compiling a
-- method changes its stack, so one that has freed nothing counts too if it is newer than its function's last free.
WITH now AS MATERIALIZED (
  SELECT *, (SELECT function FROM stacks WHERE stack_id = t.stack_id) AS function FROM turnover t
  WHERE snapshot_id = :snapshot AND live_bytes + freed_bytes >= :listed_bytes),
last_frees AS (
  SELECT function, total(freed_bytes) AS bytes, max((
    SELECT max(snapshot_id) FROM snapshots s WHERE process_id = :process AND snapshot_id < :snapshot
      AND now.freed_bytes > coalesce((SELECT freed_bytes FROM turnover
                                      WHERE snapshot_id = s.snapshot_id AND stack_id = now.stack_id), 0))) AS before_id
  FROM now WHERE freed_bytes > 0 AND script_place IS NULL GROUP BY 1)
SELECT stack_id, recent_bytes AS bytes, script_place IS NOT NULL AS has_script FROM now LEFT JOIN last_frees USING (function)
WHERE recent_bytes >= :listed_bytes AND recent_bytes * :most >= live_bytes AND (freed_bytes * :most >= recent_bytes
  OR last_frees.bytes * :most * :most >= recent_bytes
    AND NOT EXISTS (SELECT 1 FROM site_usage WHERE snapshot_id = before_id AND stack_id = now.stack_id))
ORDER BY 2 DESC LIMIT :stacks_read

-- name: committers
-- The stacks that made room in reserved ranges, with their shares of :n bytes.
SELECT stack_id, :n * total(committed_bytes) / sum(total(committed_bytes)) OVER () AS bytes FROM mapping_calls
WHERE process_id = :process AND type = 'anonymous' AND committed_bytes > 0 AND stack_id IN (
  SELECT stack_id FROM mapping_calls WHERE process_id = :process EXCEPT SELECT stack_id FROM segments WHERE process_id = :process)
GROUP BY 1

-- name: only_reserves
SELECT 1 FROM mapping_calls WHERE process_id = :process AND stack_id = :n AND reserved_bytes > 0 AND committed_bytes = 0

-- name: sites
-- :rows is a JSON array of objects with a stack_id and bytes.
SELECT json_extract(value, '$.stack_id') AS stack_id, json_extract(value, '$.bytes') AS bytes FROM json_each(:rows)

-- name: largest_path
-- Of Python's named paths, the one to the most bytes: of all blocks, or of the site of stack :n.
WITH named AS (
  SELECT holder, kind, path, bytes, blocks FROM holders h
  WHERE snapshot_id = :snapshot AND substr(path, 1, length(holder) + 4) = holder || ' -> ' AND (:n = 0
    OR stack_id = :n OR (SELECT script_site FROM stacks WHERE stack_id = h.stack_id)
                      = (SELECT script_site FROM stacks WHERE stack_id = :n))),
largest AS (SELECT holder, sum(bytes) AS bytes FROM named GROUP BY 1 ORDER BY 2 DESC LIMIT 1)
SELECT holder, kind, path, largest.bytes, sum(blocks) AS blocks
FROM named JOIN largest USING (holder) GROUP BY path ORDER BY sum(named.bytes) DESC LIMIT 1

-- name: largest_types
SELECT type, sum(blocks) AS blocks, sum(bytes) AS bytes FROM block_classes
WHERE snapshot_id = :snapshot AND type IS NOT NULL GROUP BY 1 ORDER BY 3 DESC LIMIT :n

-- name: mapping_stacks
SELECT stack_id, sum(resident_bytes) AS bytes, min(address) AS address FROM regions
WHERE snapshot_id = :snapshot AND type = 'anonymous' AND stack_id IS NOT NULL
GROUP BY 1 HAVING bytes >= :listed_bytes ORDER BY 2 DESC LIMIT :stacks_read

-- name: blocks_beside
-- What the functions on stack :n that are in the same library as its first have taken from malloc: now, and at most.
WITH library AS MATERIALIZED (
  SELECT function FROM frames WHERE stack_id = :n AND named
    AND module_id = (SELECT module_id FROM frames WHERE stack_id = :n AND role <> 'libc' ORDER BY depth))
SELECT (SELECT total(live_bytes) FROM site_usage WHERE snapshot_id = :snapshot AND function IN library) AS live_bytes,
  (SELECT total(peak_bytes) FROM sites WHERE process_id = :process AND function IN library) AS peak_bytes
