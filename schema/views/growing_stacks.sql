-- The stacks that take part in growth: one row per process, stack and label. A leak whose path
-- changes, as under a JIT, has many stacks that are each a plateau, so the rule of `growth` is also
-- applied to the total of each function and of each caller. Sum the rows of a scope and name.
CREATE VIEW growing_stacks (
  process_id,     -- processes.process_id
  stack_id,       -- stacks.stack_id
  label,          -- as in growth
  function,       -- stacks.function
  scope,          -- the narrowest that grows: stack, script_site, script_function, function or caller
  name,           -- that column of stacks; for a stack, its function
  bytes_per_mark, -- as in growth; it can be 0 or less in a group
  marks,          -- as in growth
  first_bytes,    -- as in growth
  last_bytes      -- as in growth
) AS
WITH judged AS (
  -- A group is listed only for what its narrower parts leave unexplained.
  SELECT *, sum(last_bytes - middle_bytes) OVER whole AS whole_bytes,
         scope = min(scope) OVER (PARTITION BY series_id, stack_id) AS is_narrowest
  FROM _growing
  WINDOW whole AS (PARTITION BY series_id, scope, id)
), rests AS (
  SELECT *, sum(last_bytes - middle_bytes) OVER rest AS rest_bytes,
         sum(last_bytes > second_bytes) OVER rest AS risers
  FROM judged WHERE is_narrowest
  WINDOW rest AS (PARTITION BY series_id, scope, id)
)
SELECT process_id, stack_id, label, function,
       CASE scope WHEN 0 THEN 'stack' WHEN 1 THEN 'script_site' WHEN 2 THEN 'script_function'
                  WHEN 3 THEN 'function' ELSE 'caller' END,
       CASE scope WHEN 1 THEN script_file || coalesce(':' || script_line, '') WHEN 2 THEN script_function
                  WHEN 4 THEN caller ELSE function END,
       (last_bytes - middle_bytes) / late_marks, marks, first_bytes, last_bytes
FROM rests CROSS JOIN stacks USING (stack_id)
WHERE scope = 0 OR (rest_bytes * 4 >= whole_bytes AND (risers > 1 OR rest_bytes = whole_bytes));
