#include "common/model/large_set.h"

#include "common/model/pools.h"
#include "common/trace/records.h"

static int by_address(const void *left, const void *right)
{
    return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

GTree *large_set_new(void)
{
    return g_tree_new(by_address);
}

void large_set_add_all(GTree *set, GTree *other)
{
    TREE_FOREACH (node, other)
        g_tree_insert(set, g_tree_node_key(node), NULL);
}

static struct large_total *total_of(GHashTable *totals, const struct block *block)
{
    struct large_total *total = g_hash_table_lookup(totals, GUINT_TO_POINTER(block->stack));

    if (total == NULL) {
        total = g_new0(struct large_total, 1);
        g_hash_table_insert(totals, GUINT_TO_POINTER(block->stack), total);
    }
    return total;
}

static const struct block *block_covering(GTree *set, const struct block_table *blocks,
                                          uint64_t start, uint64_t end)
{
    GTreeNode *above = g_tree_upper_bound(set, GSIZE_TO_POINTER(start));
    GTreeNode *node = above != NULL ? g_tree_node_previous(above) : g_tree_node_last(set);
    uint64_t address = node != NULL ? GPOINTER_TO_SIZE(g_tree_node_key(node)) : 0;
    const struct block *block = node != NULL ? block_table_find(blocks, address) : NULL;

    return block != NULL && end <= address + block->size_bytes ? block : NULL;
}

GHashTable *large_set_totals(GTree *set, const struct block_table *blocks, const GArray *blank,
                             uint64_t page_bytes)
{
    GHashTable *totals = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    TREE_FOREACH (node, set) {
        const struct block *block =
            block_table_find(blocks, GPOINTER_TO_SIZE(g_tree_node_key(node)));
        struct large_total *total = total_of(totals, block);
        total->largest_bytes = MAX(total->largest_bytes, block->size_bytes);
    }
    for (guint i = 0; i < blank->len; i++) {
        struct trace_blank_page page = g_array_index(blank, struct trace_blank_page, i);
        const struct block *block =
            block_covering(set, blocks, page.address, page.address + page_bytes);
        if (block != NULL)
            total_of(totals, block)->blank_bytes += page.weight_bytes;
    }
    return totals;
}
