-- name: recording
SELECT *, (SELECT count(*) FROM processes WHERE NOT complete AND end_reason IS NOT 'inspect'
  AND process_id <> :process) AS incomplete_others
FROM recording

-- name: notes
SELECT DISTINCT kind, text
FROM notes WHERE process_id IS NULL OR process_id = :process OR kind <> 'degraded' ORDER BY process_id IS NOT :process

-- name: mappings
-- The segments of the whole run. Those that reserve most and those that commit most take turns.
SELECT function, stack_id, count(DISTINCT stack_id) AS stacks, CAST(total(size_bytes) AS INTEGER) AS bytes, max(size_bytes) AS largest_bytes,
  count(*) AS segments, sum(origin = 'allocator') AS allocator_segments, path IS '[heap]' AS is_brk,
  CAST(total(peak_committed_bytes) AS INTEGER) AS committed_bytes,
  CAST(total(recommitted_bytes) AS INTEGER) AS recommitted_bytes,
  CAST(total(reused_bytes) AS INTEGER) AS reused_bytes, CAST(total(purged_bytes) AS INTEGER) AS purged_bytes,
  CAST(total(refilled_bytes) AS INTEGER) AS refilled_bytes
FROM segments WHERE process_id = :process AND stack_id IS NOT NULL AND type IN ('heap', 'anonymous', 'shared')
  AND origin <> 'pymalloc'
GROUP BY (SELECT site_name FROM stacks WHERE stacks.stack_id = segments.stack_id), is_brk
ORDER BY min(2 * row_number() OVER (ORDER BY total(size_bytes) DESC, function),
  row_number() OVER (ORDER BY total(peak_committed_bytes) DESC, total(size_bytes) DESC, function)), bytes DESC
LIMIT :n

-- name: other_processes
SELECT process_id, pid, command, title, ended_by, exit_status, complete, peak_resident_bytes,
  (SELECT max(pss_bytes) FROM snapshots s WHERE s.process_id = p.process_id) AS peak_pss_bytes,
  (SELECT max(copied_bytes) FROM snapshots s WHERE s.process_id = p.process_id) AS copied_bytes,
  coalesce(failures, 0) AS failures
FROM processes p LEFT JOIN (SELECT process_id, sum(count) AS failures FROM failures WHERE cause <> 'invalid'
  GROUP BY 1) USING (process_id)
WHERE process_id <> :process ORDER BY failures > 0 DESC, peak_resident_bytes DESC LIMIT :n

-- name: peers
-- The other processes that ran at this moment, the largest first; at most :n. Workers are stopped one after
-- another, so one that ended just before counts. Each has its nearest mark of this snapshot's label, if any.
WITH here AS (
  SELECT time_ns AS at, label, min((time_ns - started_ns) / :a_tenth, :patience_ns) AS slack_ns
  FROM snapshots JOIN processes USING (process_id) WHERE snapshot_id = :snapshot),
peers AS (
  SELECT process_id, peak_resident_bytes FROM processes, here
  WHERE process_id <> :process AND started_ns <= at AND ended_ns >= at - iif(ended_by = 'exec', 0, slack_ns)
  ORDER BY peak_resident_bytes DESC LIMIT :n),
marks AS (
  SELECT process_id, snapshot_id, min(abs(time_ns - at)) FROM snapshots JOIN here USING (label)
  WHERE kind = 'mark' GROUP BY process_id)
SELECT process_id, snapshot_id AS mark_id FROM peers LEFT JOIN marks USING (process_id)
ORDER BY peak_resident_bytes DESC, process_id

-- name: totals
SELECT coalesce(sum(bytes), 0) AS leaked_bytes, coalesce(sum(blocks), 0) AS leaked_blocks,
  (SELECT count(*) FROM failures WHERE process_id = :process) AS failures,
  (SELECT count(*) FROM pools WHERE snapshot_id = :snapshot) AS pools, (SELECT count(*) FROM processes) AS processes
FROM leaks WHERE process_id = :process

-- name: commits
SELECT function, min(stack_id) AS stack_id, sum(calls) AS calls, sum(committed_bytes) AS committed_bytes,
  sum(decommitted_bytes) AS decommitted_bytes
FROM mapping_calls c
WHERE process_id = :process AND type = 'anonymous' AND mapped_bytes + unmapped_bytes = 0
  AND c.committed_bytes + c.decommitted_bytes > 0
GROUP BY function, (SELECT function FROM frames WHERE frames.stack_id = c.stack_id AND role = 'program'
  AND named ORDER BY depth LIMIT 1)
HAVING sum(c.committed_bytes + c.decommitted_bytes) >= :listed_bytes
ORDER BY sum(c.committed_bytes + c.decommitted_bytes) DESC LIMIT :n

-- name: failures
SELECT * FROM failures WHERE process_id = :process ORDER BY cause = 'invalid', size_bytes DESC, time_ns LIMIT :n

-- name: pool_leaks
SELECT * FROM pool_leaks WHERE process_id = :process ORDER BY bytes DESC LIMIT :n

-- name: pool_misuse
SELECT * FROM pool_misuse WHERE process_id = :process ORDER BY count DESC LIMIT :n

-- name: modules_lacking_symbols
SELECT * FROM modules WHERE symbols <> 'debug_info' ORDER BY module_id

-- name: holes
SELECT scope, min_bytes, holes, bytes, largest_bytes, resident_bytes
FROM hole_sizes WHERE snapshot_id = :snapshot ORDER BY 1, 2

-- name: pools
SELECT * FROM pools WHERE snapshot_id = :snapshot ORDER BY capacity_bytes DESC LIMIT :n

-- name: snapshot
SELECT * FROM snapshots WHERE snapshot_id = :snapshot

-- name: process
SELECT *, (SELECT end_reason IS 'inspect' FROM recording) AS inspected FROM processes WHERE process_id = :process

-- name: ledger
SELECT * FROM ledger WHERE snapshot_id = :snapshot ORDER BY bytes DESC

-- name: code_files
SELECT DISTINCT path FROM regions WHERE snapshot_id = :snapshot AND path IS NOT NULL AND permissions LIKE '__x_'

-- name: largest_mappings
-- The regions in which no block is visible, by what is resident.
SELECT r.stack_id, function, address, size_bytes, resident_bytes FROM regions r LEFT JOIN stacks USING (stack_id)
WHERE snapshot_id = :snapshot AND type IN ('anonymous', 'heap') AND resident_bytes >= :listed_bytes
  AND coalesce(segment_id NOT IN (SELECT segment_id FROM heaps WHERE snapshot_id = :snapshot), 1)
ORDER BY resident_bytes DESC, address LIMIT :n

-- name: first_process
SELECT arguments FROM processes, recording WHERE pid = root_pid ORDER BY process_id LIMIT 1
