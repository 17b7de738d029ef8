-- name: processes
SELECT process_id, pid, title FROM processes ORDER BY 1

-- name: largest_process
SELECT process_id
FROM processes WHERE process_id IN (SELECT process_id FROM snapshots)
ORDER BY peak_resident_bytes DESC, process_id DESC LIMIT 1

-- name: numbered_process
SELECT max(process_id) FROM processes WHERE iif(:is_pid, pid, process_id) = :number

-- name: last
SELECT snapshot_id
FROM snapshots WHERE process_id = :process ORDER BY kind = 'end' DESC, time_ns DESC, snapshot_id DESC LIMIT 1

-- name: peaks
-- Of each process in `among`. It takes PEAK_PARAMETERS.
SELECT snapshot_id FROM (
  SELECT snapshot_id, row_number() OVER (PARTITION BY process_id
    ORDER BY is_high DESC, :emptied * live_bytes < most_live_bytes, resident_bytes DESC, snapshot_id) AS place
  FROM (SELECT *, max(iif(is_high, live_bytes, 0)) OVER (PARTITION BY process_id) AS most_live_bytes
        FROM (SELECT snapshot_id, process_id, resident_bytes, live_bytes, NOT in_teardown AND resident_bytes >=
                max(iif(in_teardown, 0, resident_bytes)) OVER (PARTITION BY process_id) / :close * (:close - 1) AS is_high
              FROM among)))
WHERE place = 1

-- name: peak
WITH among AS (SELECT * FROM snapshots WHERE process_id = :process)
-- include selection/peaks

-- name: marks
SELECT snapshot_id, coalesce(label, '') AS label, skipped_marks
FROM snapshots WHERE process_id = :process AND kind = 'mark' ORDER BY time_ns, snapshot_id

-- name: labels
SELECT label FROM snapshots WHERE process_id = :process AND kind = 'mark' GROUP BY label ORDER BY min(time_ns)

-- name: process_with_mark
SELECT process_id
FROM processes
WHERE process_id IN (SELECT process_id FROM snapshots WHERE label = :label GROUP BY 1
  HAVING sum(1 + skipped_marks) >= :uses)
ORDER BY peak_resident_bytes DESC, process_id DESC LIMIT 1

-- name: nearest
SELECT snapshot_id FROM snapshots WHERE process_id = :process ORDER BY abs(time_ns - :time), snapshot_id DESC LIMIT 1

-- name: snapshot
SELECT process_id, kind, coalesce(label, '') AS label, time_ns FROM snapshots WHERE snapshot_id = :snapshot

-- name: any_snapshot
SELECT EXISTS (SELECT 1 FROM snapshots)

-- name: damage
SELECT damage FROM recording WHERE NOT intact

-- name: known
-- A column for each bit of known.h, in order.
SELECT blocks_visible, blocks_visible AND sample_rate = 1, NOT (SELECT end_reason IS 'inspect' FROM recording),
  coverage = 'full',
  EXISTS (SELECT 1 FROM ledger WHERE snapshot_id = :snapshot),
  (SELECT pages_known FROM snapshots WHERE snapshot_id = :snapshot),
  EXISTS (SELECT 1 FROM malloc_state WHERE snapshot_id = :snapshot),
  EXISTS (SELECT 1 FROM scans WHERE snapshot_id = :snapshot)
FROM processes WHERE process_id = :process

-- name: several_processes
SELECT count(*) > 1 FROM processes
