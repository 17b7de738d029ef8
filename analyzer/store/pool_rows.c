#include "analyzer/store/pool_rows.h"

#include <string.h>

#include "schema/pool_book.h"

struct misuse {
    uint64_t pool_id, stack, kind; /* the key */
    uint64_t count, first_ns;
};

struct tally {
    uint64_t stack; /* the key */
    uint64_t count, bytes;
};

static int compare_misuse(const void *left, const void *right, void *unused)
{
    (void)unused;
    return memcmp(left, right, offsetof(struct misuse, count));
}

void pool_rows_init(struct pool_rows *pools, struct rows *rows, uint64_t *last_pool_id,
                    const struct pool_rows *parent)
{
    *pools = (struct pool_rows){
        .rows = rows,
        .last_pool_id = last_pool_id,
        .book = parent != NULL ? pool_book_fork(parent->book) : pool_book_new(),
        .misuse = g_tree_new_full(compare_misuse, NULL, g_free, NULL),
    };
}

void pool_rows_close(struct pool_rows *pools)
{
    g_tree_unref(pools->book);
    g_tree_unref(pools->misuse);
}

static void enrol(struct pool_rows *pools, struct pool *pool)
{
    pool->id = ++*pools->last_pool_id;
    rows_add(pools->rows, "_pools", NUMBERS(pool->id, pools->process, stack_key(pool->stack)),
             TEXTS(pool->name));
}

void pool_rows_start(struct pool_rows *pools, uint32_t process)
{
    pools->process = process;
    for (GTreeNode *node = g_tree_node_first(pools->book); node; node = g_tree_node_next(node))
        enrol(pools, g_tree_node_value(node));
}

static void write_outstanding(struct pool_rows *pools, const struct pool *pool, GTree *ranges,
                              const char *kind)
{
    g_autoptr(GTree) tallies = g_tree_new_full(pool_compare_keys, NULL, g_free, NULL);
    for (GTreeNode *node = g_tree_node_first(ranges); node; node = g_tree_node_next(node)) {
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
    for (GTreeNode *node = g_tree_node_first(tallies); node; node = g_tree_node_next(node)) {
        const struct tally *tally = g_tree_node_value(node);
        rows_add(pools->rows, "_pool_leaks",
                 NUMBERS(pool->id, stack_key(tally->stack), tally->count, tally->bytes),
                 TEXTS(kind));
    }
}

static void count_misuse(struct pool_rows *pools, const struct misuse *one)
{
    struct misuse *misuse = g_tree_lookup(pools->misuse, one);
    if (misuse == NULL) {
        misuse = g_memdup2(one, sizeof *one);
        g_tree_insert(pools->misuse, misuse, misuse);
    }
    misuse->count++;
}

void pool_rows_apply(struct pool_rows *pools, const struct trace_record *record)
{
    const struct trace_pool *call = &record->pool;
    if (call->action > TRACE_POOL_FREE)
        return;
    struct pool_event event = {call->action,  call->stack, call->pool,
                               call->address, call->size,  call->name};
    const struct pool *pool = g_tree_lookup(pools->book, &event.handle);
    uint64_t pool_id = pool != NULL ? pool->id : 0;
    if (pool != NULL && event.action == TRACE_POOL_DESTROY)
        write_outstanding(pools, pool, pool->segments, "segment");

    enum pool_misuse kind = pool_book_apply(pools->book, &event);
    if (kind != POOL_USED_WELL)
        count_misuse(pools, &(struct misuse){pool_id, call->stack, kind, 0, record->time_ns});
    else if (event.action == TRACE_POOL_CREATE)
        enrol(pools, g_tree_lookup(pools->book, &event.handle));
}

void pool_rows_snapshot(struct pool_rows *pools, uint32_t snapshot)
{
    for (GTreeNode *node = g_tree_node_first(pools->book); node; node = g_tree_node_next(node)) {
        const struct pool *pool = g_tree_node_value(node);
        rows_add(pools->rows, "_pool_figures",
                 NUMBERS(snapshot, pool->id, pool->capacity_bytes, pool_used_bytes(pool),
                         g_tree_nnodes(pool->segments), pool->fresh, pool->reused,
                         pool->segment_bytes, g_tree_nnodes(pool->blocks), pool->block_bytes),
                 NO_TEXTS);
    }
}

void pool_rows_end(struct pool_rows *pools)
{
    static const char *const kinds[] = {
        [POOL_UNKNOWN] = "unknown_pool",         [POOL_CREATED_TWICE] = "double_create",
        [POOL_SEGMENT_OVERLAPS] = "double_take", [POOL_SEGMENT_NOT_OUT] = "double_return",
        [POOL_BLOCK_OVERLAPS] = "double_alloc",  [POOL_BLOCK_NOT_LIVE] = "double_free",
    };
    for (GTreeNode *node = g_tree_node_first(pools->book); node; node = g_tree_node_next(node)) {
        const struct pool *pool = g_tree_node_value(node);
        if (!pool->inherited)
            rows_add(pools->rows, "_pool_leaks",
                     NUMBERS(pool->id, stack_key(pool->stack), 1, pool->capacity_bytes),
                     TEXTS("pool"));
        write_outstanding(pools, pool, pool->segments, "segment");
        write_outstanding(pools, pool, pool->blocks, "block");
    }
    for (GTreeNode *node = g_tree_node_first(pools->misuse); node; node = g_tree_node_next(node)) {
        const struct misuse *misuse = g_tree_node_value(node);
        rows_add(pools->rows, "_pool_misuse",
                 NUMBERS(pools->process, unless_zero(misuse->pool_id), stack_key(misuse->stack),
                         misuse->count, misuse->first_ns),
                 TEXTS(kinds[misuse->kind]));
    }
}
