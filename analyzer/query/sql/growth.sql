-- name: repeated_mark
SELECT 1
FROM snapshots WHERE process_id = :process AND kind = 'mark' AND snapshot_id <= :snapshot GROUP BY label
HAVING count(*) >= 3

-- name: growing_functions
-- `grown_bytes` is as requested. Padding counts as resident where it is most of what the blocks cost.
-- A method's earlier tiers stopped growing when the JIT replaced them, but what they keep is the same leak.
WITH growing AS MATERIALIZED (SELECT stack_id, label, function, scope, name, bytes_per_mark, marks, first_bytes,
  last_bytes FROM growing_stacks WHERE process_id = :process),
methods AS MATERIALIZED (SELECT label, g.function, marks, (SELECT min(snapshot_id) FROM snapshots s
  WHERE process_id = :process AND s.label = g.label) AS first_id
  FROM growing g JOIN stacks USING (stack_id) WHERE module IS NULL AND label IS NOT NULL AND name = g.function
  GROUP BY 1, 2),
tiers AS (SELECT stack_id, label, function, 'function', function, 0, marks, coalesce((SELECT live_bytes
  FROM site_usage f WHERE f.snapshot_id = first_id AND f.stack_id = u.stack_id), 0), live_bytes
  FROM methods JOIN site_usage u USING (function)
  WHERE snapshot_id = :snapshot AND stack_id NOT IN (SELECT stack_id FROM growing))
SELECT *, count(*) OVER series AS functions, sum(grown_bytes) OVER series AS all_bytes,
  sum(resident_bytes) OVER series AS all_resident_bytes
FROM (SELECT label, marks, iif(script_site IS NULL, name, stacks.function) AS function, g.stack_id, max(bytes_per_mark), count(*) AS stacks,
  sum(bytes_per_mark) AS bytes, sum(last_bytes - first_bytes) AS grown_bytes,
  CAST(total((last_bytes - first_bytes) * coalesce(1.0 * (here.resident_bytes + iif(
    padding_bytes - shrunk_bytes > max(here.live_bytes, 1048576), padding_bytes, 0)) / here.live_bytes, 1)) AS INTEGER)
    AS resident_bytes,
  total(u.live_bytes) < sum(last_bytes) / 2 AS freed_at_end
  FROM (SELECT * FROM growing UNION ALL SELECT * FROM tiers) g JOIN stacks USING (stack_id)
  LEFT JOIN site_usage here ON here.stack_id = g.stack_id AND here.snapshot_id = :snapshot
  LEFT JOIN waste w ON w.stack_id = g.stack_id AND w.snapshot_id = :snapshot
  LEFT JOIN site_usage u ON u.stack_id = g.stack_id
  AND u.snapshot_id = (SELECT max(snapshot_id) FROM snapshots WHERE process_id = :process)
  GROUP BY label, scope = 'caller', coalesce(script_site, name) HAVING grown_bytes > 0)
WINDOW series AS (PARTITION BY label) ORDER BY all_bytes DESC, label, resident_bytes DESC, bytes DESC LIMIT :n

-- name: own_mapping
(state <> 'reserved' AND (type = 'anonymous' AND state = 'committed' OR type IN ('shared', 'stack')
  OR type = 'file' AND stack_id IS NOT NULL))

-- name: rising_mappings
-- Each type of the program's own mappings that rises at most of :n or more marks with one label, and still
-- rises in the later half.
WITH sizes AS MATERIALIZED (
  SELECT label, types.column1 AS type, s.snapshot_id, 1 + skipped_marks AS marks, total(size_bytes) AS bytes,
    total(r.resident_bytes) AS resident_bytes
  FROM snapshots s CROSS JOIN (VALUES ('anonymous'), ('shared'), ('stack'), ('file')) types
  LEFT JOIN regions r ON r.snapshot_id = s.snapshot_id AND type = types.column1 AND
-- include growth/own_mapping
  WHERE process_id = :process AND kind = 'mark' AND s.snapshot_id <= :snapshot GROUP BY 1, 2, 3
), steps AS (
  SELECT *, bytes - lag(bytes) OVER series AS rise, resident_bytes - lag(resident_bytes) OVER series AS resident_rise,
    total(marks) OVER series / sum(marks) OVER (PARTITION BY label, type) AS place
  FROM sizes WINDOW series AS (PARTITION BY label, type ORDER BY snapshot_id))
