-- Which call stacks keep free memory resident: one row per snapshot and stack with a live block. A
-- page's free bytes are shared equally among the live blocks on it. Empty unless
-- snapshots.pages_known is 1.
CREATE VIEW pinned (
  snapshot_id,   -- snapshots.snapshot_id
  stack_id,      -- stacks.stack_id
  function,      -- stacks.function
  live_bytes,    -- as requested, resident or not
  pinned_bytes,  -- its share of the free bytes on resident pages; sums to the ledger's `pinned`
  sole_bytes,    -- what would become releasable if this stack's blocks alone were gone
  live_blocks,   -- how many blocks it has live
  pymalloc_bytes, -- of pinned_bytes, those in pymalloc's arenas, where free pages count too
  error_bytes    -- of pinned_bytes, as in ledger
) AS
SELECT snapshot_id, stack_id, (SELECT function FROM stacks WHERE stacks.stack_id = u.stack_id),
       live_bytes, pinned_bytes, sole_bytes, live_blocks, coalesce(pymalloc_bytes, 0),
       coalesce(pinned_error_bytes, 0)
FROM _usage u
WHERE pinned_bytes IS NOT NULL;
