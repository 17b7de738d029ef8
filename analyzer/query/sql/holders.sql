-- What a pointer scan found at :snapshot.

-- name: lost_by_stack
-- A stack's lost blocks are taken to be as resident as its others.
WITH lost AS (
  SELECT r.stack_id, r.function, sum(bytes) AS requested_bytes, sum(blocks) AS blocks,
    total(iif(state = 'lost', bytes, 0)) AS direct_bytes, sum(iif(state = 'lost', blocks, 0)) AS direct_blocks,
    CAST(round(sum(bytes) * coalesce(1.0 * resident_bytes / live_bytes, 1)) AS INTEGER) AS resident_bytes
  FROM reachability r LEFT JOIN site_usage u ON u.snapshot_id = :snapshot AND u.stack_id = r.stack_id
  WHERE r.snapshot_id = :snapshot AND state != 'reachable' GROUP BY r.stack_id
)

-- name: lost_sites
-- By the blocks that nothing points to, which are the ones to free. Each counts, even if it is empty.
-- include holders/lost_by_stack
SELECT stack_id, max(direct_bytes, direct_blocks > 0) AS bytes, direct_blocks AS live_blocks,
  resident_bytes * direct_bytes / requested_bytes AS resident_bytes
FROM lost

-- name: of_stack
-- What holds the most of the blocks of stack :n and of the function's other stacks.
WITH held AS (
  SELECT holder, kind, via_stack_id, bytes FROM holders
  WHERE snapshot_id = :snapshot AND function IS (SELECT function FROM stacks WHERE stack_id = :n)
)
SELECT holder, kind, via_stack_id AS stack_id, (SELECT function FROM stacks WHERE stack_id = via_stack_id) AS function,
  max(bytes), sum(bytes) AS bytes, (SELECT sum(bytes) FROM held) AS all_bytes
FROM held GROUP BY holder ORDER BY 6 DESC LIMIT 1

-- name: container
-- The outermost of the standard library's own frames in stack :n, as std::vector<int>::push_back.
SELECT function FROM frames WHERE stack_id = :n AND role = 'standard_library'
  AND depth < (SELECT min(depth) FROM frames WHERE stack_id = :n AND role = 'program') ORDER BY depth DESC
