-- name: largest_holder
SELECT stack_id, function, count(*) AS count, sum(size_bytes) AS bytes
FROM regions JOIN stacks USING (stack_id) WHERE snapshot_id = :snapshot GROUP BY function
ORDER BY iif(:n, count, bytes) DESC LIMIT 1

-- name: islands
SELECT count(*) AS count, sum(size_bytes) AS bytes
FROM splitters WHERE snapshot_id = :snapshot AND function = (SELECT function FROM stacks WHERE stack_id = :n)

-- name: first_failure
SELECT *
FROM failures
WHERE process_id = :process AND cause <> 'invalid' AND (time_ns <= :n OR snapshot_id = :snapshot)
  AND NOT (cause = 'commit' AND limit_name IS NULL AND call = 'mmap')
  AND NOT (cause = 'fragmentation' AND call IN ('mremap', 'brk') AND size_bytes <= largest_free_bytes)
ORDER BY snapshot_id IS :snapshot DESC, cause = 'fragmentation' DESC,
  iif(cause = 'fragmentation', free_bytes, 0) DESC, time_ns LIMIT 1

-- name: first_invalid_request
SELECT *
FROM failures
WHERE process_id = :process AND cause = 'invalid' AND call = 'malloc' AND (time_ns <= :n OR snapshot_id = :snapshot)
ORDER BY time_ns LIMIT 1

-- name: anonymous_in_tree
SELECT sum(bytes) AS bytes
FROM (SELECT min(pss_bytes, anonymous_bytes) AS bytes, min(abs(time_ns - :n)) FROM snapshots
  JOIN processes USING (process_id) WHERE process_id = :process OR :n BETWEEN started_ns AND ended_ns
  GROUP BY process_id)

-- name: failure_alike
SELECT 1
FROM failures
WHERE process_id = :process AND snapshot_id <= :snapshot AND cause = 'fragmentation' AND free_bytes >= :n

-- name: arena_space
-- Where arenas were not read, each still shows by the reserved end of its last heap.
SELECT total(size_bytes) AS bytes,
  coalesce((SELECT arenas FROM malloc_state WHERE snapshot_id = :snapshot), total(state = 'reserved') + 1) AS arenas
FROM regions WHERE snapshot_id = :snapshot AND type = 'heap'
