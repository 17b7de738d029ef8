-- Whose blocks last used the resident heap bytes that hold no data: one row per snapshot and stack.
-- One byte in 40,507 is followed, so the figures are estimates. Empty unless snapshots.pages_known
-- is 1. pymalloc's arenas are left out.
CREATE VIEW waste (
  snapshot_id,    -- snapshots.snapshot_id
  stack_id,       -- stacks.stack_id
  function,       -- stacks.function
  padding_bytes,  -- the rounding and headers of its live blocks
  freed_bytes,    -- free, and last in one of its blocks
  shrunk_bytes,   -- of those two, what a resize cut off
  aligned_bytes,  -- of the free bytes, those last in an aligned block
  remote_bytes,   -- freed by another thread than allocated them, which has been idle since
  purged_bytes,   -- given back to the kernel, and resident all the same
  cached_bytes,   -- what would fit in the caches of jemalloc's, tcmalloc's or mimalloc's threads
  caching_threads, -- how many threads those are
  free_only_bytes -- freed by a thread that has never allocated
) AS
SELECT snapshot_id, stack_id, (SELECT function FROM stacks WHERE stacks.stack_id = w.stack_id),
       padding_bytes, freed_bytes, shrunk_bytes, aligned_bytes, remote_bytes, purged_bytes,
       cached_bytes, caching_threads, free_only_bytes
FROM _waste w;
