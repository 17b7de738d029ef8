-- One row per allocation. Filled by `fragtrace load --full`, and by `fragtrace sql` on a trace. A
-- resize frees one block and allocates another.
CREATE VIEW allocations (
  process_id,   -- processes.process_id
  block_id,     -- unique, and in order of allocation
  thread_id,    -- the kernel's id of the thread that allocated it
  address,      -- as returned to the program
  size_bytes,   -- as requested
  usable_bytes, -- with the allocator's rounding
  stack_id,     -- stacks.stack_id
  allocated_ns, -- since the recording began
  freed_ns      -- NULL if this process never freed it
) AS
SELECT process_id, block_id, thread_id, address, size_bytes, size_bytes + slack_bytes, stack_id,
       allocated_us * 1000, (SELECT freed_us * 1000 FROM _frees f WHERE f.block_id = a.block_id)
FROM _allocations a;
