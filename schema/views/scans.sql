-- One row per pointer scan: with --holders, at each mark and end.
CREATE VIEW scans (
  snapshot_id, -- snapshots.snapshot_id
  stopped_ns,  -- how long the process was stopped
  scan_ns      -- how long the scan then took
) AS
SELECT snapshot_id, stopped_ns, scan_ns FROM _scans;
