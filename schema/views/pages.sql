-- Page residency: one row per run of pages that are alike at a snapshot. It covers heaps and other
-- anonymous or shared memory. Pages that are neither resident nor under a live block have no row.
CREATE VIEW pages (
  snapshot_id,  -- snapshots.snapshot_id
  segment_id,   -- segments.segment_id
  address,      -- where the run starts
  size_bytes,   -- its length, in whole pages
  resident,     -- 1 if its pages are in RAM
  live_bytes,   -- requested bytes that lie in it, the same on each page; 0 outside heaps
  pinned_bytes  -- free bytes that its blocks keep resident, the same on each page
) AS
SELECT r.snapshot_id, p.segment_id, p.address, p.size_bytes, p.resident, p.live_bytes,
       p.pinned_bytes
FROM _row_ranges r
CROSS JOIN _pages p ON p.row_id BETWEEN r.first_page AND r.last_row
WHERE p.since_snapshot_id <= r.snapshot_id;
