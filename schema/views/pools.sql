-- One row per annotated pool at a snapshot, as the program described it through fragtrace.h. A
-- pool's memory came from malloc or mmap and is counted there, so these figures are a closer look
-- at live or mapped bytes and never an addition to them.
CREATE VIEW pools (
  snapshot_id,    -- snapshots.snapshot_id
  pool_id,        -- unique; a forked child's copy of a pool has an id of its own
  name,           -- as the program gave it
  capacity_bytes, -- what the program last said that it holds
  used_bytes,     -- handed out: its segments, and the blocks that lie in none of them
  segments,       -- taken and not yet returned
  fresh,          -- segments taken for the first time, since it was created
  reused,         -- segments taken again, since it was created
  segment_bytes,  -- the size of the segments that are out
  blocks,         -- allocated from it and not yet freed
  block_bytes,    -- the size of those blocks
  process_id,     -- processes.process_id
  stack_id        -- the call that created it
) AS
SELECT f.snapshot_id, pool_id, p.name, f.capacity_bytes, f.used_bytes, f.segments, f.fresh,
       f.reused, f.segment_bytes, f.blocks, f.block_bytes, p.process_id, p.stack_id
FROM _pool_figures f JOIN _pools p USING (pool_id);
