/* A trace's records, as the writer takes them and the reader gives them. schema/trace_format.h says
 * what each field means.
 *
 * The reader has checked them: ids name things already defined, ranges lie below
 * TRACE_ADDRESS_LIMIT and do not wrap, and a snapshot's regions and runs are in order.
 */
#ifndef COMMON_TRACE_RECORDS_H
#define COMMON_TRACE_RECORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "schema/cgroup.h"
#include "schema/checkpoint.h"
#include "schema/free_space.h"
#include "schema/sampling.h"
#include "schema/trace_format.h"

/* The value of a "+1" field that is unknown or unlimited. The database stores it as NULL. */
#define UNKNOWN UINT64_MAX

#define TRACE_ADDRESS_LIMIT ((uint64_t)1 << 57)

struct trace_heap_event {
    uint64_t address; /* 0 for TRACE_RESIZE_FAILED and TRACE_RESIZE_FREED */
    uint64_t size;    /* this and the rest are set only where the tag allocates */
    uint64_t time_ns; /* always set */
    uint64_t slack;
    uint32_t stack;
    uint8_t tag; /* TRACE_FREE to TRACE_RESIZE_FREED */
    uint8_t alignment_log2;
};

/* The most in a batch: few enough that it stays in the first-level cache. */
enum { HEAP_BATCH_EVENTS = 256 };

/* Consecutive heap records of one thread. */
struct trace_heap_batch {
    const struct trace_heap_event *events;
    size_t count;
};

#define ARGUMENT_SEPARATOR '\x1f'

struct trace_process {
    uint32_t pid, parent, fork, flags, pointer_bytes, page_bytes;
    const char *command;   /* arguments joined by spaces; for the writer, by NUL */
    size_t command_bytes;  /* for the writer only */
    const char *arguments; /* from the reader only: the same, joined by ARGUMENT_SEPARATOR */
    const char *executable, *allocator, *allocator_path;
    const char *allocator_settings; /* one NAME=VALUE a line */
    struct mmap_windows windows;
    uint32_t machine; /* as ELF's e_machine */
    enum trace_coverage coverage;
    uint32_t sample_rate; /* blocks are recorded on one page in so many; 1 unless sampled */
    uint64_t sample_salt;
};

static inline struct sampling trace_sampling(const struct trace_process *image)
{
    return sampling_make(image->sample_rate, image->sample_salt, image->page_bytes);
}

/* The coverage of a process that is traced without sampling, or inspected. */
static inline enum trace_coverage trace_coverage_from_flags(uint32_t process_flags)
{
    if (process_flags & (TRACE_PROCESS_INSPECTED | TRACE_PROCESS_BLOCKS_HIDDEN))
        return TRACE_COVERAGE_NONE;
    return process_flags & TRACE_PROCESS_ATTACHED ? TRACE_COVERAGE_ATTACHED : TRACE_COVERAGE_FULL;
}

struct trace_process_end {
    enum trace_ended_by ended_by;
    uint64_t exit_status; /* or UNKNOWN */
    bool complete;
};

/* TRACE_MMAP to TRACE_BRK. Fields that a call lacks are 0. */
struct trace_mapping {
    uint32_t stack;
    enum trace_origin origin;
    uint64_t address, size;
    uint64_t new_address, new_size;
    uint32_t prot, flags, advice;
};

struct trace_failure {
    uint32_t stack;
    enum trace_failed_call call;
    uint64_t size;
    uint32_t error, prot, flags;
    uint64_t address_limit, data_limit, lock_limit; /* or UNKNOWN */
};

struct trace_sample {
    uint64_t virtual_bytes, private_bytes, resident_bytes;
};

struct page_run {
    uint64_t start, end;
};

/* A region's bytes, from smaps. */
struct region_usage {
    uint64_t resident, pss, anonymous, private_dirty, lazy_free, huge, swap;
};

struct trace_region {
    uint64_t start, end, file_offset;
    uint32_t flags;
    const char *path; /* "" if none; lives as long as the reader, and equal paths are one pointer */
    struct region_usage usage;
};

/* Each may be UNKNOWN. */
struct trace_limits {
    uint64_t cgroup_bytes, cgroup_limit, address_limit, data_limit, max_map_count;
    uint64_t overcommit_mode, ram_and_swap, commit_limit, committed;
};

struct malloc_settings {
    uint64_t trim_threshold, mmap_threshold, top_pad, arena_max, cache_count;
};

struct trace_malloc_heap {
    uint64_t start, top, end; /* `top` is `end` unless the arena's top lies here */
    uint32_t arena, threads;
    bool lists_read;
    uint64_t free_bytes, trim_bytes;
};

/* TRACE_ALLOCATOR_STATE */
struct trace_malloc_state {
    struct malloc_settings settings;
    uint64_t cache_bytes, cache_chunks;
    uint64_t in_use_bytes; /* or UNKNOWN */
    size_t heap_count;
    struct trace_malloc_heap heaps[]; /* in order, and disjoint */
};

