-- Private storage. Query the views in views/, which say what each value means. Text columns come
-- last, as analyzer/store/rows.h requires.
-- Tables and columns may be added freely: in an older database they read as empty and as NULL (see
-- analyzer/store/schema.h). Never rename one, or change what it means.

CREATE TABLE _recording (
  format_version INTEGER, intact INTEGER, detail INTEGER, root_pid INTEGER, duration_ns INTEGER,
  schema_checksum INTEGER, window_start_ns INTEGER, dropped_processes INTEGER, started_at TEXT,
  end_reason TEXT, damage TEXT, tool_version TEXT, trace_path TEXT, session TEXT,
  symbols_fingerprint TEXT
);

CREATE TABLE _notes (process_id INTEGER, kind TEXT, text TEXT);

CREATE TABLE _processes (
  process_id INTEGER PRIMARY KEY, pid INTEGER, parent_id INTEGER, page_bytes INTEGER,
  blocks_visible INTEGER, forked INTEGER, started_ns INTEGER, ended_ns INTEGER,
  exit_status INTEGER, complete INTEGER, unmatched_frees INTEGER, allocations INTEGER,
  allocated_bytes INTEGER, peak_live_bytes INTEGER, peak_virtual_bytes INTEGER,
  peak_private_bytes INTEGER, peak_resident_bytes INTEGER, sample_rate INTEGER,
  pointer_bytes INTEGER, objects INTEGER, object_rate INTEGER,
  holders INTEGER, teardown_ns INTEGER, command TEXT, executable TEXT, arch TEXT,
  allocator TEXT, allocator_path TEXT, allocator_settings TEXT, ended_by TEXT, coverage TEXT,
  title TEXT, masked_command TEXT, masked_title TEXT, arguments TEXT
);

CREATE TABLE _timeline (
  process_id INTEGER, ordinal INTEGER, time_ns INTEGER, virtual_bytes INTEGER,
  private_bytes INTEGER, resident_bytes INTEGER, live_bytes INTEGER,
  PRIMARY KEY (process_id, ordinal)
) WITHOUT ROWID;

CREATE TABLE _tree_timeline (
  time_ns INTEGER, processes INTEGER, pss_bytes INTEGER, live_bytes INTEGER,
  tracer_pss_bytes INTEGER
);

-- After the time come the figures of schema/cgroup.h, in their order.
CREATE TABLE _cgroup_samples (
  time_ns INTEGER, traced_bytes INTEGER, untraced_bytes INTEGER, tracer_bytes INTEGER,
  tmpfs_bytes INTEGER, page_cache_bytes INTEGER, kernel_bytes INTEGER, charged_bytes INTEGER,
  working_set_bytes INTEGER, swap_bytes INTEGER, limit_bytes INTEGER, limit_charged_bytes INTEGER,
  room_bytes INTEGER, oom_kills INTEGER, droppable_bytes INTEGER, kernel_stack_bytes INTEGER,
  page_table_bytes INTEGER, socket_bytes INTEGER, reclaimable_slab_bytes INTEGER,
  traced_processes INTEGER, untraced_processes INTEGER, version INTEGER, is_own INTEGER, path TEXT,
  limit_path TEXT
);
CREATE INDEX _cgroup_samples_by_time ON _cgroup_samples (time_ns);

CREATE TABLE _cgroup_holders (
  time_ns INTEGER, count INTEGER, bytes INTEGER, largest_bytes INTEGER, pid INTEGER, category TEXT,
  name TEXT
);
CREATE INDEX _cgroup_holders_by_time ON _cgroup_holders (time_ns);

CREATE TABLE _oom_kills (time_ns INTEGER, process_id INTEGER, pid INTEGER, bytes INTEGER, name TEXT);

CREATE TABLE _threads (
  process_id INTEGER, thread_id INTEGER, stack_id INTEGER, started_ns INTEGER, ended_ns INTEGER,
  joined INTEGER, detached INTEGER, released_ns INTEGER, segment_id INTEGER, name TEXT
);
CREATE INDEX _threads_by_segment ON _threads (segment_id);

-- Code -------------------------------------------------------------------------------------------

CREATE TABLE _modules (
  module_id INTEGER PRIMARY KEY,
  raw_path TEXT, -- escaped, so that a path that is not UTF-8 can be opened again
  path TEXT, name TEXT, build_id TEXT, symbols TEXT, symbol_file TEXT, rejected_file TEXT
);

-- Function names, symbols, source files and roles, each stored once.
CREATE TABLE _names (name_id INTEGER PRIMARY KEY, name TEXT);

CREATE TABLE _frames (
  frame_id INTEGER PRIMARY KEY, function_id INTEGER, file_id INTEGER, line INTEGER,
  inlined INTEGER, module_id INTEGER, module_offset INTEGER, role_id INTEGER, named INTEGER,
  symbol_id INTEGER
);

