-- Follows a query's WITH clause, which defines `shares`: one row per stack, with `share` as its
-- importance. In `merged`, the ?2 most important stacks keep their id. The others of the ?2 most
-- important functions keep only `function`, so that totals by function stay exact; the rest keep
-- neither. Group by kept_stack_id and kept_function.
, placed AS (
  SELECT *, row_number() OVER (ORDER BY share DESC, stack_id) <= ?2 AS kept,
         sum(share) OVER (PARTITION BY function) AS function_share
  FROM shares
), merged AS (
  SELECT *, iif(kept, stack_id, NULL) AS kept_stack_id,
         iif(max(kept) OVER (PARTITION BY function)
             OR dense_rank() OVER (ORDER BY function_share DESC, function) <= ?2,
             coalesce(function, '(no call stack)'), NULL) AS kept_function
  FROM placed
)
