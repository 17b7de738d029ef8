-- One row per snapshot: every mark, failure and end, the highest peak of each process, its last and
-- longest steady states, the moment before its last large release, and up to 8 periodic ones.
-- Figures describe the program alone; add the matching tracer_ column to get the
-- kernel's. Within a process, ids are in order of time.
CREATE VIEW snapshots (
  snapshot_id,             -- unique
  process_id,              -- processes.process_id
  time_ns,                 -- since the recording began
  kind,                    -- mark, failure, peak, periodic, steady, before_release or end
  label,                   -- a mark's label; NULL for other kinds
  exact,                   -- 1 if the process did nothing while it was taken
  virtual_bytes,           -- everything mapped (VmSize)
  reserved_bytes,          -- mapped without access
  private_bytes,           -- private and writable, touched or not (VmData + VmStk)
  resident_bytes,          -- in RAM (Rss)
  live_bytes,              -- requested by blocks not yet freed, inherited ones included
  live_blocks,             -- how many blocks those are
  largest_free_bytes,      -- the largest mmap without a hint that would find room, limits aside
  largest_heap_hole_bytes, -- the largest free range inside a heap
  tracer_virtual_bytes,    -- the tracer's share of VmSize
  tracer_private_bytes,    -- the tracer's share of VmData + VmStk
  tracer_resident_bytes,   -- the tracer's share of Rss
  derived,                 -- 1 if worked out from events and the last residency seen
  live_usable_bytes,       -- live_bytes with the allocator's rounding
  free_bytes,              -- all unmapped address space
  anonymous_bytes,         -- resident and backed by no file (RssAnon)
  pss_bytes,               -- resident, with each page divided among the processes that share it
  private_dirty_bytes,     -- resident, written and shared with no other process
  copied_bytes,            -- inherited pages copied since the fork; NULL with no living parent
  huge_page_bytes,         -- resident in transparent huge pages
  lazy_free_bytes,         -- resident but given to MADV_FREE: the kernel may take them back
  swap_bytes,              -- swapped out, and so not resident
  arena_top_bytes,         -- releasable, but atop a glibc thread arena, where malloc_trim leaves it
  cgroup_bytes,            -- charged to its cgroup, other processes and page cache included
  cgroup_limit_bytes,      -- that cgroup's limit; NULL if none
  address_limit_bytes,     -- RLIMIT_AS; NULL if none
  data_limit_bytes,        -- RLIMIT_DATA; NULL if none
  mappings,                -- how many the kernel counts, the tracer's included
  max_mappings,            -- vm.max_map_count
  pages_known,             -- 1 if pinned and releasable bytes are known
  peak_heap_bytes,         -- about the most that blocks in heaps had needed at once so far
  live_error_bytes,        -- of live_bytes, as in ledger
  skipped_marks,           -- marks of its label that --window has dropped since the one before
  blank_anonymous_bytes,   -- anonymous, resident and all zeros, from a sample of pages
  busy_ns,                 -- how long it had been running, or ready to, so far
  in_teardown              -- 1 if it came after processes.teardown_ns
) AS
SELECT snapshot_id, process_id, time_ns, kind, label, exact, virtual_bytes, reserved_bytes,
       private_bytes, resident_bytes, live_bytes, live_blocks, largest_free_bytes,
       largest_heap_hole_bytes, tracer_virtual_bytes, tracer_private_bytes, tracer_resident_bytes,
       derived, live_usable_bytes, free_bytes, anonymous_bytes, pss_bytes, private_dirty_bytes,
       copied_bytes, huge_page_bytes, lazy_free_bytes, swap_bytes, arena_top_bytes, cgroup_bytes,
       cgroup_limit_bytes, address_limit_bytes, data_limit_bytes, mappings, max_mappings,
       arena_top_bytes IS NOT NULL, peak_heap_bytes,
       iif(live_bytes IS NULL, NULL, coalesce(live_error_bytes, 0)), coalesce(skipped_marks, 0),
       blank_bytes, busy_ns,
       coalesce((SELECT s.time_ns > teardown_ns OR s.kind = 'end' FROM _processes p
                 WHERE p.process_id = s.process_id AND teardown_ns IS NOT NULL), 0)
FROM _snapshots s;
