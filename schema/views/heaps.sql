-- One row per heap segment at a snapshot: the brk heap, an arena, an extent or a block mapped on
-- its own.
CREATE VIEW heaps (
  snapshot_id,         -- snapshots.snapshot_id
  segment_id,          -- segments.segment_id
  address,             -- where its accessible part starts
  size_bytes,          -- the length of that part
  resident_bytes,      -- in RAM
  live_bytes,          -- requested by the blocks that start in it, resident or not
  live_blocks,         -- how many those are
  pinned_bytes,        -- free, on resident pages that hold a live block
  releasable_bytes,    -- resident pages that are wholly free
  arena_top_bytes,     -- of those, the free top of a glibc thread arena
  huge_page_bytes,     -- resident in transparent huge pages
  holes,               -- how many free ranges it has
  hole_bytes,          -- their total length
  largest_hole_bytes,  -- the longest
  hole_resident_bytes, -- how much of them is in RAM
  arena_id             -- arenas.arena_id; NULL if it is in none that is known
) AS
SELECT snapshot_id, segment_id, address, size_bytes, resident_bytes, live_bytes, live_blocks,
       pinned_bytes, releasable_bytes, arena_top_bytes, huge_page_bytes, holes, hole_bytes,
       largest_hole_bytes, hole_resident_bytes, arena_id
FROM _heaps;
