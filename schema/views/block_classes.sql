-- The blocks that a walk of the heap found, which have no stacks: one row per snapshot, size class
-- and type. Each size up to 1 KiB is a class, and above that each power of two.
CREATE VIEW block_classes (
  snapshot_id,  -- snapshots.snapshot_id; NULL for those that `attach` found as it began
  type,         -- the C++ class whose vtable they start with, or their Python type; else NULL
  min_bytes,    -- the usable size of the smallest
  max_bytes,    -- and of the largest
  blocks,       -- how many there are
  bytes,        -- their usable sizes together
  pinned_bytes, -- the free bytes next to them on their pages
  process_id    -- processes.process_id
) AS
SELECT snapshot_id, type, min_bytes, max_bytes, blocks, bytes, pinned_bytes, coalesce(process_id, 1)
FROM _block_classes;
