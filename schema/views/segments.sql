-- One row per range obtained from the kernel. An anonymous MAP_FIXED wholly inside a segment
-- changes its state and creates none. The brk heap is one segment, and mremap keeps a segment's
-- identity. A forked child has rows of its own for those that it inherited.
CREATE VIEW segments (
  process_id,           -- processes.process_id
  segment_id,           -- unique
  address,              -- where it starts; after a move, where it went
  size_bytes,           -- its largest extent
  stack_id,             -- the call that mapped it; NULL if it was only seen in the map
  function,             -- stacks.function
  created_ns,           -- when it was mapped, inherited or first seen
  released_ns,          -- when its last byte was unmapped; NULL if never
  peak_committed_bytes, -- the most that was private and writable at once
  recommitted_bytes,    -- made writable again after a decommit
  reused_bytes,         -- of its range, what this image had unmapped before
  purged_bytes,         -- given to MADV_DONTNEED or MADV_FREE, in total
  refilled_bytes,       -- purged and later covered by a new block, in total
  mapped_bytes,         -- still mapped when the process ended
  type,                 -- heap, anonymous, stack, image, file, shared or kernel
  origin,               -- who mapped it: program, allocator, pymalloc, loader, kernel or unknown
  inherited,            -- 1 if it came from the parent by fork
  path                  -- its file, or the kernel's name for it, where a snapshot showed one
) AS
SELECT process_id, segment_id, address, size_bytes, stack_id,
       (SELECT function FROM stacks WHERE stacks.stack_id = s.stack_id),
       created_ns, released_ns, peak_committed_bytes, recommitted_bytes, reused_bytes, purged_bytes,
       refilled_bytes, mapped_bytes, type, origin, inherited, path
FROM _segments s;
