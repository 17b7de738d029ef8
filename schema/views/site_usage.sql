-- What each call stack has live: one row per snapshot and stack with a live block. It equals
-- `blocks` grouped by stack, and is much faster.
CREATE VIEW site_usage (
  snapshot_id,   -- snapshots.snapshot_id
  stack_id,      -- stacks.stack_id
  function,      -- stacks.function
  live_bytes,    -- as requested
  live_blocks,   -- how many
  resident_bytes, -- the part of live_bytes that is in RAM; NULL if unknown
  error_bytes,   -- of live_bytes, as in ledger
  largest_block_bytes, -- its largest block, if that has 64 KiB or more; else NULL
  blank_live_bytes -- resident in such blocks and all zeros, from a sample of pages
) AS
SELECT snapshot_id, stack_id, (SELECT function FROM stacks WHERE stacks.stack_id = u.stack_id),
       live_bytes, live_blocks, resident_bytes, coalesce(live_error_bytes, 0), largest_bytes,
       blank_bytes
FROM _usage u;
