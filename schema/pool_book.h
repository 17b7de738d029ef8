/* What TRACE_POOL records mean: the state of one process's annotated pools.
 *
 * The recorder keeps a book for live counters and the analyzer keeps one for the views, so both
 * include this and cannot disagree. Any sequence of events is safe: one that makes no sense is
 * named as misuse and changes nothing. Not thread-safe. */
#ifndef SCHEMA_POOL_BOOK_H
#define SCHEMA_POOL_BOOK_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "schema/trace_format.h"

struct pool_event {
    enum trace_pool_action action;
    uint64_t stack, handle, address, size_bytes;
    const char *name; /* NUL-terminated; for TRACE_POOL_CREATE */
};

enum pool_misuse {
    POOL_USED_WELL,
    POOL_UNKNOWN,          /* never created, or already destroyed */
    POOL_CREATED_TWICE,    /* its handle belongs to a pool that still exists */
    POOL_SEGMENT_OVERLAPS, /* taken while all or part of it is still out */
    POOL_SEGMENT_NOT_OUT,  /* returned twice, or never taken */
    POOL_BLOCK_OVERLAPS,
    POOL_BLOCK_NOT_LIVE,
};

/* A segment that is out, or a live block. */
struct pool_range {
    uint64_t address, size_bytes, stack;
    bool inherited; /* across fork */
};

struct pool {
    uint64_t handle, stack;
    uint64_t id; /* for the book's owner; 0 at first */
    char *name;
    bool inherited;
    uint64_t capacity_bytes, fresh, reused;
    uint64_t segment_bytes, block_bytes;
    uint64_t covered_bytes;   /* of blocks, inside segments */
    GTree *segments, *blocks; /* sets of pool_range, by address; no two in a set overlap */
};

/* A book is a GTree of struct pool, by handle. Release it with g_tree_unref. */

