-- One row per snapshot at which jemalloc, tcmalloc or mimalloc was read from the process's memory.
-- They keep blocks in slabs, which are runs of pages with slots of one size.
CREATE VIEW slab_state (
  snapshot_id,        -- snapshots.snapshot_id
  allocated_bytes,    -- in slots that are handed out, those in caches included
  active_bytes,       -- in slabs, resident or not; a large block is a slab with one slot
  dirty_bytes,        -- in free pages that the allocator has not yet given back
  purge_bytes,        -- resident, that its call to release memory would return
  thread_cache_bytes, -- in threads' caches and tcmalloc's shared ones, or awaiting their mimalloc heap
  thread_caches       -- how many threads have one
) AS
SELECT snapshot_id, allocated_bytes, active_bytes, dirty_bytes, purge_bytes, thread_cache_bytes,
       thread_caches
FROM _slab_state;