-- Stacks share their outer frames. A row holds only those that no earlier stack had, innermost
-- first, as ",7,3,9"; the list goes on in row next_id from character next_start. The stack itself
-- begins in row first_id at character first_start.
CREATE TABLE _stacks (
  stack_id INTEGER PRIMARY KEY, site_frame_id INTEGER, first_id INTEGER, first_start INTEGER,
  next_id INTEGER, next_start INTEGER, caller_frame_id INTEGER, script_frame_id INTEGER,
  script_site_id INTEGER, frame_ids TEXT,
  evaluator_depths TEXT -- as "[9,9,4]": by level, the depth of the native frame that runs it
);

-- A tree. A frame's level counts the calls of the evaluator from the outermost frame to it.
CREATE TABLE _script_frames (
  script_frame_id INTEGER PRIMARY KEY, parent_id INTEGER, language_id INTEGER, function_id INTEGER,
  file_id INTEGER, line INTEGER, level INTEGER, role_id INTEGER, label_id INTEGER
);

-- Totals by process ------------------------------------------------------------------------------

CREATE TABLE _sites (
  process_id INTEGER, stack_id INTEGER, allocations INTEGER, allocated_bytes INTEGER,
  peak_bytes INTEGER, temporary INTEGER, leaked_bytes INTEGER, leaked_blocks INTEGER,
  collected_bytes INTEGER, call TEXT,
  PRIMARY KEY (process_id, stack_id)
) WITHOUT ROWID;

CREATE TABLE _queues (
  process_id INTEGER, stack_id INTEGER, served_bytes INTEGER, handed_bytes INTEGER,
  first_wait_ns INTEGER, longest_wait_ns INTEGER,
  PRIMARY KEY (process_id, stack_id)
) WITHOUT ROWID;

CREATE TABLE _segments (
  segment_id INTEGER PRIMARY KEY, process_id INTEGER, address INTEGER, size_bytes INTEGER,
  stack_id INTEGER, created_ns INTEGER, released_ns INTEGER, peak_committed_bytes INTEGER,
  recommitted_bytes INTEGER, reused_bytes INTEGER, purged_bytes INTEGER, refilled_bytes INTEGER,
  mapped_bytes INTEGER, inherited INTEGER, type TEXT, origin TEXT, path TEXT
);

CREATE TABLE _mapping_calls (
  process_id INTEGER, stack_id INTEGER, calls INTEGER, mapped_bytes INTEGER, reserved_bytes INTEGER,
  committed_bytes INTEGER, decommitted_bytes INTEGER, unmapped_bytes INTEGER, purged_bytes INTEGER,
  type TEXT
);

CREATE TABLE _failures (
  process_id INTEGER, snapshot_id INTEGER, stack_id INTEGER, time_ns INTEGER, size_bytes INTEGER,
  count INTEGER, errno INTEGER, largest_free_bytes INTEGER, free_bytes INTEGER,
  limit_bytes INTEGER, cause TEXT, call TEXT, limit_name TEXT
);

-- Snapshots --------------------------------------------------------------------------------------

CREATE TABLE _snapshots (
  snapshot_id INTEGER PRIMARY KEY, process_id INTEGER, time_ns INTEGER, exact INTEGER,
  derived INTEGER, virtual_bytes INTEGER, reserved_bytes INTEGER, private_bytes INTEGER,
  resident_bytes INTEGER, live_bytes INTEGER, live_usable_bytes INTEGER, live_blocks INTEGER,
  largest_free_bytes INTEGER, free_bytes INTEGER, largest_heap_hole_bytes INTEGER,
  tracer_virtual_bytes INTEGER, tracer_private_bytes INTEGER, tracer_resident_bytes INTEGER,
  anonymous_bytes INTEGER, pss_bytes INTEGER, private_dirty_bytes INTEGER, copied_bytes INTEGER,
  huge_page_bytes INTEGER, lazy_free_bytes INTEGER, swap_bytes INTEGER, arena_top_bytes INTEGER,
  cgroup_bytes INTEGER, cgroup_limit_bytes INTEGER, address_limit_bytes INTEGER,
  data_limit_bytes INTEGER, mappings INTEGER, max_mappings INTEGER,
  skipped_marks INTEGER, peak_heap_bytes INTEGER, live_error_bytes INTEGER, blank_bytes INTEGER,
  busy_ns INTEGER, kind TEXT, label TEXT
);
CREATE INDEX _snapshots_by_process ON _snapshots (process_id);

CREATE TABLE _regions (
  snapshot_id INTEGER, address INTEGER, size_bytes INTEGER, segment_id INTEGER, stack_id INTEGER,
  resident_bytes INTEGER, anonymous_bytes INTEGER, huge_page_bytes INTEGER, swap_bytes INTEGER,
  permissions TEXT, state TEXT, type TEXT, path TEXT,
  PRIMARY KEY (snapshot_id, address)
) WITHOUT ROWID;

