-- What the cgroup's charge consists of: one row per sample and category. A sample's rows add up to its charged_bytes.
CREATE VIEW cgroup_ledger (
  time_ns,  -- cgroup_timeline.time_ns
  category, -- traced, untraced, tracer, tmpfs, page_cache, kernel or other
  bytes     -- charged for it
) AS
SELECT time_ns, column1,
       CASE column1
         WHEN 'traced' THEN traced_bytes
         WHEN 'untraced' THEN untraced_bytes
         WHEN 'tracer' THEN tracer_bytes
         WHEN 'tmpfs' THEN tmpfs_bytes
         WHEN 'page_cache' THEN page_cache_bytes
         WHEN 'kernel' THEN kernel_bytes
         ELSE charged_bytes - traced_bytes - untraced_bytes - tracer_bytes - tmpfs_bytes - page_cache_bytes - kernel_bytes
       END
FROM _cgroup_samples
CROSS JOIN (VALUES ('traced'), ('untraced'), ('tracer'), ('tmpfs'), ('page_cache'), ('kernel'), ('other'));
