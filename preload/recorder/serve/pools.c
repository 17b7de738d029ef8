#include "preload/recorder/serve/pools.h"

#include "common/model/pools.h"

GTree *pools_new(GTree *parent)
{
    return pool_table_new(parent);
}

void pools_apply(GTree *pools, const struct ring_pool *call)
{
    g_autofree char *name =
        call->action == TRACE_POOL_CREATE ? g_strndup(call->name, sizeof call->name) : NULL;
    pool_table_apply(
        pools, &(struct trace_pool){0, call->action, call->pool, call->address, call->size, name});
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
    TREE_FOREACH (node, pools)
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