-- Holes of the address space and of reservations.
CREATE TABLE _gaps (
  snapshot_id INTEGER, address INTEGER, size_bytes INTEGER, segment_id INTEGER,
  resident_bytes INTEGER, usable_bytes INTEGER, scope TEXT,
  PRIMARY KEY (snapshot_id, address)
) WITHOUT ROWID;

CREATE TABLE _hole_sizes (
  snapshot_id INTEGER, min_bytes INTEGER, holes INTEGER, bytes INTEGER, largest_bytes INTEGER,
  resident_bytes INTEGER, scope TEXT,
  PRIMARY KEY (snapshot_id, scope, min_bytes)
) WITHOUT ROWID;

CREATE TABLE _heaps (
  snapshot_id INTEGER, segment_id INTEGER, address INTEGER, size_bytes INTEGER,
  resident_bytes INTEGER, live_bytes INTEGER, live_blocks INTEGER, pinned_bytes INTEGER,
  releasable_bytes INTEGER, arena_top_bytes INTEGER, huge_page_bytes INTEGER, holes INTEGER,
  hole_bytes INTEGER, largest_hole_bytes INTEGER, hole_resident_bytes INTEGER, arena_id INTEGER,
  threads INTEGER, top_bytes INTEGER, cached_bytes INTEGER, trim_bytes INTEGER,
  estimated_bytes INTEGER,
  PRIMARY KEY (snapshot_id, segment_id)
) WITHOUT ROWID;

CREATE TABLE _malloc_state (
  snapshot_id INTEGER PRIMARY KEY, thread_cache_bytes INTEGER, in_use_bytes INTEGER,
  trim_threshold_bytes INTEGER, mmap_threshold_bytes INTEGER, top_pad_bytes INTEGER,
  arena_max INTEGER, tcache_count INTEGER
);

CREATE TABLE _slab_state (
  snapshot_id INTEGER PRIMARY KEY, allocated_bytes INTEGER, active_bytes INTEGER,
  dirty_bytes INTEGER, purge_bytes INTEGER, thread_cache_bytes INTEGER, thread_caches INTEGER
);

CREATE TABLE _size_classes (
  snapshot_id INTEGER, size_bytes INTEGER, slabs INTEGER, slab_bytes INTEGER,
  resident_bytes INTEGER, slots INTEGER, blocks INTEGER, live_bytes INTEGER, cached_blocks INTEGER
);

CREATE TABLE _locked (
  snapshot_id INTEGER, address INTEGER, resident_bytes INTEGER, blank_bytes INTEGER,
  stack_id INTEGER, by_mlockall INTEGER,
  PRIMARY KEY (snapshot_id, address)
) WITHOUT ROWID;

CREATE TABLE _memory_files (
  snapshot_id INTEGER, stack_id INTEGER, files INTEGER, bytes INTEGER, unused_bytes INTEGER,
  kind TEXT, path TEXT
);

CREATE TABLE _block_classes (
  snapshot_id INTEGER, min_bytes INTEGER, max_bytes INTEGER, blocks INTEGER, bytes INTEGER,
  pinned_bytes INTEGER, process_id INTEGER, type TEXT
);

CREATE TABLE _ledger (
  snapshot_id INTEGER, bytes INTEGER, error_bytes INTEGER, category TEXT,
  PRIMARY KEY (snapshot_id, category)
) WITHOUT ROWID;

CREATE TABLE _usage (
  snapshot_id INTEGER, stack_id INTEGER, live_bytes INTEGER, live_blocks INTEGER,
  pinned_bytes INTEGER, sole_bytes INTEGER, resident_bytes INTEGER, pymalloc_bytes INTEGER,
  live_error_bytes INTEGER, pinned_error_bytes INTEGER, largest_bytes INTEGER, blank_bytes INTEGER,
  recent_bytes INTEGER, freed_bytes INTEGER,
  PRIMARY KEY (snapshot_id, stack_id)
) WITHOUT ROWID;

CREATE TABLE _waste (
  snapshot_id INTEGER, stack_id INTEGER, padding_bytes INTEGER, freed_bytes INTEGER,
  shrunk_bytes INTEGER, aligned_bytes INTEGER, remote_bytes INTEGER, purged_bytes INTEGER,
  cached_bytes INTEGER, caching_threads INTEGER, free_only_bytes INTEGER,
  PRIMARY KEY (snapshot_id, stack_id)
) WITHOUT ROWID;

-- Lifetimes --------------------------------------------------------------------------------------
-- A thing that lasts through many snapshots has one row, written when it ends. row_id is the
-- process id times 2^40 plus a count, so whatever existed at a snapshot lies in one range of rows:
-- those that its process wrote afterwards.

