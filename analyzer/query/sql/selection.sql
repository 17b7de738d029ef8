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

-- name: peak
SELECT snapshot_id FROM snapshots WHERE process_id = :process ORDER BY resident_bytes DESC, snapshot_id LIMIT 1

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
