-- One row per maximal free range at a snapshot: unmapped address space, the uncommitted part of a
-- reservation, or the space around the blocks of a heap. For totals, use hole_sizes and heaps.
CREATE VIEW holes (
  snapshot_id,    -- snapshots.snapshot_id
  segment_id,     -- the reservation or heap that it lies in; NULL for address space
  scope,          -- address_space, reservation or heap
  address,        -- where it starts
  size_bytes,     -- its length
  resident_bytes, -- how much of it is in RAM
  usable_bytes    -- for address space, the largest mmap without a hint that fits in it
) AS
SELECT snapshot_id, segment_id, scope, address, size_bytes, resident_bytes, usable_bytes
FROM _gaps
UNION ALL
SELECT r.snapshot_id, h.segment_id, 'heap', h.address, h.size_bytes, h.resident_bytes, NULL
FROM _row_ranges r
CROSS JOIN _heap_holes h ON h.row_id BETWEEN r.first_hole AND r.last_row
WHERE h.since_snapshot_id <= r.snapshot_id;
