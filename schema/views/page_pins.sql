-- Which pages each call stack pins: one row per snapshot, page and stack. A page lists the stack
-- with the largest share, and any other whose share is a sixteenth of a page or more.
CREATE VIEW page_pins (
  snapshot_id,  -- snapshots.snapshot_id
  stack_id,     -- stacks.stack_id
  address,      -- where the page starts
  size_bytes,   -- the size of the page
  pinned_bytes  -- this stack's share of the page's free bytes
) AS
SELECT r.snapshot_id, p.stack_id, p.address, p.size_bytes, p.pinned_bytes
FROM _row_ranges r
CROSS JOIN _page_pins p ON p.row_id BETWEEN r.first_pin AND r.last_row
WHERE p.since_snapshot_id <= r.snapshot_id;
