-- One row per region of locked memory at a snapshot, files' clean pages aside.
CREATE VIEW locked (
  snapshot_id,    -- snapshots.snapshot_id
  address,        -- regions.address
  resident_bytes, -- locked in RAM
  blank_bytes,    -- of those, brought in by the lock and still all zeros, from a sample of pages
  stack_id,       -- the call that locked it
  by_mlockall     -- 1 if that was mlockall
) AS
SELECT snapshot_id, address, resident_bytes, blank_bytes, stack_id, by_mlockall
FROM _locked;
