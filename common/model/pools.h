/* One process image's annotated pools: a GTree of struct pool, by handle.
 *
 * Any sequence of calls is safe: one that makes no sense is named as misuse and changes nothing. */
#ifndef COMMON_MODEL_POOLS_H
#define COMMON_MODEL_POOLS_H

#include <glib.h>

#include "common/trace/records.h"

#define TREE_FOREACH(node, tree) \
    for (GTreeNode * (node) = g_tree_node_first(tree); (node); (node) = g_tree_node_next(node))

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
    uint64_t id; /* unique in a model; else 0 */
    char *name;
    bool inherited;
    uint64_t capacity_bytes, fresh, reused;
    uint64_t segment_bytes, block_bytes;
    uint64_t covered_bytes;   /* of blocks, inside segments */
    GTree *segments, *blocks; /* sets of pool_range, by address; no two in a set overlap */
};

/* Empty, or what a forked child of `parent` inherits. Release it with g_tree_unref. */
GTree *pool_table_new(GTree *parent);
/* An action from a later version does nothing. */
enum pool_misuse pool_table_apply(GTree *table, const struct trace_pool *call);

/* Bytes that are handed out, each counted once. */
uint64_t pool_used_bytes(const struct pool *pool);
/* Orders pointers to uint64_t. */
int pool_compare_keys(const void *left, const void *right, void *unused);

#endif
