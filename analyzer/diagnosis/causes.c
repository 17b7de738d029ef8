#include "analyzer/diagnosis/causes.h"

#include "analyzer/diagnosis/ranking.h"

/* Running out */

static int64_t cgroup_charge(const struct evidence *e)
{
    return e->cgroup.limit_bytes > 0 ? e->cgroup.charged_bytes : e->limits.cgroup_bytes;
}

/* Free memory in heaps */

static int64_t lazily_freed(const struct evidence *e)
{
    return MIN(e->snapshot.lazy_free_bytes, e->ledger.releasable);
}

/* Only pages that no block ever covered, or that came back after a purge, are their doing. */
static int64_t huge_pages(const struct evidence *e)
{
    int64_t never_used = e->ledger.pinned - e->heaps.in_pymalloc + e->ledger.releasable +
                         e->ledger.cached - e->waste.freed_bytes;
    int64_t refilled = e->waste.purged_bytes - e->snapshot.lazy_free_bytes;

    if (!knows(e, KNOWN_HISTORY))
        never_used = 0;
    return MIN(MAX(never_used, 0) + MAX(refilled, 0),
               MIN(e->heaps.in_huge_pages, e->ledger.releasable - lazily_freed(e)));
}

int64_t part_bytes(enum heap_part part, const struct evidence *e)
{
    int64_t huge = cause_bytes(CAUSE_HUGE_PAGES, e);
    int64_t apart = lazily_freed(e) + (is_substantial(e, huge) ? huge : 0) +
                    (ranking_clears_floor(CAUSE_LOCKED, e) ? e->locked.free_bytes : 0);
    int64_t bytes[PART_COUNT] = {e->ledger.pinned - e->heaps.in_pymalloc,
                                 e->ledger.releasable - apart, e->ledger.cached,
                                 e->heaps.in_pymalloc};

    return knows(e, KNOWN_PAGES) ? MAX(bytes[part], 0) : 0;
}

int64_t malloc_free_bytes(const struct evidence *e)
{
    return part_bytes(PART_PINNED, e) + part_bytes(PART_RELEASABLE, e);
}

int64_t unneeded_bytes(const struct evidence *e)
{
    return knows(e, KNOWN_HISTORY) ? MAX(0, e->heaps.resident_bytes - e->snapshot.peak_heap_bytes)
                                   : 0;
}

/* Free bytes that no block ever covered lie among those that one did, and share their fate. */
static int64_t share_of_free_heap(const struct evidence *e, int64_t freed_bytes)
{
    int64_t heap = malloc_free_bytes(e), whole = MAX(e->waste.freed_bytes, heap / MOST);

    return whole > 0 ? (int64_t)((double)heap * (double)MIN(freed_bytes, whole) / (double)whole)
                     : 0;
}

/* To align a block glibc asks for a longer one, which does not fit where an equal one was freed. */
static int64_t alignment(const struct evidence *e)
{
    int64_t unfit = MAX(malloc_free_bytes(e) - e->holes.roomy_bytes, e->arenas.beyond_bytes);

    return uses(e, ALLOCATOR_GLIBC)
               ? MIN(share_of_free_heap(e, e->waste.aligned_bytes), MIN(unneeded_bytes(e), unfit))
               : 0;
}

static int64_t shrunk_tails(const struct evidence *e)
{
    return uses(e, ALLOCATOR_GLIBC) ? share_of_free_heap(e, e->waste.shrunk_bytes) : 0;
}

/* mimalloc has no caches of blocks: what its state counts as cached waits for the owning thread. */
static int64_t read_remote_frees(const struct evidence *e)
{
    return uses(e, ALLOCATOR_MIMALLOC) ? e->slabs.thread_cache_bytes : 0;
}

static int64_t remote_frees(const struct evidence *e)
{
    if (e->allocator == NULL || e->slabs.was_read)
        return read_remote_frees(e);
    return share_of_free_heap(e, e->release->owner_reclaims    ? e->waste.remote_bytes
                                 : e->release->freer_must_join ? e->waste.free_only_bytes
                                                               : 0);
}

