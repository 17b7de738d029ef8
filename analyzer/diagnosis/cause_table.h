/* Every cause: its id, its teller in words/, and its struct cause, in the terms of causes.c. Its
 * floor is in ranking.c. Define CAUSE() to take what you need from a row, and include this. */

/* clang-format off */
/* Running out, the most telling first. A cgroup's parts are urgent only near its limit. */
CAUSE(CAUSE_SPLIT_SPACE, tell_split_space, NULL, SPACE, ADDRESSES(limits.free_bytes))
CAUSE(CAUSE_FAILED_FOR_ROOM, tell_failure, NULL, SPACE, ADDRESSES(failure.size_bytes))
CAUSE(CAUSE_FAILED_AT_LIMIT, tell_failure, NULL, "limit", "Limit reached",
      ADDRESSES(failure.size_bytes))
CAUSE(CAUSE_TMPFS, tell_tmpfs, "tmpfs", "cgroup", "Files in memory", CHARGE(CHARGE_OF_TMPFS),
      .follows = BIT(CAUSE_DESCRIPTORS) | BIT(CAUSE_GROWING_MAPPINGS))
CAUSE(CAUSE_UNTRACED, tell_untraced, "untraced", "cgroup", "Other processes",
      CHARGE(CHARGE_OF_UNTRACED))
CAUSE(CAUSE_KERNEL, tell_kernel, "kernel", "cgroup", "Kernel memory", CHARGE(CHARGE_OF_KERNEL))
CAUSE(CAUSE_WORKERS, tell_workers, "workers", "cgroup", "Many workers", CHARGE(CHARGE_OF_WORKERS))
CAUSE(CAUSE_KILLED, tell_killed, "killed", "killed", "Killed while growing",
      FIGURE(final_rise.bytes),
      .follows = BIT(CAUSE_TMPFS) | BIT(CAUSE_UNTRACED) | BIT(CAUSE_KERNEL) | BIT(CAUSE_WORKERS))
CAUSE(CAUSE_NEAR_LIMIT, tell_near_limit, NULL, "limit", "Limit nearly reached",
      ADDRESSES(snapshot.virtual_bytes))
CAUSE(CAUSE_CGROUP, tell_cgroup, NULL, "cgroup", "Cgroup limit", .explains = cgroup_charge)

/* Why free memory stays in heaps. */
CAUSE(CAUSE_ALIGNMENT, tell_alignment, "alignment", NULL, "Aligned requests", KNOWN_HISTORY,
      alignment, .parts = MALLOC_PARTS)
CAUSE(CAUSE_SHRUNK_TAILS, tell_shrunk_tails, "shrunk_blocks", NULL, "Shrunk blocks", KNOWN_STACKS,
      shrunk_tails, .parts = MALLOC_PARTS, .follows = BIT(CAUSE_ALIGNMENT))
CAUSE(CAUSE_REMOTE_FREES, tell_remote_frees, "remote_frees", NULL, "Remote frees",
      .explains = remote_frees, .parts = MALLOC_PARTS | BIT(PART_CACHED))
CAUSE(CAUSE_THREAD_CACHES, tell_thread_caches, "thread_caches", NULL, "Thread caches",
      .explains = thread_caches, .parts = MALLOC_PARTS, .follows = HABITS)
CAUSE(CAUSE_CACHED_PAGES, tell_thread_caches, "thread_caches", FIGURE(ledger.cached),
      .parts = BIT(PART_CACHED), .follows = BIT(CAUSE_REMOTE_FREES))
CAUSE(CAUSE_ARENA_TOPS, tell_arena_tops, "arena_tops", NULL, "Arena tops", .explains = arena_tops,
      .parts = BIT(PART_RELEASABLE), .follows = CACHES | BIT(CAUSE_BACKLOG))
CAUSE(CAUSE_ARENAS, tell_arenas, "arenas", NULL, "Thread arenas", KNOWN_HISTORY, arenas,
      .parts = MALLOC_PARTS, .follows = CACHES | BIT(CAUSE_ARENA_TOPS))
CAUSE(CAUSE_PINNING_SURVIVORS, tell_survivors, "survivors", .explains = pinning_survivors,
      .parts = BIT(PART_PINNED), .follows = MECHANISMS)
CAUSE(CAUSE_SCATTERED_SURVIVORS, tell_survivors, "survivors", .explains = scattered_survivors,
      .parts = BIT(PART_RELEASABLE), .follows = MECHANISMS)
CAUSE(CAUSE_SURVIVING_OBJECTS, tell_surviving_objects, "survivors", FIGURE(heaps.in_pymalloc),
      .parts = BIT(PART_OBJECTS), .follows = BIT(CAUSE_BACKLOG))
CAUSE(CAUSE_DECAY, tell_decay, "decay", .explains = decay,
      .parts = BIT(PART_RELEASABLE), .follows = MECHANISMS)
CAUSE(CAUSE_UNEXPLAINED, tell_unexplained, NULL, .follows = BIT(CAUSE_BACKLOG))
CAUSE(CAUSE_HUGE_PAGES, tell_huge_pages, "huge_pages", "huge_pages", "Huge pages",
      KNOWN_PAGES | KNOWN_STACKS | KNOWN_EVERY_BLOCK, .explains = huge_pages)
CAUSE(CAUSE_LAZY_FREE, tell_lazy_free, NULL, "lazy_free", "Lazily freed memory", KNOWN_PAGES,
      .explains = lazily_freed)

