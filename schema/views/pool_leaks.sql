-- What was never given back to an annotated pool: one row per pool, kind and stack. The kinds
-- overlap, as a block lies in a segment and that in its pool, so add up rows of one kind only.
-- What a child inherited by fork counts in the parent only.
CREATE VIEW pool_leaks (
  process_id, -- processes.process_id
  pool_id,    -- pools.pool_id
  name,       -- the pool's
  kind,       -- pool (never destroyed), segment (never returned) or block (never freed)
  stack_id,   -- the call that created, took or allocated it
  function,   -- stacks.function
  count,      -- how many
  bytes       -- their size; for a pool, its capacity
) AS
SELECT p.process_id, pool_id, p.name, l.kind, l.stack_id,
       (SELECT function FROM stacks WHERE stacks.stack_id = l.stack_id), l.count, l.bytes
FROM _pool_leaks l JOIN _pools p USING (pool_id);