/* Caches that were not read pass their budget only by each thread's minimum, which shows as memory
 * that was never reused. */
static int64_t thread_caches(const struct evidence *e)
{
    if (uses(e, ALLOCATOR_GLIBC))
        return e->glibc.thread_cache_bytes - e->ledger.cached;
    if (e->slabs.was_read)
        return e->slabs.thread_cache_bytes - read_remote_frees(e) - e->ledger.cached;
    if (e->allocator == NULL || (e->has_small_caches && e->allocator->caches.least_bytes == 0))
        return 0;
    int64_t budget = (int64_t)e->allocator->caches.budget_bytes;
    return share_of_free_heap(e, budget > 0
                                     ? MIN(e->waste.cached_bytes, MAX(budget, unneeded_bytes(e)))
                                     : e->waste.cached_bytes);
}

static int64_t arena_tops(const struct evidence *e)
{
    int64_t bytes = MAX(e->arenas.top_bytes, e->snapshot.arena_top_bytes);
    return uses(e, ALLOCATOR_GLIBC) ? MIN(bytes, part_bytes(PART_RELEASABLE, e)) : 0;
}

/* Together they hold more than was ever needed at once, because each holds its own part of that. */
static int64_t arenas(const struct evidence *e)
{
    int64_t bytes = MIN(unneeded_bytes(e), e->arenas.repeated_bytes) / 100 * ARENA_ROOM_PERCENT;
    return uses(e, ALLOCATOR_GLIBC) && e->arenas.wasteful > 1 ? MIN(bytes, malloc_free_bytes(e))
                                                              : 0;
}

/* Survivors are what is left of a heap that was full. Other causes leave free memory that was never
 * all in use, and a sample cannot tell which of them did. */
static int64_t once_in_use(const struct evidence *e, int64_t bytes)
{
    return knows(e, KNOWN_EVERY_BLOCK)
               ? bytes
               : MIN(bytes, e->process.peak_live_bytes - e->snapshot.live_bytes);
}

static int64_t pinning_survivors(const struct evidence *e)
{
    return once_in_use(e, part_bytes(PART_PINNED, e));
}

/* The releasable bytes that lie in no slab. Where the allocator was read, the ledger has no others,
 * unless it is from a sample. -1 if nothing tells. */
static int64_t outside_slabs(const struct evidence *e)
{
    if (e->slabs.was_read)
        return knows(e, KNOWN_EVERY_BLOCK) ? e->ledger.releasable : e->slabs.dirty_bytes;
    return knows(e, KNOWN_EVERY_BLOCK) ? e->holes.whole_slab_bytes : -1;
}

/* glibc shrinks a heap only from its end, and the others return only whole slabs. */
static int64_t scattered_survivors(const struct evidence *e)
{
    int64_t bytes = part_bytes(PART_RELEASABLE, e);

    if (uses(e, ALLOCATOR_GLIBC))
        return once_in_use(e, bytes - e->arenas.unpinned_bytes);
    return e->allocator != NULL && outside_slabs(e) >= 0 ? bytes - outside_slabs(e) : 0;
}

static int64_t decay(const struct evidence *e)
{
    bool delays = e->allocator != NULL && e->release->purge.value != NULL && !e->purges_at_once;
    return delays ? MIN(part_bytes(PART_RELEASABLE, e), outside_slabs(e)) : 0;
}

/* Memory that is not given up */

static int64_t uncollected(const struct evidence *e)
{
    return MIN(e->garbage_bytes, e->ledger.live);
}

/* A pool's buffers have headers in malloc's heap, which go when they do. */
static int64_t private_decay(const struct evidence *e)
{
    bool is_unused = is_negligible(e->pool.beside_bytes, e->pool.most_beside_bytes);
    return is_unused && !e->pool.purges_at_once ? e->pool.bytes : 0;
}

static int64_t private_pool(const struct evidence *e)
{
    return e->pool.bytes - private_decay(e);
}

static int64_t blank(const struct evidence *e)
{
    return e->blank.bytes - MIN(e->blank.bytes, e->locked.blank_bytes);
}