/* Memory that is not given up, or is larger than its use. */
CAUSE(CAUSE_LOST, tell_lost, "lost", "lost", "Lost blocks", KNOWN_SCAN, FIGURE(lost.bytes))
CAUSE(CAUSE_BACKLOG, tell_backlog, "backlog", "backlog", "Backlog", KNOWN_STACKS,
      FIGURE(backlog.bytes))
CAUSE(CAUSE_UNCOLLECTED, tell_uncollected, "uncollected", "garbage", "Uncollected garbage",
      KNOWN_PAGES, .explains = uncollected)
CAUSE(CAUSE_PRIVATE_DECAY, tell_private_pool, "decay", "mapped", "A library's own allocator",
      KNOWN_HISTORY, .explains = private_decay)
CAUSE(CAUSE_GROWING_BLOCKS, tell_growing_blocks, "leak", "growth", "Growth", KNOWN_STACKS,
      FIGURE(blocks.bytes), .follows = BIT(CAUSE_BACKLOG) | BIT(CAUSE_UNCOLLECTED))
CAUSE(CAUSE_GROWING_MAPPINGS, tell_growing_mappings, "leak", "mapped_growth", "Growing mappings",
      KNOWN_STACKS, FIGURE(mappings.bytes), .follows = BIT(CAUSE_UNJOINED_THREADS))
CAUSE(CAUSE_UNJOINED_THREADS, tell_unjoined_threads, "unjoined_threads", "stacks",
      "Unjoined threads", KNOWN_STACKS, FIGURE(unjoined.bytes))
CAUSE(CAUSE_DESCRIPTORS, tell_descriptors, "descriptors", "unmapped", "Unmapped memory",
      FIGURE(memory_files.bytes))
CAUSE(CAUSE_LOCKED, tell_locked, "locked", "locked", "Locked memory", FIGURE(locked.unused_bytes))
CAUSE(CAUSE_LOCKED_UNREAD, tell_locked_unread, "locked", "locked", "Locked memory",
      FIGURE(locked.unread_bytes), .follows = BIT(CAUSE_LOCKED))
CAUSE(CAUSE_BLANK, tell_blank, "blank", "blank", "Blank blocks", KNOWN_PAGES, blank,
      .follows = LEAKS)
CAUSE(CAUSE_SHRUNK_PADDING, tell_shrunk_padding, "shrunk_blocks", "padding", "Shrunk blocks",
      KNOWN_PAGES, .explains = shrunk_padding)
CAUSE(CAUSE_PADDING, tell_padding, NULL, "padding", "Padding", KNOWN_PAGES, padding,
      .follows = LEAKS)
CAUSE(CAUSE_COPIED, tell_copied, NULL, "copied", "Pages copied after fork", FIGURE(copied.bytes))
CAUSE(CAUSE_INVALID_REQUEST, tell_invalid_request, NULL, "invalid_request", "Invalid request",
      .is_of_addresses = true)
CAUSE(CAUSE_POOL_MISUSE, tell_pool_misuse, NULL, "pool_misuse", .title = "Pool misuse")

/* Memory in use. */
CAUSE(CAUSE_LIVE_DATA, tell_live_data, NULL, "live_data", "Live data", KNOWN_PAGES,
      .explains = live_data)
CAUSE(CAUSE_MISSED_PEAK, tell_missed_peak, NULL, "live_data", "A short peak", KNOWN_STACKS,
      .explains = missed_peak)
CAUSE(CAUSE_PRIVATE_POOL, tell_private_pool, NULL, "mapped", "A library's own allocator",
      .explains = private_pool)
CAUSE(CAUSE_MAPPED, tell_mapped, NULL, "mapped", "Mapped memory", .explains = mapped)
CAUSE(CAUSE_STACKS, tell_stacks, NULL, "stack", "Stacks", FIGURE(ledger.stack),
      .follows = BIT(CAUSE_UNJOINED_THREADS) | BIT(CAUSE_LOCKED) | BIT(CAUSE_GROWING_MAPPINGS))
CAUSE(CAUSE_SHARED, tell_shared, NULL, "shared", "Shared memory", FIGURE(ledger.shared))
CAUSE(CAUSE_STATIC, tell_static, NULL, "static", "Static data", FIGURE(ledger.statics))
CAUSE(CAUSE_FILES, tell_files, NULL, "file", "Mapped files", FIGURE(ledger.file))
CAUSE(CAUSE_PAGE_CACHE, tell_page_cache, "page_cache", "cgroup", "Page cache",
      CHARGE(CHARGE_OF_PAGE_CACHE))

/* What cannot be told. */
CAUSE(CAUSE_NO_PAGES, tell_no_pages, NULL, "unknown", .title = "Cannot tell")
CAUSE(CAUSE_FAILED_WALK, tell_failed_walk, NULL, "unknown", "Cannot tell",
      .explains = anonymous_unread)
CAUSE(CAUSE_UNSEEN, tell_unseen, NULL, "unknown", "Cannot tell", KNOWN_PAGES, unseen,
      .follows = BIT(CAUSE_KILLED))
CAUSE(CAUSE_THIN_SAMPLE, tell_thin_sample, NULL, "unknown", "Cannot tell",
      .explains = sampling_doubt)
CAUSE(CAUSE_HEALTHY, tell_healthy, NULL, "healthy", "Nothing wrong",
      FIGURE(snapshot.resident_bytes))
/* clang-format on */
#undef CAUSE
