#include "analyzer/store/process_rows.h"

struct tally {
    uint64_t stack; /* the key */
    uint64_t count, bytes;
};

static void write_outstanding(struct rows *rows, const struct pool *pool, GTree *ranges,
                              const char *kind)
{
    g_autoptr(GTree) tallies = g_tree_new_full(pool_compare_keys, NULL, g_free, NULL);
    TREE_FOREACH (node, ranges) {
        const struct pool_range *range = g_tree_node_value(node);
        if (range->inherited)
            continue;
        struct tally *tally = g_tree_lookup(tallies, &range->stack);
        if (tally == NULL) {
            tally = g_memdup2(&(struct tally){.stack = range->stack}, sizeof *tally);
            g_tree_insert(tallies, tally, tally);
        }
        tally->count++;
        tally->bytes += range->size_bytes;
    }
    TREE_FOREACH (node, tallies) {
        const struct tally *tally = g_tree_node_value(node);
        rows_add(rows, "_pool_leaks",
                 NUMBERS(pool->id, stack_key(tally->stack), tally->count, tally->bytes),
                 TEXTS(kind));
    }
}

void write_pool(struct rows *rows, uint32_t process, const struct pool *pool, bool destroyed)
{
    uint64_t stack = stack_key(pool->stack);
    rows_add(rows, "_pools", NUMBERS(pool->id, process, stack), TEXTS(pool->name));
    if (!destroyed && !pool->inherited)
        rows_add(rows, "_pool_leaks", NUMBERS(pool->id, stack, 1, pool->capacity_bytes),
                 TEXTS("pool"));
    write_outstanding(rows, pool, pool->segments, "segment");
    if (!destroyed)
        write_outstanding(rows, pool, pool->blocks, "block");
}

void write_pool_figures(struct rows *rows, const struct process *process, uint32_t snapshot)
{
    TREE_FOREACH (node, process->pools) {
        const struct pool *pool = g_tree_node_value(node);
        rows_add(rows, "_pool_figures",
                 NUMBERS(snapshot, pool->id, pool->capacity_bytes, pool_used_bytes(pool),
                         g_tree_nnodes(pool->segments), pool->fresh, pool->reused,
                         pool->segment_bytes, g_tree_nnodes(pool->blocks), pool->block_bytes),
                 NO_TEXTS);
    }
}

void write_pool_misuse(struct rows *rows, const struct process *process)
{
    static const char *const kinds[] = {
        [POOL_UNKNOWN] = "unknown_pool",         [POOL_CREATED_TWICE] = "double_create",
        [POOL_SEGMENT_OVERLAPS] = "double_take", [POOL_SEGMENT_NOT_OUT] = "double_return",
        [POOL_BLOCK_OVERLAPS] = "double_alloc",  [POOL_BLOCK_NOT_LIVE] = "double_free",
    };
    TREE_FOREACH (node, process->pool_misuse) {
        const struct misuse_total *misuse = g_tree_node_value(node);
        rows_add(rows, "_pool_misuse",
                 NUMBERS(process->id, unless_zero(misuse->pool_id), stack_key(misuse->stack),
                         misuse->count, misuse->first_ns),
                 TEXTS(kinds[misuse->kind]));
    }
}
