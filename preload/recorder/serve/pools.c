#include "preload/recorder/serve/pools.h"

#include "schema/pool_book.h"

GTree *pools_new(GTree *parent)
{
    return parent != NULL ? pool_book_fork(parent) : pool_book_new();
}

void pools_apply(GTree *pools, const struct ring_pool *call)
{
    if (call->action > TRACE_POOL_FREE)
        return;
    g_autofree char *name =
        call->action == TRACE_POOL_CREATE ? g_strndup(call->name, sizeof call->name) : NULL;
    pool_book_apply(pools, &(struct pool_event){.action = call->action,
                                                .handle = call->pool,
                                                .address = call->address,
                                                .size_bytes = call->size,
                                                .name = name});
}

static int most_capacity_first(const void *left, const void *right)
{
    const struct pool *a = *(const struct pool *const *)left;
    const struct pool *b = *(const struct pool *const *)right;
    return pool_compare_keys(&b->capacity_bytes, &a->capacity_bytes, NULL);
}

void pools_read(GTree *pools, struct control_counters *counters)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(pools); node != NULL; node = g_tree_node_next(node))
        g_ptr_array_add(sorted, g_tree_node_value(node));
    g_ptr_array_sort(sorted, most_capacity_first);
    counters->pool_count = sorted->len;
    for (guint i = 0; i < MIN(sorted->len, CONTROL_MAX_POOLS); i++) {
        const struct pool *pool = sorted->pdata[i];
        counters->pools[i] = (struct control_pool){
            .capacity_bytes = pool->capacity_bytes,
            .used_bytes = pool_used_bytes(pool),
            .segments = (uint64_t)g_tree_nnodes(pool->segments),
            .fresh = pool->fresh,
            .reused = pool->reused,
        };
        g_strlcpy(counters->pools[i].name, pool->name, CONTROL_POOL_NAME_BYTES);
    }
}
