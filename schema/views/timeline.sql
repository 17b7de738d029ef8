-- Totals over time: one row per sample. A long run keeps at most 2,048 samples of a process, spread
-- evenly, and its resident peak is among them.
CREATE VIEW timeline (
  process_id,     -- processes.process_id
  time_ns,        -- since the recording began
  virtual_bytes,  -- everything mapped
  private_bytes,  -- private and writable, touched or not
  resident_bytes, -- in RAM
  live_bytes      -- requested by blocks not yet freed
) AS
SELECT process_id, time_ns, virtual_bytes, private_bytes, resident_bytes, live_bytes
FROM _timeline;
