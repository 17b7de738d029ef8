-- How full the slabs are: one row per snapshot in slab_state, and size class. Above 256 KiB each
-- power of two counts as one class.
CREATE VIEW size_classes (
  snapshot_id,    -- snapshots.snapshot_id
  size_bytes,     -- of a slot; above 256 KiB, the most
  slabs,          -- how many the class has
  slab_bytes,     -- their size together
  resident_bytes, -- of that, in RAM
  slots,          -- how many blocks they have room for
  blocks,         -- how many the program holds
  live_bytes,     -- the usable size of those
  cached_blocks   -- free ones that are in a cache
) AS
SELECT snapshot_id, size_bytes, slabs, slab_bytes, resident_bytes, slots, blocks, live_bytes,
       cached_blocks
FROM _size_classes;
