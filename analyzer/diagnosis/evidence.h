/* The second stage: all that the later ones may know of one moment.
 *
 * Each group of figures is the row of the query of its name in query/sql/evidence.sql, column for
 * member. What is unknown is 0; `known` says what can be relied on. Sizes are resident bytes unless
 * their names say otherwise.
 */
#ifndef ANALYZER_DIAGNOSIS_EVIDENCE_H
#define ANALYZER_DIAGNOSIS_EVIDENCE_H

#include "analyzer/diagnosis/cgroup.h"
#include "analyzer/diagnosis/moment.h"
#include "analyzer/diagnosis/private_pool.h"
#include "common/base/allocators.h"

/* What kept growing: the blocks of some call sites, or their mappings. All zero if nothing did. */
struct growth {
    int64_t bytes, grown_bytes;         /* resident, and as asked for */
    int64_t net_late_bytes, late_bytes; /* in the later half: the change in all, and in these */
    int64_t span_ns, busy_ns;           /* of the series, and the part in which the process ran */
    int64_t idle_ns;                    /* for which it lived on afterwards */
    int64_t marks, late_marks, last_id, shown_from_ns;
    const char *type;   /* of the memory, as in `regions` */
    const char *stacks; /* JSON for growth/sites: [[stack_id, resident, grown, late bytes], ...] */
    bool is_marked;
    bool is_even;     /* it has not slowed down */
    bool is_programs; /* it comes from the program's own code, and not a runtime's */
    bool is_freed_at_end;
};

struct evidence {
    unsigned known;                               /* enum known */
    const struct allocator_descriptor *allocator; /* that holds the free heap; NULL if unknown */
    const struct allocator_release *release;      /* of that allocator */
    bool purges_at_once, has_small_caches;        /* by its settings */
    const struct runtime *runtime;                /* or NULL */
    bool is_peak;
    struct spell spell;
    struct growth blocks, mappings;
    int64_t garbage_bytes; /* as asked for; see garbage.h */
    struct private_pool pool;

    struct {
        int64_t live, padding, pinned, releasable, cached, mapped, statics, stack, file, shared,
            other, unknown;
    } ledger, errors;
    struct {
        int64_t resident_bytes, virtual_bytes, private_bytes, live_bytes, peak_heap_bytes,
            arena_top_bytes, huge_page_bytes, lazy_free_bytes, blank_bytes, exact, derived,
            in_teardown;
    } snapshot;
    struct {
        int64_t life_ns, finished, peak_live_bytes, peak_resident_bytes, seen_live_bytes,
            seen_resident_bytes, pointer_bytes, walk_failed;
        int64_t only_launches; /* it was forked, and went on to exec */
    } process;
    struct {
        int64_t free_bytes, largest_free_bytes, mappings, max_mappings, address_limit_bytes,
            data_limit_bytes, cgroup_bytes, cgroup_limit_bytes;
    } limits;
    /* The failed call that matters most, and the addresses that were free then. */
    struct {
        int64_t count, size_bytes, lacked_room, free_bytes;
    } failure;
    struct {
        int64_t invalid_requests, pool_calls;
    } misuse;
    /* In the last stretch of a process that was killed. */
    struct {
        int64_t bytes, span_ns, before_id;
    } final_rise;
    struct {
        int64_t anonymous_bytes;
    } tree;
    struct cgroup_evidence cgroup;

    /* What last used the free bytes of heaps. */
    struct {
        int64_t freed_bytes, shrunk_bytes, shrunk_padding_bytes, aligned_bytes, remote_bytes,
            free_only_bytes, purged_bytes, cached_bytes, caching_threads;
    } waste;
    /* Without blocks that are mapped on their own; and the free bytes that lie in huge pages, in
     * libc's heaps and in pymalloc's arenas. */
    struct {
        int64_t resident_bytes, in_huge_pages, in_libc, in_pymalloc;
    } heaps;
    /* Free bytes in holes that could take an aligned block, and in holes of a whole slab. */
    struct {
        int64_t aligned_block_bytes, freed_block_bytes, roomy_bytes, whole_slab_bytes;
    } holes;
    struct {
        int64_t arenas, trim_bytes, estimated_bytes, thread_cache_bytes, trim_threshold_bytes,
            mmap_threshold_bytes, top_pad_bytes, arena_max;
    } glibc;
    /* What another allocator said of itself, if it `was_read`. */
    struct {
        int64_t was_read, dirty_bytes, purge_bytes, thread_cache_bytes, thread_caches;
    } slabs;
    /* `beyond_bytes` is what single arenas hold beyond the most that all blocks ever needed at
     * once, which no sharing would cure; `repeated_bytes` is what they hold within that, the
     * largest aside. */
    struct {
        int64_t wasteful, top_bytes, unpinned_bytes, beyond_bytes, repeated_bytes;
    } arenas;

    struct {
        int64_t bytes, served_bytes, handed_bytes, longest_wait_ns;
    } backlog;
    /* Below, `used_later_bytes` is the part that a later snapshot shows in use, or gone. */
    struct {
        int64_t bytes, used_later_bytes;
    } blank;
    struct {
        int64_t bytes, requested_bytes, blocks, indirect_blocks;
    } lost;
    /* A thread is forgotten if it waits long to be joined; a successor starts after one has ended.
     */
    struct {
        int64_t bytes, virtual_bytes, threads, forgotten, successors;
    } unjoined;
    struct {
        int64_t bytes, unused_bytes, blank_bytes, free_bytes, stack_bytes, unread_bytes,
            used_later_bytes;
    } locked;
    struct {
        int64_t bytes, unused_bytes, files, used_later_bytes;
    } memory_files;
    /* By the processes that forks join to this one. */
    struct {
        int64_t bytes, processes, most_bytes, pss_bytes, at_once_bytes;
    } copied;
};

void evidence_load(struct evidence *evidence, const struct moment *moment);

static inline bool knows(const struct evidence *evidence, unsigned bits)
{
    return (evidence->known & bits) == bits;
}

static inline bool uses(const struct evidence *evidence, enum allocator_id allocator)
{
    return evidence->allocator != NULL && evidence->allocator->id == allocator;
}

/* All that is free in heaps, and resident. */
static inline int64_t free_heap_bytes(const struct evidence *evidence)
{
    return evidence->ledger.pinned + evidence->ledger.releasable + evidence->ledger.cached;
}

#endif
