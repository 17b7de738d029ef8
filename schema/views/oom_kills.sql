-- One row per process that the kernel killed for want of memory during the recording.
CREATE VIEW oom_kills (
  time_ns,    -- when the recorder saw it
  process_id, -- processes.process_id; NULL if it was not traced
  pid,        -- NULL if it was gone before it was ever seen
  name,       -- what ps calls it, without its arguments
  bytes       -- its size when last seen: resident if it was traced, and otherwise anonymous
) AS
SELECT time_ns, process_id, pid, name, bytes
FROM _oom_kills;
