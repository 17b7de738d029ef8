-- Signs that a stack's blocks are garbage which awaits a collection: one row per snapshot and stack
-- with a live block. Garbage piles up after one collection and goes in the next, so it is recent; a
-- leak survives them. Empty where a window has dropped events.
CREATE VIEW turnover (
  snapshot_id,    -- snapshots.snapshot_id
  stack_id,       -- stacks.stack_id
  script_place,   -- the same for stacks whose script frames are; NULL if it has none
  caller_place,   -- the same without its innermost script frame
  live_bytes,     -- as in site_usage
  recent_bytes,   -- what they have gained since the stack's last free; for Python's small objects,
                  -- since the collector last freed one
  freed_bytes,    -- of the stack's blocks, up to this snapshot
  collected_bytes -- of its small objects that Python's collector freed as garbage, in the whole
                  -- run; NULL if it has no such objects
) AS
SELECT snapshot_id, stack_id, (SELECT script_frame_id FROM _stacks WHERE stack_id = u.stack_id),
       (SELECT f.parent_id FROM _stacks JOIN _script_frames f USING (script_frame_id)
        WHERE stack_id = u.stack_id),
       live_bytes, recent_bytes, freed_bytes,
       (SELECT collected_bytes FROM _sites s WHERE s.stack_id = u.stack_id AND s.process_id =
          (SELECT process_id FROM _snapshots WHERE snapshot_id = u.snapshot_id))
FROM _usage u
WHERE live_blocks > 0 AND recent_bytes IS NOT NULL
  AND (SELECT window_start_ns FROM _recording) IS NULL;
