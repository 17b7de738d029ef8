-- One row per snapshot at which glibc's allocator was read from the process's memory. Other
-- allocators have none.
CREATE VIEW malloc_state (
  snapshot_id,          -- snapshots.snapshot_id
  arenas,               -- how many hold memory
  trim_bytes,           -- what malloc_trim(0) would return
  estimated_bytes,      -- of that, inferred where an arena was busy or its lists too long to read
  thread_cache_bytes,   -- in threads' caches, on `cached` or `pinned` pages
  in_use_bytes,         -- mallinfo2's uordblks and hblkhd; NULL unless the heap was walked
  trim_threshold_bytes, -- M_TRIM_THRESHOLD, as glibc has raised it
  mmap_threshold_bytes, -- M_MMAP_THRESHOLD, likewise
  top_pad_bytes,        -- M_TOP_PAD
  arena_max,            -- M_ARENA_MAX; NULL unless set
  tcache_count          -- the most blocks of one size in a thread's cache
) AS
SELECT s.snapshot_id, count(DISTINCT h.arena_id), coalesce(sum(h.trim_bytes), 0),
       coalesce(sum(h.estimated_bytes), 0), thread_cache_bytes, in_use_bytes, trim_threshold_bytes,
       mmap_threshold_bytes, top_pad_bytes, arena_max, tcache_count
FROM _malloc_state s
LEFT JOIN _heaps h ON h.snapshot_id = s.snapshot_id
GROUP BY s.snapshot_id;
