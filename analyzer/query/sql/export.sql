-- name: program
SELECT masked_command AS command, executable FROM processes WHERE process_id = :process

-- name: totals
-- The metrics that have one sample. NULL is unknown, and gives none.
SELECT complete, virtual_bytes, reserved_bytes, private_bytes, resident_bytes, live_bytes, live_blocks,
  live_usable_bytes, mappings,
  sample_rate, iif(sample_rate > 1, live_error_bytes, NULL) AS live_error_bytes,
  largest_free_bytes, largest_heap_hole_bytes, peak_resident_bytes, peak_live_bytes, allocations, allocated_bytes,
  iif(blocks_visible AND ended_by IN ('exit', 'exec'),
      (SELECT coalesce(sum(bytes), 0) FROM leaks WHERE process_id = :process), NULL) AS leaked_bytes
FROM snapshots JOIN processes USING (process_id) WHERE snapshot_id = :snapshot

-- name: service
-- The whole tree and its cgroup, at their last samples up to the snapshot; failing that, at their first.
WITH moment AS (SELECT time_ns AS at FROM snapshots WHERE snapshot_id = :snapshot),
  tree AS (SELECT * FROM tree_timeline, moment ORDER BY time_ns > at, abs(time_ns - at) LIMIT 1),
  cgroup AS (SELECT * FROM cgroup_timeline, moment ORDER BY time_ns > at, abs(time_ns - at) LIMIT 1)
SELECT processes AS tree_processes, pss_bytes AS tree_pss_bytes, charged_bytes AS cgroup_charged_bytes,
  working_set_bytes AS cgroup_working_set_bytes, swap_bytes AS cgroup_swap_bytes, limit_bytes AS cgroup_limit_bytes,
  oom_kills AS cgroup_oom_kills, cgroup.time_ns AS cgroup_ns
FROM moment LEFT JOIN tree LEFT JOIN cgroup

-- name: labelled
-- The other metrics. Every label value is a time series to store, so the functions beyond 50 share one.
WITH sites_by (metric, function, bytes) AS (
  SELECT 'site_live_bytes', function, live_bytes FROM site_usage WHERE snapshot_id = :snapshot
  UNION ALL SELECT 'site_pinned_bytes', function, pinned_bytes FROM pinned WHERE snapshot_id = :snapshot
  UNION ALL SELECT 'site_leaked_bytes', function, bytes FROM leaks JOIN processes USING (process_id)
    WHERE process_id = :process AND ended_by IN ('exit', 'exec')
), functions AS (
  SELECT metric, coalesce(function, '[no call stack]') AS name, sum(bytes) AS total,
    row_number() OVER (PARTITION BY metric ORDER BY sum(bytes) DESC, function) AS place
  FROM sites_by GROUP BY metric, name HAVING total > 0
), samples (metric, label, label_value, value) AS (
  SELECT metric, 'function', iif(place <= 50, name, '[other]'), total FROM functions
  UNION ALL SELECT 'failures', 'cause', cause, count FROM failures WHERE process_id = :process
  UNION ALL SELECT 'ledger_bytes', 'category', category, bytes FROM ledger WHERE snapshot_id = :snapshot
  UNION ALL SELECT 'cgroup_ledger_bytes', 'category', category, bytes FROM cgroup_ledger WHERE time_ns = :cgroup_ns
  UNION ALL SELECT 'holes', 'scope', scope, holes FROM hole_sizes WHERE snapshot_id = :snapshot
  UNION ALL SELECT 'hole_bytes', 'scope', scope, bytes FROM hole_sizes WHERE snapshot_id = :snapshot
  UNION ALL SELECT 'pool_capacity_bytes', 'pool', name, capacity_bytes FROM pools WHERE snapshot_id = :snapshot
  UNION ALL SELECT 'pool_used_bytes', 'pool', name, used_bytes FROM pools WHERE snapshot_id = :snapshot
)
SELECT metric, label, coalesce(label_value, '') AS label_value, sum(value) AS value FROM samples
GROUP BY 1, 2, 3 ORDER BY 1, iif(label = 'function', sum(value), 0) DESC, 3

-- name: known_weights
-- The blocks of a process that was killed, or still runs, are not leaked.
SELECT blocks_visible AS blocks, blocks_visible AND ended_by IN ('exit', 'exec') AS leaks, virtual_bytes IS NOT NULL AS regions,
  live_blocks = 0 OR EXISTS (SELECT 1 FROM pinned WHERE snapshot_id = :snapshot) AS pins
FROM snapshots JOIN processes USING (process_id) WHERE snapshot_id = :snapshot

-- name: weights
-- Each stack's weights, numbered as in export/profile.c. :wanted has a bit for each that is asked for.
WITH weighed (weight, stack_id, value) AS (
  SELECT 0, stack_id, live_bytes FROM site_usage WHERE snapshot_id = :snapshot AND :wanted & 1
  UNION ALL SELECT 1, stack_id, live_blocks FROM site_usage WHERE snapshot_id = :snapshot AND :wanted & 2
  UNION ALL SELECT 2, stack_id, pinned_bytes FROM pinned WHERE snapshot_id = :snapshot AND :wanted & 4
  UNION ALL SELECT 3, stack_id, size_bytes FROM regions
    WHERE snapshot_id = :snapshot AND type <> 'tracer' AND :wanted & 8
  UNION ALL SELECT 4, stack_id, allocated_bytes FROM sites WHERE process_id = :process AND :wanted & 16
  UNION ALL SELECT 5, stack_id, allocations FROM sites WHERE process_id = :process AND :wanted & 32
  UNION ALL SELECT 6, stack_id, bytes FROM leaks WHERE process_id = :process AND :wanted & 64
  UNION ALL SELECT 7, stack_id, blocks FROM leaks WHERE process_id = :process AND :wanted & 128
)
SELECT stack_id, weight, sum(value) FROM weighed WHERE value > 0 GROUP BY stack_id, weight ORDER BY stack_id

-- name: process_of
SELECT process_id FROM snapshots WHERE snapshot_id = :snapshot

-- name: sample_rate
SELECT sample_rate FROM processes WHERE process_id = :process

-- name: modules
SELECT module_id, path, build_id
FROM modules ORDER BY path IS (SELECT executable FROM processes WHERE process_id = :process) DESC, 1

-- name: time
SELECT strftime('%s', started_at) * 1000000000 + time_ns + substr(strftime('%f', started_at), 4) * 1000000
FROM recording, snapshots WHERE snapshot_id = :snapshot
