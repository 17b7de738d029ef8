-- What each stack held at :snapshot, for analyzer/diagnosis/growth.c.

-- name: blocks
-- Of the stacks in :rows, a JSON array.
SELECT stack_id, 'heap', live_bytes FROM site_usage
WHERE snapshot_id = :snapshot AND stack_id IN (SELECT value FROM json_each(:rows))

-- name: risen_blocks
-- The stacks that rose most since the snapshot :n, with the share of their bytes that is resident and their error. Padding
-- counts as resident where it is most of what the blocks cost.
SELECT u.stack_id, 'heap', coalesce(1.0 * (u.resident_bytes + iif(padding_bytes - shrunk_bytes > max(u.live_bytes, :listed_bytes),
    padding_bytes, 0)) / u.live_bytes, 1), u.error_bytes
FROM site_usage u LEFT JOIN site_usage f ON f.snapshot_id = :n AND f.stack_id = u.stack_id
LEFT JOIN waste w ON w.snapshot_id = :snapshot AND w.stack_id = u.stack_id
WHERE u.snapshot_id = :snapshot AND u.live_bytes > coalesce(f.live_bytes, 0)
ORDER BY u.live_bytes - coalesce(f.live_bytes, 0) DESC, 1 LIMIT :stacks_read

-- name: own_mapping
(state <> 'reserved' AND (type = 'anonymous' AND state = 'committed' OR type IN ('shared', 'stack')
  OR type = 'file' AND stack_id IS NOT NULL))

-- name: mappings
SELECT coalesce(stack_id, 0), type, total(size_bytes) FROM regions WHERE snapshot_id = :snapshot AND
-- include growth/own_mapping
GROUP BY 1, 2

-- name: all_blocks
-- The change since the snapshot :n.
SELECT total(iif(snapshot_id = :n, -live_bytes, live_bytes)) FROM snapshots WHERE snapshot_id IN (:n, :snapshot)

-- name: all_mappings
SELECT total(iif(snapshot_id = :n, -size_bytes, size_bytes)) FROM regions WHERE snapshot_id IN (:n, :snapshot) AND
-- include growth/own_mapping

-- name: risen_mappings
-- Likewise, each with the one type that rose most.
SELECT stack_id, type, min(1.0, max(0, resident_bytes) / bytes), 0, max(bytes)
FROM (SELECT coalesce(stack_id, 0) AS stack_id, type, total(iif(snapshot_id = :n, -size_bytes, size_bytes)) AS bytes,
        total(iif(snapshot_id = :n, -resident_bytes, resident_bytes)) AS resident_bytes
      FROM regions WHERE snapshot_id IN (:n, :snapshot) AND
-- include growth/own_mapping
      GROUP BY 1, 2 HAVING bytes > 0)
GROUP BY stack_id ORDER BY resident_bytes DESC, bytes DESC LIMIT :stacks_read

-- name: sites
-- A ranking of :rows, as in evidence.h. Those with nothing resident still have a place, by their size. Over marks, `bytes`
-- is what a site gains at each of the last :n.
SELECT json_extract(value, '$[0]') AS stack_id, json_extract(value, '$[1]') + json_extract(value, '$[2]') / 1e9 AS weight,
  iif(:n > 0, json_extract(value, '$[3]') / :n, json_extract(value, '$[2]')) AS bytes,
  json_extract(value, '$[1]') AS resident_bytes, json_extract(value, '$[2]') AS grown_bytes
FROM json_each(:rows)
