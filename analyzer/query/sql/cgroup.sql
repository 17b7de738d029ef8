-- The cgroup at a moment. A kill stays on record: from then on, the moment is the one before the last kill.

-- name: kills
-- Those up to :snapshot. A victim's last snapshot has the time of its kill, to within the clock's step.
SELECT * FROM oom_kills WHERE time_ns <= (SELECT time_ns + 1000 FROM snapshots WHERE snapshot_id = :snapshot)

-- name: sample
-- The fullest of the samples that stand for the moment: those around the last kill; at a process's end, all of its life,
-- since the cgroup's peak need not be near any snapshot; otherwise the last one.
-- The pages of a victim that is exiting are "other", and explain nothing.
WITH now AS (
  SELECT time_ns + 1000 AS now_ns, kind = 'end' AS is_end, started_ns, (SELECT max(time_ns) FROM (
-- include cgroup/kills
  )) AS kill_ns
  FROM snapshots JOIN processes USING (process_id) WHERE snapshot_id = :snapshot),
span AS (
  SELECT coalesce(kill_ns - :kill_lead_ns, iif(is_end, started_ns, now_ns)) AS from_ns,
    coalesce((SELECT min(time_ns) FROM cgroup_timeline WHERE time_ns > kill_ns), now_ns) AS to_ns
  FROM now)
SELECT time_ns FROM cgroup_timeline sample, span
WHERE time_ns BETWEEN coalesce((SELECT max(time_ns) FROM cgroup_timeline WHERE time_ns <= from_ns), 0) AND to_ns
ORDER BY charged_bytes - droppable_bytes - coalesce(reclaimable_slab_bytes, 0)
  - (SELECT bytes FROM cgroup_ledger WHERE time_ns = sample.time_ns AND category = 'other')
  + iif(limit_bytes IS NULL OR limit_charged_bytes < limit_bytes / :most, 0, limit_charged_bytes / :slight) DESC,
  time_ns DESC
LIMIT 1

-- name: figures
-- As struct cgroup_evidence. :n is the sample's time.
WITH kills AS (
-- include cgroup/kills
), parts AS (SELECT category, bytes FROM cgroup_ledger WHERE time_ns = :n)
SELECT :n AS time_ns, is_own, charged_bytes, limit_bytes, droppable_bytes, reclaimable_slab_bytes,
  iif(limit_path <> path, max(0, limit_bytes - room_bytes - working_set_bytes), 0) AS neighbours_bytes,
  (SELECT bytes FROM parts WHERE category = 'traced') AS traced_bytes,
  (SELECT bytes FROM parts WHERE category = 'untraced') AS untraced_bytes,
  (SELECT bytes FROM parts WHERE category = 'tmpfs') AS tmpfs_bytes,
  (SELECT bytes FROM parts WHERE category = 'kernel') AS kernel_bytes,
  (SELECT bytes FROM parts WHERE category = 'page_cache') AS page_cache_bytes,
  traced_processes,
  (SELECT max(largest_bytes) FROM cgroup_holders WHERE time_ns = :n AND category = 'traced') AS largest_traced_bytes,
  (SELECT max(bytes) FROM cgroup_ledger WHERE category = 'traced') AS most_traced_bytes,
  (SELECT count(*) FROM kills) AS kills, (SELECT count(process_id) FROM kills) AS traced_kills,
  (SELECT end_reason IS NULL FROM recording)
    AND (SELECT kind = 'end' FROM snapshots WHERE snapshot_id = :snapshot) AS is_cut
FROM (SELECT 1) LEFT JOIN cgroup_timeline ON time_ns = :n

-- name: row
SELECT * FROM cgroup_timeline WHERE time_ns = :n

-- name: parts
SELECT category, bytes FROM cgroup_ledger
WHERE time_ns = :n AND category <> 'other'
  AND bytes >= (SELECT charged_bytes FROM cgroup_timeline WHERE time_ns = :n) / :slight
ORDER BY bytes DESC

-- name: holders
SELECT * FROM cgroup_holders WHERE time_ns = :n ORDER BY bytes DESC

-- name: files
-- Files are searched for less often than the charge is read, and for certain after a kill.
SELECT * FROM cgroup_holders
WHERE category = 'tmpfs' AND time_ns = (
  SELECT time_ns FROM cgroup_holders WHERE category = 'tmpfs'
  ORDER BY max(abs(time_ns - :n), :kill_lead_ns), bytes DESC LIMIT 1)
ORDER BY bytes DESC

-- name: victims
SELECT *, count(*) OVER () AS kills, max(time_ns) OVER () AS last_ns FROM (
-- include cgroup/kills
) ORDER BY time_ns LIMIT :n
