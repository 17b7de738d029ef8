-- name: repeated_mark
SELECT 1
FROM snapshots WHERE process_id = :process AND kind = 'mark' AND snapshot_id <= :snapshot GROUP BY label
HAVING count(*) >= 3

-- name: growing_functions
SELECT *, count(*) OVER series AS functions, sum(grown_bytes) OVER series AS all_bytes
FROM (SELECT label, marks, g.function, g.stack_id, max(bytes_per_mark), count(*) AS stacks,
  sum(bytes_per_mark) AS bytes, sum(last_bytes - first_bytes) AS grown_bytes,
  total(live_bytes) < sum(last_bytes) / 2 AS freed_at_end FROM growth g
  LEFT JOIN site_usage u ON u.stack_id = g.stack_id
  AND u.snapshot_id = (SELECT max(snapshot_id) FROM snapshots WHERE process_id = :process)
  WHERE process_id = :process AND verdict = 'growing' GROUP BY label, g.function)
WINDOW series AS (PARTITION BY label) ORDER BY all_bytes DESC, label, bytes DESC LIMIT :n

-- name: rising_mappings
WITH sizes AS MATERIALIZED (SELECT snapshot_id, label,
  (SELECT total(size_bytes) FROM regions r WHERE r.snapshot_id = s.snapshot_id AND type = 'anonymous'
  AND state = 'committed') AS bytes FROM snapshots s WHERE process_id = :process AND kind = 'mark'
  AND snapshot_id <= :snapshot), steps AS (SELECT *, bytes - lag(bytes) OVER series AS rise,
  cume_dist() OVER series AS place FROM sizes WINDOW series AS (PARTITION BY label ORDER BY snapshot_id))
SELECT label, count(*) AS marks, min(snapshot_id) AS first_id, max(snapshot_id) AS last_id, total(rise) AS bytes,
  total(iif(place > 0.5, rise, 0)) AS late_bytes
FROM steps GROUP BY label
HAVING marks >= :n AND total(rise > 0) >= 0.6 * (marks - 1) AND late_bytes >= 1048576
  AND late_bytes >= total(rise) / 5
ORDER BY 5 DESC LIMIT 1
