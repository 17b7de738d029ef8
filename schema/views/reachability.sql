-- Live blocks by what a scan found: one row per snapshot, stack and state.
CREATE VIEW reachability (
  snapshot_id, -- scans.snapshot_id
  stack_id,    -- stacks.stack_id
  function,    -- stacks.function
  state,       -- lost (nothing points to it), indirect (only lost blocks do) or reachable
  bytes,       -- as requested
  blocks       -- how many
) AS
SELECT snapshot_id, stack_id, (SELECT function FROM stacks WHERE stacks.stack_id = g.stack_id),
       iif(kind IN ('lost', 'indirect'), kind, 'reachable'), sum(bytes), sum(blocks)
FROM _scan_groups g
WHERE snapshot_id IN (SELECT snapshot_id FROM _scans)
GROUP BY 1, 2, 4;