/* TRACE_SNAPSHOT with all that follows it, up to TRACE_SNAPSHOT_DONE. */
struct trace_snapshot {
    enum trace_snapshot_kind kind;
    uint32_t flags;
    const char *label;
    struct trace_sample kernel; /* the tracer's included; each may be UNKNOWN */
    struct trace_limits limits;
    uint64_t mappings;
    uint32_t skipped_marks;
    const struct trace_region *regions;
    size_t region_count;
    const struct page_run *runs; /* the resident pages of all regions; none spans two */
    size_t run_count;
    const struct trace_malloc_state *malloc_state; /* NULL if it was not read */
    const struct trace_slab_state *slab_state;     /* likewise; see slab_state.h */
};

struct trace_note {
    uint32_t process;
    uint32_t kind; /* a trace_note_kind, perhaps of a later release */
    const char *text;
};

struct trace_pool {
    uint32_t stack;
    uint32_t action; /* a trace_pool_action, perhaps of a later release */
    uint64_t pool, address, size;
    const char *name;
};

struct trace_scan_group {
    enum trace_holder_kind kind;
    uint32_t stack;
    uint64_t bytes, blocks;
    const char *holder;
    bool path_cut;
    uint32_t path_length, path[TRACE_MAX_PATH_STEPS];
    const char *named_path; /* in a runtime's own terms; may be NULL or "" */
};

struct trace_scan_cost {
    uint64_t stopped_ns, scan_ns;
};

/* `snapshot` is not checked. */
struct trace_scan {
    uint32_t snapshot;
    enum trace_scan_part part; /* says which of the rest are set */
    struct trace_scan_group group;
    const uint64_t *addresses;
    uint32_t address_count;
    struct trace_scan_cost cost;
};

struct trace_thread {
    uint32_t action; /* a trace_thread_action, perhaps of a later release */
    uint32_t stack;
    uint64_t handle, token;
    uint32_t flags;
    const char *name;
};

struct trace_draw {
    uint32_t stack;
    uint64_t size, weight;
};

struct trace_title {
    const char *title, *name;
};

struct trace_tree_sample {
    uint64_t processes, pss_bytes, tracer_pss_bytes; /* the last two may be UNKNOWN */
    bool is_folded;
    uint64_t live_bytes; /* only then; may be UNKNOWN */
};

struct trace_cgroup_sample {
    const uint64_t *figures; /* by enum cgroup_figure; the categories never exceed the charge */
    const char *path, *limit_path;
};

struct trace_cgroup_holder {
    enum cgroup_figure category;
    uint32_t count, pid;
    uint64_t bytes, largest_bytes;
    const char *name;
};

struct trace_oom_kill {
    uint32_t process, pid;
    uint64_t bytes; /* may be UNKNOWN */
    const char *name;
};

static inline bool trace_is_of_cgroup(enum trace_tag tag)
{
    return tag >= TRACE_CGROUP_SAMPLE && tag <= TRACE_OOM_KILL;
}

struct trace_locked {
    uint64_t address, size;
    enum trace_contents contents;
    uint32_t stack;
    bool by_mlockall;
};

struct trace_blank_page {
    uint64_t address, weight_bytes;
};

struct trace_memory_files {
    uint32_t stack;
    enum trace_memory_file_kind kind;
    uint64_t count, bytes, unused_bytes;
    const char *path;
};

/* `snapshot` is not checked. */
struct trace_block_class {
    uint32_t snapshot;
    uint64_t min_bytes, max_bytes, blocks, bytes, pinned_bytes;
    const char *type;
};

/* Only the range of each value is checked. */
struct trace_checkpoint {
    enum checkpoint_part part;
    const char *text;
    const uint64_t *values; /* row by row */
    size_t count, width;    /* rows, at least one, and the values in each */
};

struct trace_record {
    /* TRACE_MALLOC stands for a batch of any heap records. TRACE_FORK and TRACE_THREAD_END have
     * no body. */
    enum trace_tag tag;
    uint32_t id;      /* the number that a TRACE_PROCESS, TRACE_FORK or TRACE_SNAPSHOT defines */
    uint32_t process; /* defined and not yet ended; meaningless for a record of the whole trace */
    uint32_t thread;
    uint64_t time_ns;
    union {
        struct trace_heap_batch heap;
        struct trace_process image;
        struct trace_process_end process_end;
        struct trace_mapping mapping;
        struct trace_failure failure;
        struct {
            struct trace_sample sample;
            uint64_t missed_peak_bytes;
        };
        struct trace_snapshot snapshot;
        struct trace_note note;
        struct trace_pool pool;
        struct trace_scan scan;
        struct trace_block_class block_class;
        struct trace_thread life;
        struct trace_draw draw;
        struct trace_title title;
        struct trace_tree_sample tree;
        struct trace_cgroup_sample cgroup;
        struct trace_cgroup_holder cgroup_holder;
        struct trace_oom_kill oom_kill;
        struct trace_locked locked;
        struct trace_memory_files files;
        struct trace_blank_page blank;
        uint64_t busy_ns;
        struct trace_checkpoint checkpoint;
        const char *end_reason;
    };
};

#endif
