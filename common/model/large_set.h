/* A process's large live blocks, which are few enough to be asked about one by one. */
#ifndef COMMON_MODEL_LARGE_SET_H
#define COMMON_MODEL_LARGE_SET_H

#include "common/model/block_table.h"

enum { LARGE_BLOCK_BYTES = 64 << 10 };

/* One stack's large blocks. */
struct large_total {
    uint64_t largest_bytes, blank_bytes;
};

/* A set is a GTree of their addresses. */
GTree *large_set_new(void);
void large_set_add_all(GTree *set, GTree *other);

static inline void large_set_add(GTree *set, uint64_t address, const struct block *block)
{
    if (block->size_bytes >= LARGE_BLOCK_BYTES)
        g_tree_insert(set, GSIZE_TO_POINTER(address), NULL);
}

static inline void large_set_remove(GTree *set, uint64_t address, const struct block *block)
{
    if (block->size_bytes >= LARGE_BLOCK_BYTES)
        g_tree_remove(set, GSIZE_TO_POINTER(address));
}

/* A new table of struct large_total, by stack. `blank` holds struct trace_blank_page. */
GHashTable *large_set_totals(GTree *set, const struct block_table *blocks, const GArray *blank,
                             uint64_t page_bytes);

#endif
