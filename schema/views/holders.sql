-- What keeps reachable blocks alive: one row per snapshot, holder and stack. A thread holds only
-- what no global or mapping reaches.
CREATE VIEW holders (
  snapshot_id, -- scans.snapshot_id
  holder,      -- the global, thread or mapping that alone keeps them; NULL where several do
  kind,        -- global, thread, mapping, kernel, several, garbage (only Python's uncollected cycles)
               -- or parent (inherited, and unreachable here)
  stack_id,    -- stacks.stack_id
  function,    -- stacks.function
  bytes,       -- as requested
  blocks,      -- how many
  path,        -- the functions that allocated the blocks on a shortest way to them, as "a -> b";
               -- for Python, its own names: "app.cache -> dict -> Session"
  via_stack_id -- the stack of the last other block on that way; NULL if the holder points at them
) AS
SELECT snapshot_id, holder, kind, stack_id,
       (SELECT function FROM stacks WHERE stacks.stack_id = g.stack_id), bytes, blocks,
       coalesce(named_path, (SELECT group_concat(iif(step.value IS NULL, '...', coalesce(
                 (SELECT function FROM stacks WHERE stacks.stack_id = step.value), '?')), ' -> ')
        FROM json_each(g.path) step)),
       via_stack_id
FROM _scan_groups g
WHERE kind NOT IN ('lost', 'indirect') AND snapshot_id IN (SELECT snapshot_id FROM _scans);
