-- Memory that a process holds but has not mapped: one row per snapshot, stack and kind.
CREATE VIEW memory_files (
  snapshot_id, -- snapshots.snapshot_id
  stack_id,    -- the call that created them
  kind,        -- memfd, deleted_file (on tmpfs) or system_v (attached by nobody)
  path,        -- of the newest
  files,       -- how many
  bytes,       -- their size in memory
  unused_bytes -- of those neither read nor mapped since the newest was created
) AS
SELECT snapshot_id, stack_id, kind, path, files, bytes, unused_bytes
FROM _memory_files;
