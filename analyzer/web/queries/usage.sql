-- What each stack holds at snapshot ?1. Stack 0 stands for mappings that no traced call made.
WITH weights AS (
  SELECT stack_id, max(function) AS function, total(live) AS live_bytes, sum(blocks) AS live_blocks,
         total(pinned) AS pinned_bytes, total(mapped) AS mapped_bytes
  FROM (
    SELECT u.stack_id, u.function, u.live_bytes AS live, u.live_blocks AS blocks,
           p.pinned_bytes AS pinned, 0 AS mapped
    FROM site_usage u LEFT JOIN pinned p USING (snapshot_id, stack_id)
    WHERE u.snapshot_id = ?1
    UNION ALL
    SELECT coalesce(stack_id, 0), function, 0, 0, 0, size_bytes
    FROM regions LEFT JOIN stacks USING (stack_id)
    WHERE snapshot_id = ?1 AND type <> 'tracer')
  GROUP BY stack_id
), shares AS (
  SELECT *, live_bytes / (total(live_bytes) OVER () + 1)
            + live_blocks / (total(live_blocks) OVER () + 1)
            + pinned_bytes / (total(pinned_bytes) OVER () + 1)
            + mapped_bytes / (total(mapped_bytes) OVER () + 1) AS share
  FROM weights
)
-- include merge_stacks
SELECT kept_stack_id AS stack_id, kept_function AS function, count(*) AS stacks,
       total(live_bytes) AS live_bytes, sum(live_blocks) AS live_blocks,
       total(pinned_bytes) AS pinned_bytes, total(mapped_bytes) AS mapped_bytes
FROM merged
GROUP BY 1, 2
ORDER BY sum(share) DESC;