static int64_t shrunk_padding(const struct evidence *e)
{
    return is_most(e->waste.shrunk_padding_bytes, e->ledger.padding) ? e->ledger.padding : 0;
}

static int64_t padding(const struct evidence *e)
{
    return e->ledger.padding > e->ledger.live && shrunk_padding(e) == 0 ? e->ledger.padding : 0;
}

/* Memory in use */

static int64_t live_data(const struct evidence *e)
{
    return e->ledger.live + e->ledger.padding;
}

/* The process was far larger for a moment than at any snapshot. */
static int64_t missed_peak(const struct evidence *e)
{
    int64_t live = MIN(e->process.peak_live_bytes, e->process.peak_resident_bytes);
    bool is_missed = !is_most(e->process.seen_resident_bytes, e->process.peak_resident_bytes) ||
                     (is_most(live, e->process.peak_resident_bytes) &&
                      !is_most(e->process.seen_live_bytes, live));

    return e->is_peak && is_missed ? e->process.peak_resident_bytes : 0;
}

/* Where no block can be seen, a heap is one more mapping. */
static int64_t mapped(const struct evidence *e)
{
    return e->process.walk_failed ? 0
                                  : e->ledger.mapped - e->pool.bytes +
                                        (knows(e, KNOWN_BLOCKS) ? 0 : e->ledger.unknown);
}

/* What cannot be told */

static int64_t anonymous_unread(const struct evidence *e)
{
    return e->ledger.unknown + e->ledger.mapped;
}

static int64_t unseen(const struct evidence *e)
{
    return e->process.walk_failed ? 0 : e->ledger.unknown;
}

static int64_t sampling_doubt(const struct evidence *e)
{
    return MAX(MAX(e->errors.pinned, e->errors.releasable), e->errors.live);
}

const struct part parts[PART_COUNT] = {
    [PART_PINNED] = {"pinned", "Pinned fragmentation",
                     "free, but shares its pages with live blocks and cannot be returned"},
    [PART_RELEASABLE] = {"releasable", "Releasable memory",
                         "whole free pages that the allocator has not returned"},
    [PART_CACHED] = {"cached", "Thread caches", "free"},
    [PART_OBJECTS] = {"pinned", "Pinned arenas",
                      "free in Python's arenas, and one object is enough to keep an arena"},
};

#define MALLOC_PARTS (BIT(PART_PINNED) | BIT(PART_RELEASABLE))
#define HABITS (BIT(CAUSE_ALIGNMENT) | BIT(CAUSE_SHRUNK_TAILS) | BIT(CAUSE_REMOTE_FREES))
#define CACHES (HABITS | BIT(CAUSE_THREAD_CACHES))
#define MECHANISMS (CACHES | BIT(CAUSE_ARENA_TOPS) | BIT(CAUSE_ARENAS) | BIT(CAUSE_BACKLOG))
#define LEAKS (BIT(CAUSE_UNCOLLECTED) | BIT(CAUSE_GROWING_BLOCKS) | BIT(CAUSE_BACKLOG))
#define FIGURE(member) .figure_at = offsetof(struct evidence, member)
#define ADDRESSES(member) FIGURE(member), .is_of_addresses = true
#define CHARGE(part) .is_charge = true, .charge = (part)
#define SPACE "address_space_fragmentation", "Address-space fragmentation"

const struct cause causes[CAUSE_COUNT] = {
#define CAUSE(id, teller, ...) [id] = {__VA_ARGS__},
#include "analyzer/diagnosis/cause_table.h"
};

int64_t cause_bytes(enum cause_id cause, const struct evidence *evidence)
{
    const struct cause *row = &causes[cause];

    if (!knows(evidence, row->needs))
        return 0;
    if (row->is_charge)
        return cgroup_leading_part(&evidence->cgroup) == row->charge
                   ? MAX(cgroup_part_bytes(&evidence->cgroup, row->charge), 1)
                   : 0;
    if (row->figure_at != 0)
        return MAX(G_STRUCT_MEMBER(int64_t, evidence, row->figure_at), 0);
    return row->explains != NULL ? MAX(row->explains(evidence), 0) : 0;
}
