-- One row per glibc arena at each snapshot that has a row in malloc_state. Blocks that are mapped on
-- their own are in none.
CREATE VIEW arenas (
  snapshot_id,      -- snapshots.snapshot_id
  arena_id,         -- 0 for the main arena, then in order of creation
  threads,          -- how many use it now
  resident_bytes,   -- in RAM
  live_bytes,       -- requested by its blocks, resident or not
  pinned_bytes,     -- free, on resident pages that hold a live block
  releasable_bytes, -- resident pages that are wholly free
  top_bytes,        -- of those, its free top; a trim returns only the main arena's
  cached_bytes,     -- its share of the ledger's `cached`
  trim_bytes,       -- its share of malloc_state.trim_bytes
  size_bytes        -- the accessible length of its heaps
) AS
SELECT snapshot_id, arena_id, max(threads), sum(resident_bytes), sum(live_bytes), sum(pinned_bytes),
       sum(releasable_bytes), sum(top_bytes), sum(cached_bytes), sum(trim_bytes), sum(size_bytes)
FROM _heaps
WHERE arena_id IS NOT NULL
GROUP BY snapshot_id, arena_id;
