-- What each call stack allocated over the life of a process: one row per process and stack.
CREATE VIEW sites (
  process_id,      -- processes.process_id
  stack_id,        -- stacks.stack_id
  function,        -- stacks.function
  allocations,     -- blocks allocated; a resize counts as one
  allocated_bytes, -- their total size, as requested
  peak_bytes,      -- the most that this stack had live at once
  temporary,       -- blocks that their thread freed before it allocated another
  call             -- its last: malloc (also new, and realloc of NULL), calloc, realloc or aligned
) AS
SELECT process_id, stack_id, (SELECT function FROM stacks WHERE stacks.stack_id = s.stack_id),
       allocations, allocated_bytes, peak_bytes, temporary, call
FROM _sites s;
