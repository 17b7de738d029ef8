-- A histogram of `holes`: one row per snapshot, scope and power of two that has any.
CREATE VIEW hole_sizes (
  snapshot_id,    -- snapshots.snapshot_id
  scope,          -- address_space, reservation or heap
  min_bytes,      -- a power of two: these holes are at least this long, and under twice that
  holes,          -- how many
  bytes,          -- their total length
  largest_bytes,  -- the longest
  resident_bytes  -- how much of them is in RAM
) AS
SELECT snapshot_id, scope, min_bytes, holes, bytes, largest_bytes, resident_bytes
FROM _hole_sizes;
