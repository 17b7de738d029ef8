-- One row per process that the kernel killed for want of memory during the recording.
CREATE VIEW oom_kills (
  time_ns,    -- when the recorder saw it
  process_id, -- processes.process_id; NULL if it was not traced
  pid,        -- NULL if it was gone before it was ever seen
  name,       -- its title if it was traced, and otherwise what ps calls it
  bytes       -- its size when last seen: resident if it was traced, and otherwise anonymous
) AS
SELECT k.time_ns, p.process_id, k.pid, coalesce(p.title, p.command, k.name), k.bytes
FROM _oom_kills k LEFT JOIN _processes p USING (process_id);
