-- Call stacks whose blocks waited their turn while more piled up behind them: one row per process
-- and stack. The figures are estimates, and leave out what --window has dropped.
CREATE VIEW queues (
  process_id,     -- processes.process_id
  stack_id,       -- stacks.stack_id
  function,       -- stacks.function
  served_bytes,   -- freed oldest first, while the stack's live bytes went on to new highs
  handed_bytes,   -- of those, freed by another thread than allocated them
  first_wait_ns,  -- the age of the first block that was freed after 10 ms or more
  longest_wait_ns -- and of the oldest
) AS
SELECT process_id, stack_id, (SELECT function FROM stacks WHERE stacks.stack_id = q.stack_id),
       served_bytes, handed_bytes, first_wait_ns, longest_wait_ns
FROM _queues q;
