-- One row per thread. One that libc or a raw clone started is listed if it allocates or maps.
CREATE VIEW threads (
  process_id,  -- processes.process_id
  thread_id,   -- the kernel's, which may be reused
  name,        -- its last name
  stack_id,    -- the call that created it
  started_ns,  -- when it was first seen
  ended_ns,    -- NULL if it ran until the process ended
  joined,      -- 1 if it was joined; NULL if its creation was not seen
  detached,    -- 1 if it was detached; likewise
  released_ns, -- when it had both ended and been joined or detached
  segment_id   -- the stack that libc mapped for it
) AS
SELECT process_id, thread_id, name, stack_id, started_ns, ended_ns, joined, detached, released_ns,
       segment_id
FROM _threads;
