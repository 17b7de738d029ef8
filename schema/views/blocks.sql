-- One row per block live at a snapshot, inherited ones included. Filter by snapshot_id; for totals
-- by stack, use site_usage.
CREATE VIEW blocks (
  snapshot_id,  -- snapshots.snapshot_id
  block_id,     -- unique, and in order of allocation
  segment_id,   -- the segment that holds it
  address,      -- as returned to the program
  size_bytes,   -- as requested
  usable_bytes, -- with the allocator's rounding
  stack_id,     -- stacks.stack_id
  allocated_ns, -- since the recording began
  state,        -- as in reachability; NULL without a scan
  thread_id,    -- the thread that allocated it
  weight        -- how many blocks it stands for; 1 unless sampled
) AS
SELECT r.snapshot_id, b.block_id,
       (SELECT iif(b.address < g.address + g.size_bytes, g.segment_id, NULL) FROM _regions g
        WHERE g.snapshot_id = r.snapshot_id AND g.address <= b.address
        ORDER BY g.address DESC LIMIT 1),
       b.address, b.size_bytes, b.size_bytes + b.slack_bytes, b.stack_id, b.allocated_us * 1000,
       (SELECT coalesce((SELECT iif(l.indirect, 'indirect', 'lost') FROM _lost_blocks l
                         WHERE l.snapshot_id = r.snapshot_id AND l.address = b.address), 'reachable')
        FROM _scans WHERE snapshot_id = r.snapshot_id),
       b.thread_id, coalesce(b.weight, 1)
FROM _block_ranges r
CROSS JOIN _blocks b ON b.row_id BETWEEN r.first_row AND r.last_row
WHERE b.block_id <= r.last_block_id
  AND (NOT r.inherited OR NOT EXISTS (
    SELECT 1 FROM _block_ranges heir
    CROSS JOIN _disowned d ON d.process_id = heir.owner_id AND d.block_id = b.block_id
    WHERE heir.snapshot_id = r.snapshot_id AND d.ordinal <= heir.disowned));
