-- One row per process image: a process that calls exec has a row for each program that it runs.
CREATE VIEW processes (
  process_id,          -- unique, and in order of appearance
  pid,                 -- the kernel's; images that replace one another share it
  parent_id,           -- the image that forked or spawned it, or that it replaced; NULL for none
  command,             -- its arguments, joined by spaces
  arch,                -- x86_64, i386 or aarch64
  page_bytes,          -- the size of a page
  allocator,           -- glibc, jemalloc, tcmalloc, mimalloc or a library's name; NULL if unknown
  exit_status,         -- 128 + the signal where one ended it; NULL if unknown
  ended_by,            -- exit, signal, exec, limit or running; NULL if the trace is cut first
  complete,            -- 1 if every event from its start to its end is present
  unmatched_frees,     -- frees of an address that held no known block
  executable,          -- the path of its program
  allocator_path,      -- the library that holds its allocator
  allocator_settings,  -- the variables that tune the allocator, one NAME=VALUE a line
  blocks_visible,      -- 0 if its blocks cannot be seen; figures about them are then NULL
  forked,              -- 1 if it began as a copy of its parent
  started_ns,          -- when it was first seen
  ended_ns,            -- when it was last seen
  allocations,         -- blocks that it allocated; a resize counts as one
  allocated_bytes,     -- their total size
  peak_live_bytes,     -- the most live bytes at any moment
  peak_virtual_bytes,  -- the most virtual bytes seen
  peak_private_bytes,  -- the most private bytes seen
  peak_resident_bytes, -- the most resident bytes at any time, less the tracer's
  coverage,            -- which blocks are known: full, sampled, attached, heap or none
  sample_rate,         -- blocks are known on one page in this many; NULL if none is
  pointer_bytes,       -- the size of a pointer
  title,               -- as ps last showed it
  objects,             -- 1 if every one of pymalloc's objects is among its blocks
  object_rate,         -- one of those objects in this many was recorded; NULL if none was
  holders,             -- 1 if it was recorded with --holders, whether or not a scan succeeded
  masked_command,      -- command, with *** in place of credentials
  masked_title,        -- title, likewise
  teardown_ns,         -- when it began its final release of memory; NULL if it made none
  arguments,           -- command, with the character 0x1f between its arguments
  oom_killed           -- 1 if the kernel killed it for want of memory; NULL if that may be so, but no count was read
) AS
SELECT process_id, pid, parent_id, command, arch, page_bytes, allocator, exit_status, ended_by,
       complete, unmatched_frees, executable, allocator_path, allocator_settings, blocks_visible,
       forked, started_ns, ended_ns, allocations, allocated_bytes, peak_live_bytes,
       peak_virtual_bytes, peak_private_bytes, peak_resident_bytes,
       coalesce(coverage, iif(blocks_visible, 'full', 'none')),
       coalesce(sample_rate, iif(blocks_visible, 1, NULL)),
       coalesce(pointer_bytes, iif(arch = 'i386', 4, 8)), coalesce(title, command),
       coalesce(objects, 0), coalesce(object_rate, nullif(objects, 0)),
       coalesce(holders, 0), coalesce(masked_command, executable, ''),
       coalesce(masked_title, masked_command, executable, ''), teardown_ns, arguments,
       CASE WHEN process_id IN (SELECT process_id FROM _oom_kills) THEN 1
            WHEN ended_by <> 'signal' OR exit_status <> 137
              OR EXISTS (SELECT 1 FROM _cgroup_samples WHERE oom_kills IS NOT NULL) AND ended_by IS NOT NULL THEN 0 END
FROM _processes;
