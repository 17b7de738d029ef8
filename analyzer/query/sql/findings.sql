-- Details for the words of findings, at :snapshot of :process.

-- name: pool_misuse
SELECT kind, function, stack_id FROM pool_misuse WHERE process_id = :process AND first_ns <= :n ORDER BY count DESC LIMIT 1

-- name: pool_totals
SELECT total(capacity_bytes) AS capacity_bytes, total(used_bytes) AS used_bytes
FROM pools WHERE snapshot_id = :snapshot

-- name: own_site
-- Of stack :n and the others of its site.
SELECT total(peak_bytes) AS peak_bytes, (SELECT script_site FROM stacks WHERE stack_id = :n) AS script_site
FROM sites JOIN stacks USING (stack_id)
WHERE process_id = :process AND site_name IS (SELECT site_name FROM stacks WHERE stack_id = :n)

-- name: freed_by_blocks_from
-- Free, and last in the blocks of stacks that ask for :n bytes or more on average.
SELECT total(freed_bytes) AS bytes
FROM waste JOIN snapshots USING (snapshot_id) JOIN sites USING (process_id, stack_id)
WHERE snapshot_id = :snapshot AND allocated_bytes >= :n * allocations

-- name: shrunk_mappings
SELECT count(*) AS count, total(resident_bytes - live_bytes) AS bytes, max(s.size_bytes) AS largest_bytes
FROM heaps h JOIN segments s USING (segment_id)
WHERE snapshot_id = :snapshot AND live_blocks = 1 AND h.size_bytes < s.size_bytes AND holes = 0

-- name: largest_file
-- By its writable data if :n is 1, else by the rest. A module's zeroed data lies just above its file.
SELECT path, total(bytes) AS bytes
FROM (SELECT coalesce(path, lag(path) OVER (ORDER BY address)) AS path,
        iif(:n, anonymous_bytes * (type = 'image'), resident_bytes - anonymous_bytes) AS bytes
      FROM regions WHERE snapshot_id = :snapshot AND type IN ('image', 'file'))
GROUP BY path ORDER BY 2 DESC LIMIT 1
