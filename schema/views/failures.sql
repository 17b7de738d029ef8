-- Allocations and mappings that failed: one row per process, stack and cause, describing the first
-- of them. The cause is `fragmentation` (enough address space is free, but not in one piece),
-- `address_space` (not enough is free), `rlimit`, `map_count`, `commit` (the kernel would not
-- promise the memory) or `invalid` (a bad argument).
CREATE VIEW failures (
  process_id,         -- processes.process_id
  snapshot_id,        -- taken at the first failure; NULL if none was
  stack_id,           -- stacks.stack_id
  function,           -- stacks.function
  size_bytes,         -- what the first one asked for
  count,              -- how many failed
  cause,              -- fragmentation, address_space, rlimit, map_count, commit or invalid
  time_ns,            -- since the recording began
  call,               -- malloc (or any of its family), mmap, mremap, mprotect, brk, mlock or pthread_create
  errno,              -- the error number
  largest_free_bytes, -- the largest free region at that moment
  free_bytes,         -- all unmapped address space at that moment
  limit_name,         -- RLIMIT_AS, RLIMIT_DATA, RLIMIT_MEMLOCK, threads, vm.max_map_count, CommitLimit or "RAM and swap"
  limit_bytes         -- that limit's value; for vm.max_map_count see snapshots.max_mappings
) AS
SELECT process_id, snapshot_id, stack_id, (SELECT function FROM stacks WHERE stacks.stack_id = f.stack_id),
       size_bytes, count, cause, time_ns, call, errno, largest_free_bytes, free_bytes, limit_name,
       limit_bytes
FROM _failures f;
