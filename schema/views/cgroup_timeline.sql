-- The memory cgroup of the traced processes: one row per sample.
CREATE VIEW cgroup_timeline (
  time_ns,                -- since the recording began; unique
  charged_bytes,          -- all that the kernel charges to it: memory.current
  working_set_bytes,      -- as Kubernetes counts it: the charge less inactive page cache
  swap_bytes,             -- in swap, which is no part of the charge; NULL if not counted
  limit_bytes,            -- its own limit or an ancestor's, whichever leaves less room; NULL if none
  oom_kills,              -- the kernel's count of its processes killed for memory, since it was made
  path,                   -- as in /proc/PID/cgroup
  version,                -- 1 or 2
  is_own,                 -- 1 if it is the service's own; 0 if it was there long before, as a login session is
  limit_path,             -- the cgroup that has that limit; NULL if none, or if it is out of sight
  limit_charged_bytes,    -- the charge of that cgroup
  room_bytes,             -- the limit less that cgroup's working set
  traced_processes,       -- how many of its processes are traced
  untraced_processes,     -- and how many are not, fragtrace's own aside
  droppable_bytes,        -- page cache that is not locked, which the kernel drops when it needs room
  kernel_stack_bytes,     -- of the kernel's memory: threads' stacks; NULL under version 1, as are the next three
  page_table_bytes,       -- page tables
  socket_bytes,           -- the buffers of TCP and UDP sockets
  reclaimable_slab_bytes  -- caches of file names and inodes, which the kernel can mostly drop
) AS
SELECT time_ns, charged_bytes, working_set_bytes, swap_bytes, limit_bytes, oom_kills, path, version,
       is_own, limit_path, limit_charged_bytes, room_bytes, traced_processes, untraced_processes,
       droppable_bytes, kernel_stack_bytes, page_table_bytes, socket_bytes, reclaimable_slab_bytes
FROM _cgroup_samples;