SELECT label, type, sum(marks) AS marks, min(snapshot_id) AS first_id, max(snapshot_id) AS last_id, total(rise) AS bytes,
  total(resident_rise) AS resident_bytes, total(iif(place > 0.5, rise, 0)) AS late_bytes
FROM steps GROUP BY label, type
HAVING count(*) >= :n AND total(rise > 0) >= 0.6 * (count(*) - 1) AND late_bytes >= 1048576
  AND late_bytes >= total(rise) / 5 AND total(rise) >= 4194304
ORDER BY 7 DESC, 6 DESC

-- name: creeping_mappings
-- Time says less than marks do. These functions' mappings rose in five sixths of the later half of the process's
-- life, fell in none, and rose at an even rate. `bytes` is that rise; `resident_bytes` is all that they hold.
WITH span AS (SELECT time_ns AS now_ns, (time_ns - started_ns) / 12 + 1 AS slice_ns
  FROM snapshots JOIN processes USING (process_id) WHERE snapshot_id = :snapshot),
own AS MATERIALIZED (SELECT stack_id, type, size_bytes, created_ns, released_ns FROM segments
  WHERE process_id = :process AND type IN ('anonymous', 'shared', 'stack') AND (type = 'shared' OR peak_committed_bytes)),
changes AS (SELECT stack_id, type, size_bytes, created_ns AS time_ns FROM own
  UNION ALL SELECT stack_id, type, -size_bytes, released_ns FROM own),
slices AS (SELECT function, type, (now_ns - time_ns) / slice_ns AS age, total(size_bytes) AS rise
  FROM changes LEFT JOIN stacks USING (stack_id), span WHERE time_ns <= now_ns AND age < 6 GROUP BY 1, 2, 3),
rising AS (SELECT function, type, total(rise) AS bytes FROM slices GROUP BY 1, 2
  HAVING total(rise > 0) >= 5 AND min(rise) >= 0 AND max(rise) <= total(rise) / 2
    AND total(iif(age < 3, rise, 0)) >= total(rise) / 4),
held AS (SELECT function, type, stack_id, total(resident_bytes) AS resident_bytes, total(size_bytes) AS size_bytes
  FROM regions LEFT JOIN stacks USING (stack_id) WHERE snapshot_id = :snapshot GROUP BY stack_id, type)
SELECT r.function, r.type, stack_id, max(size_bytes), count(*) AS stacks, bytes, total(size_bytes) AS size_bytes,
  CAST(total(resident_bytes) AS INTEGER) AS resident_bytes, 6 * slice_ns AS span_ns,
  (SELECT total(mapped_bytes) FROM segments s WHERE process_id = :process AND s.function IS r.function
   AND s.type = r.type) < bytes / 2 AS freed_at_end
FROM rising r JOIN held ON held.function IS r.function AND held.type = r.type, span
GROUP BY 1, 2 ORDER BY resident_bytes DESC LIMIT :n

-- name: final_rise
-- What the resident size gained in the last quarter of the process's life, and the last snapshot that was taken
-- before half of that.
WITH now AS (SELECT resident_bytes AS now_bytes, time_ns AS now_ns, (time_ns - started_ns) / 4 AS span_ns
  FROM snapshots JOIN processes USING (process_id) WHERE snapshot_id = :snapshot),
rise AS (SELECT *, now_bytes - coalesce((SELECT resident_bytes FROM timeline WHERE process_id = :process
  AND time_ns <= now_ns - span_ns ORDER BY time_ns DESC LIMIT 1), 0) AS bytes FROM now)
SELECT bytes, span_ns, (SELECT max(snapshot_id) FROM snapshots WHERE process_id = :process
  AND snapshot_id <> :snapshot AND resident_bytes <= now_bytes - bytes / 2) AS before_id
FROM rise