CREATE TABLE _blocks (
  row_id INTEGER PRIMARY KEY, block_id INTEGER, address INTEGER, size_bytes INTEGER,
  slack_bytes INTEGER, stack_id INTEGER, allocated_us INTEGER, thread_id INTEGER, weight INTEGER
);

-- Where a snapshot's blocks are: in its own process, and in each ancestor at the time of the fork.
CREATE TABLE _block_ranges (
  snapshot_id INTEGER, owner_id INTEGER, inherited INTEGER, first_row INTEGER, last_row INTEGER,
  last_block_id INTEGER, disowned INTEGER, -- how many inherited blocks the owner had freed by then
  PRIMARY KEY (snapshot_id, owner_id)
) WITHOUT ROWID;

-- Inherited blocks that a child freed, numbered from 1 in each child.
CREATE TABLE _disowned (
  process_id INTEGER, block_id INTEGER, ordinal INTEGER,
  PRIMARY KEY (process_id, block_id)
) WITHOUT ROWID;

CREATE TABLE _heap_holes (
  row_id INTEGER PRIMARY KEY, since_snapshot_id INTEGER, address INTEGER, size_bytes INTEGER,
  segment_id INTEGER, resident_bytes INTEGER
);

CREATE TABLE _pages (
  row_id INTEGER PRIMARY KEY, since_snapshot_id INTEGER, address INTEGER, size_bytes INTEGER,
  segment_id INTEGER, resident INTEGER, live_bytes INTEGER, pinned_bytes INTEGER
);

CREATE TABLE _page_pins (
  row_id INTEGER PRIMARY KEY, since_snapshot_id INTEGER, address INTEGER, stack_id INTEGER,
  size_bytes INTEGER, pinned_bytes INTEGER
);

-- Where a snapshot's rows are in the three tables above.
CREATE TABLE _row_ranges (
  snapshot_id INTEGER PRIMARY KEY, first_hole INTEGER, first_page INTEGER, first_pin INTEGER,
  last_row INTEGER
);

-- Pointer scans ----------------------------------------------------------------------------------
-- Rows count only once their snapshot is in _scans, as a trace may be cut in between.

CREATE TABLE _scans (snapshot_id INTEGER, stopped_ns INTEGER, scan_ns INTEGER);
CREATE INDEX _scans_by_snapshot ON _scans (snapshot_id);

-- path is a JSON array of stacks from the holder's end, with null for those left out.
CREATE TABLE _scan_groups (
  snapshot_id INTEGER, stack_id INTEGER, bytes INTEGER, blocks INTEGER, via_stack_id INTEGER,
  kind TEXT, holder TEXT, path TEXT, named_path TEXT
);
CREATE INDEX _scan_groups_by_stack ON _scan_groups (snapshot_id, stack_id);

CREATE TABLE _lost_blocks (snapshot_id INTEGER, address INTEGER, indirect INTEGER);
CREATE INDEX _lost_blocks_by_address ON _lost_blocks (snapshot_id, address, indirect);

-- Annotated pools --------------------------------------------------------------------------------

CREATE TABLE _pools (pool_id INTEGER PRIMARY KEY, process_id INTEGER, stack_id INTEGER, name TEXT);

CREATE TABLE _pool_figures (
  snapshot_id INTEGER, pool_id INTEGER, capacity_bytes INTEGER, used_bytes INTEGER,
  segments INTEGER, fresh INTEGER, reused INTEGER, segment_bytes INTEGER, blocks INTEGER,
  block_bytes INTEGER,
  PRIMARY KEY (snapshot_id, pool_id)
) WITHOUT ROWID;

CREATE TABLE _pool_leaks (
  pool_id INTEGER, stack_id INTEGER, count INTEGER, bytes INTEGER, kind TEXT
);

CREATE TABLE _pool_misuse (
  process_id INTEGER, pool_id INTEGER, stack_id INTEGER, count INTEGER, first_ns INTEGER, kind TEXT
);

-- Every allocation (--full) ----------------------------------------------------------------------

CREATE TABLE _allocations (
  block_id INTEGER PRIMARY KEY, process_id INTEGER, thread_id INTEGER, address INTEGER,
  size_bytes INTEGER, slack_bytes INTEGER, stack_id INTEGER, allocated_us INTEGER
);

CREATE TABLE _frees (block_id INTEGER PRIMARY KEY, freed_us INTEGER);

-- The trace itself, in pieces, for a replay.
CREATE TABLE _trace_chunks (ordinal INTEGER PRIMARY KEY, bytes BLOB);

-- The planner cannot see that unpacking a stack is costly. Told that there are very many, it
-- reaches `frames` through whatever is joined to it instead of unpacking them all.
ANALYZE sqlite_schema;
INSERT INTO sqlite_stat1 VALUES ('_stacks', NULL, '1000000000');
