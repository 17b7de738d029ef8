-- The mappings that split the free address space: one row per snapshot and region of an island,
-- which is a run of adjacent regions smaller than the hole on either side. Every process has a few,
-- such as its executable and its libraries.
CREATE VIEW splitters (
  snapshot_id,      -- snapshots.snapshot_id
  segment_id,       -- segments.segment_id; NULL for the tracer's
  address,          -- where the region starts
  size_bytes,       -- its length
  type,             -- regions.type
  path,             -- regions.path
  stack_id,         -- the call that mapped it
  function,         -- stacks.function
  island_address,   -- where its island starts
  free_below_bytes, -- the hole below the island
  free_above_bytes, -- the hole above it
  joined_bytes      -- the one hole that there would be without the island
) AS
SELECT r.snapshot_id, r.segment_id, r.address, r.size_bytes, r.type, r.path, r.stack_id,
       (SELECT function FROM stacks WHERE stacks.stack_id = r.stack_id),
       below.address + below.size_bytes, below.size_bytes, above.size_bytes,
       above.address + above.size_bytes - below.address
FROM _gaps below
CROSS JOIN _gaps above ON above.snapshot_id = below.snapshot_id AND above.address = (
  SELECT address FROM _gaps
  WHERE snapshot_id = below.snapshot_id AND address > below.address AND scope = 'address_space'
  ORDER BY address LIMIT 1)
CROSS JOIN _regions r ON r.snapshot_id = below.snapshot_id
  AND r.address > below.address AND r.address < above.address
WHERE below.scope = 'address_space'
  AND above.address - below.address - below.size_bytes < min(below.size_bytes, above.size_bytes);
