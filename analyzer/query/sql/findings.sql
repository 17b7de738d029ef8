-- name: pool_misuse
SELECT kind, function, stack_id, sum(count) OVER () AS calls
FROM pool_misuse WHERE process_id = :process AND first_ns <= :n ORDER BY count DESC LIMIT 1

-- name: pool_totals
SELECT total(capacity_bytes) AS capacity_bytes, total(used_bytes) AS used_bytes
FROM pools WHERE snapshot_id = :snapshot

-- name: block_size
SELECT allocated_bytes / allocations AS bytes FROM sites WHERE process_id = :process AND stack_id = :n

-- name: peak_of_function
SELECT total(peak_bytes) AS peak_bytes
FROM sites JOIN stacks USING (stack_id)
WHERE process_id = :process AND site_name IS (SELECT site_name FROM stacks WHERE stack_id = :n)

-- name: isolate
SELECT script_site FROM stacks WHERE stack_id = :n

-- name: arose_while_exiting
WITH now AS (SELECT live_bytes, resident_bytes, started_ns,
  time_ns - max(250000000, min((time_ns - started_ns) / 5, 5000000000)) AS since_ns FROM snapshots
  JOIN processes USING (process_id) WHERE snapshot_id = :snapshot)
SELECT 1
FROM now
WHERE NOT EXISTS (SELECT 1 FROM snapshots JOIN ledger USING (snapshot_id) WHERE process_id = :process
  AND kind = 'mark' AND category IN ('pinned', 'releasable') GROUP BY snapshot_id HAVING sum(bytes) >= :n)
  AND (since_ns < started_ns OR EXISTS (SELECT 1 FROM timeline t WHERE process_id = :process
  AND time_ns >= since_ns AND (t.live_bytes >= now.live_bytes + :n OR t.resident_bytes < now.resident_bytes - :n)))

-- name: peak_while_exiting
-- A peak's snapshot that caught the blocks on their way down, by :n bytes before it and after.
SELECT 1
FROM snapshots s JOIN processes USING (process_id)
WHERE snapshot_id = :snapshot AND kind = 'peak' AND ended_by = 'exit' AND ended_ns - time_ns < 250000000
  AND peak_live_bytes >= live_bytes + :n
  AND EXISTS (SELECT 1 FROM snapshots e WHERE e.process_id = s.process_id AND e.kind = 'end'
                AND e.live_bytes + :n <= s.live_bytes)

-- name: copying_family
WITH RECURSIVE forks AS MATERIALIZED (SELECT process_id, parent_id FROM processes WHERE forked),
  ancestors (id) AS (SELECT :process UNION SELECT parent_id FROM forks JOIN ancestors ON process_id = id),
  family (id) AS (SELECT id FROM ancestors UNION SELECT process_id FROM forks JOIN family ON parent_id = id),
  copiers AS MATERIALIZED (SELECT max(copied_bytes) AS bytes, pss_bytes, resident_bytes, started_ns, ended_ns
  FROM snapshots JOIN processes USING (process_id) WHERE process_id IN family AND time_ns <= :n
  AND copied_bytes >= 1048576 AND copied_bytes >= anonymous_bytes / 10 GROUP BY process_id),
  changes AS (SELECT started_ns AS time_ns, bytes FROM copiers UNION ALL SELECT ended_ns + 1, -bytes FROM copiers)
SELECT count(*) AS count, sum(bytes) AS bytes, max(bytes) AS most_bytes, sum(pss_bytes) AS pss_bytes,
  sum(resident_bytes) AS resident_bytes, (SELECT max(total)
  FROM (SELECT sum(bytes) OVER (ORDER BY time_ns) AS total FROM changes)) AS at_once
FROM copiers