static inline int pool_compare_keys(const void *left, const void *right, void *unused)
{
    (void)unused;
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static inline void pool_free(void *data)
{
    struct pool *pool = data;
    g_tree_unref(pool->segments);
    g_tree_unref(pool->blocks);
    g_free(pool->name);
    g_free(pool);
}

static inline GTree *pool_book_new(void)
{
    return g_tree_new_full(pool_compare_keys, NULL, NULL, pool_free);
}

/* Bytes that are handed out, each counted once. */
static inline uint64_t pool_used_bytes(const struct pool *pool)
{
    return pool->segment_bytes + (pool->block_bytes - pool->covered_bytes);
}

/* Adds a pool with these figures and no ranges. */
static inline struct pool *pool_book_add(GTree *book, const struct pool *like, const char *name)
{
    struct pool *pool = g_memdup2(like, sizeof *like);
    pool->id = 0;
    pool->name = g_strdup(name);
    pool->segments = g_tree_new_full(pool_compare_keys, NULL, NULL, g_free);
    pool->blocks = g_tree_new_full(pool_compare_keys, NULL, NULL, g_free);
    g_tree_insert(book, &pool->handle, pool);
    return pool;
}

static inline gboolean pool_inherit_range(void *key, void *value, void *set)
{
    (void)key;
    struct pool_range *range = g_memdup2(value, sizeof *range);
    range->inherited = true;
    g_tree_insert(set, &range->address, range);
    return FALSE;
}

/* The book that a forked child starts with. */
static inline GTree *pool_book_fork(GTree *book)
{
    GTree *copy = pool_book_new();
    for (GTreeNode *node = g_tree_node_first(book); node != NULL; node = g_tree_node_next(node)) {
        const struct pool *original = g_tree_node_value(node);
        struct pool *pool = pool_book_add(copy, original, original->name);
        pool->inherited = true;
        g_tree_foreach(original->segments, pool_inherit_range, pool->segments);
        g_tree_foreach(original->blocks, pool_inherit_range, pool->blocks);
    }
    return copy;
}

/* The first range of a set that starts at `address`, covers it or lies after it. */
static inline GTreeNode *pool_ranges_from(GTree *set, uint64_t address)
{
    GTreeNode *after = g_tree_upper_bound(set, &address);
    GTreeNode *before = after != NULL ? g_tree_node_previous(after) : g_tree_node_last(set);
    const struct pool_range *range = before != NULL ? g_tree_node_value(before) : NULL;
    if (range != NULL && address - range->address < MAX(range->size_bytes, 1))
        return before;
    return after;
}

/* How many bytes of `range` the set covers. */
static inline uint64_t pool_shared_bytes(GTree *set, const struct pool_range *range)
{
    uint64_t bytes = 0, end = range->address + range->size_bytes;
    GTreeNode *node = pool_ranges_from(set, range->address);
    for (; node != NULL; node = g_tree_node_next(node)) {
        const struct pool_range *other = g_tree_node_value(node);
        if (other->address >= end)
            break;
        bytes += MIN(end, other->address + other->size_bytes) - MAX(range->address, other->address);
    }
    return bytes;
}

/* Adds the event's range to `set`, unless it overlaps one there. `other` is the pool's other set.
 */
static inline bool pool_take(struct pool *pool, GTree *set, GTree *other, uint64_t *total_bytes,
                             const struct pool_event *event)
{
    struct pool_range range = {event->address, MIN(event->size_bytes, UINT64_MAX - event->address),
                               event->stack, false};
    GTreeNode *node = pool_ranges_from(set, range.address);
    if (node != NULL) {
        const struct pool_range *next = g_tree_node_value(node);
        if (next->address <= range.address || next->address - range.address < range.size_bytes)
            return false;
    }
    struct pool_range *kept = g_memdup2(&range, sizeof range);
    g_tree_insert(set, &kept->address, kept);
    *total_bytes += range.size_bytes;
    pool->covered_bytes += pool_shared_bytes(other, &range);
    return true;
}

static inline bool pool_give_back(struct pool *pool, GTree *set, GTree *other,
                                  uint64_t *total_bytes, uint64_t address)
{
    const struct pool_range *range = g_tree_lookup(set, &address);
    if (range == NULL)
        return false;
    *total_bytes -= range->size_bytes;
    pool->covered_bytes -= pool_shared_bytes(other, range);
    return g_tree_remove(set, &address);
}

static inline bool pool_return_segment(struct pool *pool, uint64_t address)
{
    const struct pool_range *segment = g_tree_lookup(pool->segments, &address);
    for (GTreeNode *node; segment != NULL && (node = g_tree_lower_bound(pool->blocks, &address));) {
        const struct pool_range *block = g_tree_node_value(node);
        if (block->address - address >= segment->size_bytes)
            break;
        pool_give_back(pool, pool->blocks, pool->segments, &pool->block_bytes, block->address);
    }
    return pool_give_back(pool, pool->segments, pool->blocks, &pool->segment_bytes, address);
}

/* Applies an event. An action from a later version does nothing. */
static inline enum pool_misuse pool_book_apply(GTree *book, const struct pool_event *event)
{
    struct pool *pool = g_tree_lookup(book, &event->handle);
    if (event->action == TRACE_POOL_CREATE) {
        struct pool created = {
            .handle = event->handle, .stack = event->stack, .capacity_bytes = event->size_bytes};
        if (pool != NULL)
            return POOL_CREATED_TWICE;
        pool_book_add(book, &created, event->name);
        return POOL_USED_WELL;
    }
    if (pool == NULL)
        return POOL_UNKNOWN;
    switch (event->action) {
    case TRACE_POOL_DESTROY:
        g_tree_remove(book, &event->handle);
        break;
    case TRACE_POOL_RESIZE:
        pool->capacity_bytes = event->size_bytes;
        break;
    case TRACE_POOL_SEGMENT_FRESH:
    case TRACE_POOL_SEGMENT_REUSED:
        if (!pool_take(pool, pool->segments, pool->blocks, &pool->segment_bytes, event))
            return POOL_SEGMENT_OVERLAPS;
        ++*(event->action == TRACE_POOL_SEGMENT_FRESH ? &pool->fresh : &pool->reused);
        break;
    case TRACE_POOL_SEGMENT_RETURN:
        if (!pool_return_segment(pool, event->address))
            return POOL_SEGMENT_NOT_OUT;
        break;
    case TRACE_POOL_ALLOC:
        if (!pool_take(pool, pool->blocks, pool->segments, &pool->block_bytes, event))
            return POOL_BLOCK_OVERLAPS;
        break;
    case TRACE_POOL_FREE:
        if (!pool_give_back(pool, pool->blocks, pool->segments, &pool->block_bytes, event->address))
            return POOL_BLOCK_NOT_LIVE;
        break;
    default:
        break;
    }
    return POOL_USED_WELL;
}

#endif
