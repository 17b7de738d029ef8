-- What each call stack did to the address space: one row per process, stack and type of memory.
-- `segments` credits a range to whoever mapped it; this also names who committed and decommitted
-- it. Only changes count: a call that leaves a range as it was adds no bytes.
CREATE VIEW mapping_calls (
  process_id,        -- processes.process_id
  stack_id,          -- stacks.stack_id
  function,          -- stacks.function
  type,              -- segments.type, when the calls were made
  calls,             -- successful calls of mmap, munmap, mremap, mprotect, madvise and brk
  mapped_bytes,      -- added to virtual bytes
  reserved_bytes,    -- of those, mapped without access
  committed_bytes,   -- added to private bytes
  decommitted_bytes, -- taken from private bytes, by unmapping too
  unmapped_bytes,    -- taken from virtual bytes
  purged_bytes       -- given to MADV_DONTNEED or MADV_FREE
) AS
SELECT process_id, stack_id, (SELECT function FROM stacks WHERE stacks.stack_id = c.stack_id), type,
       calls, mapped_bytes, reserved_bytes, committed_bytes, decommitted_bytes, unmapped_bytes,
       purged_bytes
FROM _mapping_calls c;
