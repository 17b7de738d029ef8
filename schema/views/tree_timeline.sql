-- Totals of all traced processes together: one row per sample.
CREATE VIEW tree_timeline (
  time_ns,    -- since the recording began
  processes,  -- how many were running
  pss_bytes,  -- the kernel's sum, in which shared pages count once; the tracer's included
  live_bytes, -- the sum of their live bytes
  ring_bytes  -- the tracer's part of pss_bytes, estimated
) AS
SELECT time_ns, processes, pss_bytes + tracer_pss_bytes, live_bytes, tracer_pss_bytes
FROM _tree_timeline;
