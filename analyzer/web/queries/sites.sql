-- What each stack of process ?1 allocated and leaked over its whole life.
WITH weights AS (
  SELECT s.stack_id, s.function, allocations, allocated_bytes,
         coalesce(l.bytes, 0) AS leaked_bytes
  FROM sites s LEFT JOIN leaks l USING (process_id, stack_id)
  WHERE s.process_id = ?1
), shares AS (
  SELECT *, allocations / (total(allocations) OVER () + 1)
            + allocated_bytes / (total(allocated_bytes) OVER () + 1)
            + leaked_bytes / (total(leaked_bytes) OVER () + 1) AS share
  FROM weights
)
-- include merge_stacks
SELECT kept_stack_id AS stack_id, kept_function AS function, count(*) AS stacks,
       sum(allocations) AS allocations, total(allocated_bytes) AS allocated_bytes,
       total(leaked_bytes) AS leaked_bytes
FROM merged
GROUP BY 1, 2
ORDER BY sum(share) DESC;
