-- name: largest_holder
-- Of addresses, or of mappings if :n is 1. A heap serves every caller, and not only the one that first grew it, so its
-- addresses count for the blocks that are in it now.
SELECT stack_id, function, unit, sum(count) AS count, sum(bytes) AS bytes, max(bytes)
FROM (SELECT stack_id, function, 'mapping' AS unit, 1 AS count, size_bytes AS bytes
      FROM regions JOIN stacks USING (stack_id) WHERE snapshot_id = :snapshot AND (:n OR type <> 'heap')
      UNION ALL
      SELECT stack_id, function, 'block', live_blocks, live_bytes FROM site_usage WHERE snapshot_id = :snapshot AND NOT :n)
GROUP BY function, unit ORDER BY iif(:n, sum(count), sum(bytes)) DESC LIMIT 1

-- name: arena_space
-- The addresses that glibc's arenas hold.
-- Where arenas were not read, each still shows by the reserved end of its last heap.
SELECT *, spare_bytes / 100 * :arena_room_percent AS room_bytes FROM (
  SELECT coalesce((SELECT arenas FROM malloc_state WHERE snapshot_id = :snapshot), total(state = 'reserved') + 1) AS arenas,
    total(size_bytes) - (SELECT max(coalesce(peak_heap_bytes, 0), live_usable_bytes) FROM snapshots
                         WHERE snapshot_id = :snapshot) AS spare_bytes
  FROM regions WHERE snapshot_id = :snapshot AND type = 'heap')

-- name: islands
SELECT count(*) AS count, sum(size_bytes) AS bytes
FROM splitters WHERE snapshot_id = :snapshot AND function = (SELECT function FROM stacks WHERE stack_id = :n)

-- name: first_failure
-- Programs probe, and carry on when refused: with bad arguments, for huge pages that may not exist (a commit that no
-- limit explains), or to grow a mapping in place (there is room elsewhere).
SELECT *
FROM failures
WHERE process_id = :process AND cause <> 'invalid' AND (time_ns <= :n OR snapshot_id = :snapshot)
  AND NOT (cause = 'commit' AND limit_name IS NULL AND call = 'mmap')
  AND NOT (cause = 'fragmentation' AND call IN ('mremap', 'brk') AND size_bytes <= largest_free_bytes)
ORDER BY snapshot_id IS :snapshot DESC, cause = 'fragmentation' DESC,
  iif(cause = 'fragmentation', free_bytes, 0) DESC, time_ns LIMIT 1

-- name: first_invalid_request
-- Unlike a mapping call, malloc is not used to probe.
SELECT *
FROM failures
WHERE process_id = :process AND cause = 'invalid' AND call = 'malloc' AND (time_ns <= :n OR snapshot_id = :snapshot)
ORDER BY time_ns LIMIT 1
