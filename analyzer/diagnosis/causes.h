/* The third stage: what could explain a process's memory. Each cause is a row of a table, with a
 * pure function of the evidence. Every row is evaluated, and ranking.h weighs the results.
 *
 * To add one: a line here, a row in causes.c, its floor in ranking.c and its words in words/.
 */
#ifndef ANALYZER_DIAGNOSIS_CAUSES_H
#define ANALYZER_DIAGNOSIS_CAUSES_H

#include "analyzer/diagnosis/evidence.h"

/* Each with the function in words/ that tells of it. */
#define FOR_EACH_CAUSE(X) \
    /* Running out, the most telling first. */ \
    X(CAUSE_SPLIT_SPACE, tell_split_space) \
    X(CAUSE_FAILED_FOR_ROOM, tell_failure) \
    X(CAUSE_FAILED_AT_LIMIT, tell_failure) \
    X(CAUSE_TMPFS, tell_tmpfs) /* four parts of a cgroup's charge, urgent only near its limit */ \
    X(CAUSE_UNTRACED, tell_untraced) \
    X(CAUSE_KERNEL, tell_kernel) \
    X(CAUSE_WORKERS, tell_workers) \
    X(CAUSE_KILLED, tell_killed) \
    X(CAUSE_NEAR_LIMIT, tell_near_limit) \
    X(CAUSE_CGROUP, tell_cgroup) \
    /* Why free memory stays in heaps. */ \
    X(CAUSE_ALIGNMENT, tell_alignment) \
    X(CAUSE_SHRUNK_TAILS, tell_shrunk_tails) \
    X(CAUSE_REMOTE_FREES, tell_remote_frees) \
    X(CAUSE_THREAD_CACHES, tell_thread_caches) \
    X(CAUSE_CACHED_PAGES, tell_thread_caches) \
    X(CAUSE_ARENA_TOPS, tell_arena_tops) \
    X(CAUSE_ARENAS, tell_arenas) \
    X(CAUSE_PINNING_SURVIVORS, tell_survivors) \
    X(CAUSE_SCATTERED_SURVIVORS, tell_survivors) \
    X(CAUSE_SURVIVING_OBJECTS, tell_surviving_objects) \
    X(CAUSE_DECAY, tell_decay) \
    X(CAUSE_UNEXPLAINED, tell_unexplained) \
    X(CAUSE_HUGE_PAGES, tell_huge_pages) \
    X(CAUSE_LAZY_FREE, tell_lazy_free) \
    /* Memory that is not given up, or is larger than its use. */ \
    X(CAUSE_LOST, tell_lost) \
    X(CAUSE_BACKLOG, tell_backlog) \
    X(CAUSE_UNCOLLECTED, tell_uncollected) \
    X(CAUSE_PRIVATE_DECAY, tell_private_pool) \
    X(CAUSE_GROWING_BLOCKS, tell_growing_blocks) \
    X(CAUSE_GROWING_MAPPINGS, tell_growing_mappings) \
    X(CAUSE_UNJOINED_THREADS, tell_unjoined_threads) \
    X(CAUSE_DESCRIPTORS, tell_descriptors) \
    X(CAUSE_LOCKED, tell_locked) \
    X(CAUSE_LOCKED_UNREAD, tell_locked_unread) \
    X(CAUSE_BLANK, tell_blank) \
    X(CAUSE_SHRUNK_PADDING, tell_shrunk_padding) \
    X(CAUSE_PADDING, tell_padding) \
    X(CAUSE_COPIED, tell_copied) \
    X(CAUSE_INVALID_REQUEST, tell_invalid_request) \
    X(CAUSE_POOL_MISUSE, tell_pool_misuse) \
    /* Memory in use. */ \
    X(CAUSE_LIVE_DATA, tell_live_data) \
    X(CAUSE_MISSED_PEAK, tell_missed_peak) \
    X(CAUSE_PRIVATE_POOL, tell_private_pool) \
    X(CAUSE_MAPPED, tell_mapped) \
    X(CAUSE_STACKS, tell_stacks) \
    X(CAUSE_SHARED, tell_shared) \
    X(CAUSE_STATIC, tell_static) \
    X(CAUSE_FILES, tell_files) \
    X(CAUSE_PAGE_CACHE, tell_page_cache) \
    /* What cannot be told. */ \
    X(CAUSE_NO_PAGES, tell_no_pages) \
    X(CAUSE_FAILED_WALK, tell_failed_walk) \
    X(CAUSE_UNSEEN, tell_unseen) \
    X(CAUSE_THIN_SAMPLE, tell_thin_sample) \
    X(CAUSE_HEALTHY, tell_healthy)

#define AS_CAUSE_ID(id, teller) id,
enum cause_id { FOR_EACH_CAUSE(AS_CAUSE_ID) CAUSE_COUNT };

/* The free memory of heaps falls into parts. A part makes one finding, whichever causes compete to
 * explain it. */
enum heap_part { PART_PINNED, PART_RELEASABLE, PART_CACHED, PART_OBJECTS, PART_COUNT };

#define BIT(number) (UINT64_C(1) << (number))
_Static_assert(CAUSE_COUNT <= 64, "a set of causes fits in a word");

struct cause {
    const char *name;  /* as the report's `cause`; NULL for a row that names no mechanism */
    const char *kind;  /* as the report's `kind`; NULL where that is the part's */
    const char *title; /* likewise */
    unsigned needs;    /* enum known: without all of these it explains nothing */
    int64_t (*explains)(const struct evidence *evidence);
    bool (*occurs)(const struct evidence *evidence); /* for an event, whatever its size; or NULL */
    uint64_t parts;                                  /* that it may explain; 0 if it stands alone */
    uint64_t follows; /* the causes of which it is only a consequence, where they apply */
    /* In place of `explains`: one figure of the evidence, or the leading part of a cgroup. */
    size_t figure_at;
    bool is_charge;
    enum cgroup_part charge;
};

extern const struct cause causes[CAUSE_COUNT];

struct part {
    const char *kind, *title;
};

extern const struct part parts[PART_COUNT];

/* The bytes that a cause explains; 0 without the evidence that it needs. */
int64_t cause_bytes(enum cause_id cause, const struct evidence *evidence);

/* A part's bytes, less those that have a finding of their own. */
int64_t part_bytes(enum heap_part part, const struct evidence *evidence);

/* These serve the words too. The pinned and releasable parts together: */
int64_t malloc_free_bytes(const struct evidence *evidence);
/* Of those, the bytes beyond the most that blocks ever needed at once; 0 without the history. */
int64_t unneeded_bytes(const struct evidence *evidence);

#endif
