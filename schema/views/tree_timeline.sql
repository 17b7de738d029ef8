-- Totals of all traced processes together: one row per sample.
CREATE VIEW tree_timeline (
  time_ns,         -- since the recording began
  processes,       -- how many were running
  pss_bytes,       -- in RAM, with shared pages counted once
  live_bytes,      -- the sum of their live bytes
  tracer_pss_bytes -- the tracer's estimated share of the kernel's sum
) AS
SELECT time_ns, processes, pss_bytes, live_bytes, tracer_pss_bytes
FROM _tree_timeline;
