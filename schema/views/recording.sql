-- The recording as a whole: one row.
CREATE VIEW recording (
  format_version,  -- the version of this database's format
  started_at,      -- when recording began, in UTC, as 2026-01-31T12:00:00.000Z
  intact,          -- 0 if the trace is cut or corrupted: only what precedes the damage is here
  has_allocations, -- 1 if loaded with --full, which fills `allocations`
  end_reason,      -- exit, max_size, duration, interrupted, inspect or running; NULL if cut
  damage,          -- what is wrong with the trace; NULL if it is intact
  duration_ns,     -- from the start to the last event
  root_pid,        -- the pid of the recorded command
  tool_version,    -- the release of fragtrace that wrote this database
  trace_path,      -- the absolute path that the trace had when it was loaded
  session,         -- the name that the recorder gave this recording
  window_start_ns, -- --window has folded the events before this into a checkpoint; else NULL
  dropped_processes -- how many process images that had ended are in no view for that reason
) AS
SELECT format_version, started_at, intact, detail >= 3, end_reason, damage, duration_ns, root_pid,
       tool_version, trace_path, session, window_start_ns, coalesce(dropped_processes, 0)
FROM _recording;
