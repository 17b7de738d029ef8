-- Pool annotations that made no sense and were ignored: one row per process, pool, kind and stack.
CREATE VIEW pool_misuse (
  process_id, -- processes.process_id
  pool_id,    -- pools.pool_id; NULL for an unknown pool
  name,       -- the pool's
  kind,       -- unknown_pool, double_create, double_take, double_return, double_alloc or double_free
  stack_id,   -- the call
  function,   -- stacks.function
  count,      -- how many times
  first_ns    -- when it first happened
) AS
SELECT m.process_id, pool_id, p.name, m.kind, m.stack_id,
       (SELECT function FROM stacks WHERE stacks.stack_id = m.stack_id), m.count, m.first_ns
FROM _pool_misuse m LEFT JOIN _pools p USING (pool_id);
