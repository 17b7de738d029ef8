-- One row per mapped range at a snapshot: the lines of /proc/PID/maps, split where segments meet.
-- The tracer's own are listed, with type `tracer`.
CREATE VIEW regions (
  snapshot_id,     -- snapshots.snapshot_id
  segment_id,      -- segments.segment_id; NULL for the tracer's
  address,         -- where it starts
  size_bytes,      -- its length
  permissions,     -- as in /proc/PID/maps: rw-p
  state,           -- reserved (no access), committed (private and writable) or mapped
  type,            -- heap, anonymous, stack, image, file, shared, kernel or tracer
  resident_bytes,  -- in RAM
  stack_id,        -- the call that mapped its segment
  path,            -- its file, or the kernel's name for it
  anonymous_bytes, -- resident and backed by no file
  huge_page_bytes, -- resident in transparent huge pages
  swap_bytes       -- swapped out
) AS
SELECT snapshot_id, segment_id, address, size_bytes, permissions, state, type, resident_bytes,
       stack_id, path, anonymous_bytes, huge_page_bytes, swap_bytes
FROM _regions;
