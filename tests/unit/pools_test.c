/* pools.h against arrays with an entry for each address. */
#include "common/model/pools.h"

enum { HANDLE = 7, ADDRESSES = 256, MAX_SIZE = 40, STEPS = 20000 };

/* For each address, the start plus one of the range that covers it, or 0. */
typedef uint64_t owners[ADDRESSES + MAX_SIZE];

static bool take(owners set, uint64_t address, uint64_t size)
{
    for (uint64_t at = address; at < address + size; at++) {
        if (set[at] != 0)
            return false;
    }
    for (uint64_t at = address; at < address + size; at++)
        set[at] = address + 1;
    return true;
}

/* Also gives back the ranges of `inner` that start in it. */
static bool give_back(owners set, uint64_t address, owners inner)
{
    uint64_t at = address;
    for (; set[at] == address + 1; at++) {
        set[at] = 0;
        for (uint64_t byte = at; inner != NULL && inner[byte] == at + 1; byte++)
            inner[byte] = 0;
    }
    return at > address;
}

static enum pool_misuse expect(owners segments, owners blocks, const struct trace_pool *call)
{
    switch (call->action) {
    case TRACE_POOL_SEGMENT_RETURN:
        return give_back(segments, call->address, blocks) ? POOL_USED_WELL : POOL_SEGMENT_NOT_OUT;
    case TRACE_POOL_ALLOC:
        return take(blocks, call->address, call->size) ? POOL_USED_WELL : POOL_BLOCK_OVERLAPS;
    case TRACE_POOL_FREE:
        return give_back(blocks, call->address, NULL) ? POOL_USED_WELL : POOL_BLOCK_NOT_LIVE;
    default:
        return take(segments, call->address, call->size) ? POOL_USED_WELL : POOL_SEGMENT_OVERLAPS;
    }
}

static void check_totals(GTree *table, const owners segments, const owners blocks)
{
    const struct pool *pool = g_tree_lookup(table, &(uint64_t){HANDLE});
    uint64_t segment_bytes = 0, block_bytes = 0, used_bytes = 0;
    for (size_t at = 0; at < ADDRESSES + MAX_SIZE; at++) {
        segment_bytes += segments[at] != 0;
        block_bytes += blocks[at] != 0;
        used_bytes += segments[at] != 0 || blocks[at] != 0;
    }
    g_assert_cmpuint(pool->segment_bytes, ==, segment_bytes);
    g_assert_cmpuint(pool->block_bytes, ==, block_bytes);
    g_assert_cmpuint(pool_used_bytes(pool), ==, used_bytes);
}

static enum pool_misuse apply(GTree *table, enum trace_pool_action action)
{
    return pool_table_apply(table,
                            &(struct trace_pool){.action = action, .pool = HANDLE, .name = "pool"});
}

static void test_random_calls_across_forks(void)
{
    owners segments = {0}, blocks = {0};
    g_autoptr(GTree) table = pool_table_new(NULL);
    apply(table, TRACE_POOL_CREATE);
    for (int step = 0; step < STEPS; step++) {
        struct trace_pool call = {
            .action = g_test_rand_int_range(TRACE_POOL_SEGMENT_FRESH, TRACE_POOL_FREE + 1),
            .pool = HANDLE,
            .address = g_test_rand_int_range(0, ADDRESSES) & ~3,
            .size = g_test_rand_int_range(1, MAX_SIZE),
        };
        g_assert_cmpint(pool_table_apply(table, &call), ==, expect(segments, blocks, &call));
        check_totals(table, segments, blocks);
        if (step % 1000 == 0) {
            g_autoptr(GTree) parent = table;
            table = pool_table_new(parent);
        }
    }
}

static void test_a_pools_lifetime(void)
{
    g_autoptr(GTree) table = pool_table_new(NULL);
    g_assert_cmpint(apply(table, TRACE_POOL_ALLOC), ==, POOL_UNKNOWN);
    g_assert_cmpint(apply(table, TRACE_POOL_FREE + 1), ==, POOL_USED_WELL);
    g_assert_cmpint(apply(table, TRACE_POOL_CREATE), ==, POOL_USED_WELL);
    g_autoptr(GTree) child = pool_table_new(table);
    g_assert_cmpint(apply(table, TRACE_POOL_DESTROY), ==, POOL_USED_WELL);
    g_assert_cmpint(apply(table, TRACE_POOL_DESTROY), ==, POOL_UNKNOWN);
    g_assert_cmpint(apply(child, TRACE_POOL_CREATE), ==, POOL_CREATED_TWICE);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/pools/random_calls_across_forks", test_random_calls_across_forks);
    g_test_add_func("/pools/lifetime", test_a_pools_lifetime);
    return g_test_run();
}
