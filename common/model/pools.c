#include "common/model/pools.h"

#include "common/model/range_map.h"

int pool_compare_keys(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void pool_free(void *data)
{
    struct pool *pool = data;
    g_tree_unref(pool->segments);
    g_tree_unref(pool->blocks);
    g_free(pool->name);
    g_free(pool);
}

uint64_t pool_used_bytes(const struct pool *pool)
{
    INVARIANT(pool->covered_bytes <= MIN(pool->block_bytes, pool->segment_bytes));
    return pool->segment_bytes + (pool->block_bytes - pool->covered_bytes);
}

/* Adds a pool with these figures and no ranges. */
static struct pool *add_pool(GTree *table, const struct pool *like, const char *name)
{
    struct pool *pool = g_memdup2(like, sizeof *like);
    pool->id = 0;
    pool->name = g_strdup(name != NULL ? name : "");
    pool->segments = g_tree_new_full(pool_compare_keys, NULL, NULL, g_free);
    pool->blocks = g_tree_new_full(pool_compare_keys, NULL, NULL, g_free);
    g_tree_insert(table, &pool->handle, pool);
    return pool;
}

static gboolean pool_inherit_range(void *key G_GNUC_UNUSED, void *value, void *set)
{
    struct pool_range *range = g_memdup2(value, sizeof *range);
    range->inherited = true;
    g_tree_insert(set, &range->address, range);
    return FALSE;
}

GTree *pool_table_new(GTree *parent)
{
    GTree *copy = g_tree_new_full(pool_compare_keys, NULL, NULL, pool_free);
    if (parent == NULL)
        return copy;
    TREE_FOREACH (node, parent) {
        const struct pool *original = g_tree_node_value(node);
        struct pool *pool = add_pool(copy, original, original->name);
        pool->inherited = true;
        g_tree_foreach(original->segments, pool_inherit_range, pool->segments);
        g_tree_foreach(original->blocks, pool_inherit_range, pool->blocks);
    }
    return copy;
}

/* The first range of a set that starts at `address`, covers it or lies after it. */
static GTreeNode *pool_ranges_from(GTree *set, uint64_t address)
{
    GTreeNode *after = g_tree_upper_bound(set, &address);
    GTreeNode *before = after != NULL ? g_tree_node_previous(after) : g_tree_node_last(set);
    const struct pool_range *range = before != NULL ? g_tree_node_value(before) : NULL;
    if (range != NULL && address - range->address < MAX(range->size_bytes, 1))
        return before;
    return after;
}

/* How many bytes of `range` the set covers. */
static uint64_t pool_shared_bytes(GTree *set, const struct pool_range *range)
{
    uint64_t bytes = 0, end = range->address + range->size_bytes;
    GTreeNode *node = pool_ranges_from(set, range->address);
    for (; node != NULL; node = g_tree_node_next(node)) {
        const struct pool_range *other = g_tree_node_value(node);
        if (other->address >= end)
            break;
        bytes +=
            range_overlap(range->address, end, other->address, other->address + other->size_bytes);
    }
    return bytes;
}

/* Adds the call's range to `set`, unless it overlaps one there. `other` is the other set. */
static bool pool_take(struct pool *pool, GTree *set, GTree *other, uint64_t *total_bytes,
                      const struct trace_pool *call)
{
    struct pool_range range = {call->address, MIN(call->size, UINT64_MAX - call->address),
                               call->stack, false};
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

static bool pool_give_back(struct pool *pool, GTree *set, GTree *other, uint64_t *total_bytes,
                           uint64_t address)
{
    const struct pool_range *range = g_tree_lookup(set, &address);
    if (range == NULL)
        return false;
    *total_bytes -= range->size_bytes;
    pool->covered_bytes -= pool_shared_bytes(other, range);
    return g_tree_remove(set, &address);
}

static bool pool_return_segment(struct pool *pool, uint64_t address)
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

enum pool_misuse pool_table_apply(GTree *table, const struct trace_pool *call)
{
    struct pool *pool = g_tree_lookup(table, &call->pool);
    if (call->action == TRACE_POOL_CREATE) {
        struct pool created = {
            .handle = call->pool, .stack = call->stack, .capacity_bytes = call->size};
        if (pool != NULL)
            return POOL_CREATED_TWICE;
        add_pool(table, &created, call->name);
        return POOL_USED_WELL;
    }
    if (pool == NULL)
        return call->action > TRACE_POOL_FREE ? POOL_USED_WELL : POOL_UNKNOWN;
    switch (call->action) {
    case TRACE_POOL_DESTROY:
        g_tree_remove(table, &call->pool);
        break;
    case TRACE_POOL_RESIZE:
        pool->capacity_bytes = call->size;
        break;
    case TRACE_POOL_SEGMENT_FRESH:
    case TRACE_POOL_SEGMENT_REUSED:
        if (!pool_take(pool, pool->segments, pool->blocks, &pool->segment_bytes, call))
            return POOL_SEGMENT_OVERLAPS;
        ++*(call->action == TRACE_POOL_SEGMENT_FRESH ? &pool->fresh : &pool->reused);
        break;
    case TRACE_POOL_SEGMENT_RETURN:
        if (!pool_return_segment(pool, call->address))
            return POOL_SEGMENT_NOT_OUT;
        break;
    case TRACE_POOL_ALLOC:
        if (!pool_take(pool, pool->blocks, pool->segments, &pool->block_bytes, call))
            return POOL_BLOCK_OVERLAPS;
        break;
    case TRACE_POOL_FREE:
        if (!pool_give_back(pool, pool->blocks, pool->segments, &pool->block_bytes, call->address))
            return POOL_BLOCK_NOT_LIVE;
        break;
    default:
        break;
    }
    return POOL_USED_WELL;
}
