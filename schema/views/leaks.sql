-- Blocks not freed when their process image ended, reachable or not: one row per process and stack.
-- An inherited block counts in the parent only, and a resized one belongs to its last resizer.
-- Where processes.complete is 0, frees may be missing.
CREATE VIEW leaks (
  process_id, -- processes.process_id
  stack_id,   -- stacks.stack_id
  function,   -- stacks.function
  bytes,      -- as requested
  blocks      -- how many
) AS
SELECT process_id, stack_id, (SELECT function FROM stacks WHERE stacks.stack_id = s.stack_id),
       leaked_bytes, leaked_blocks
FROM _sites s
WHERE leaked_blocks > 0;
