/* Tells apart the pages with no block in a heap of jemalloc, tcmalloc or mimalloc, by what the
 * allocator said of them. Only those outside any slab can be released. */
#ifndef COMMON_MODEL_SLAB_PAGES_H
#define COMMON_MODEL_SLAB_PAGES_H

#include "common/model/sweep.h"
#include "common/trace/slab_state.h"

struct blockless_pages {
    uint64_t releasable_bytes;
    uint64_t pinned_bytes; /* in a slab that has a live block */
    uint64_t cached_bytes; /* in one that has none */
    uint64_t table_bytes;  /* the rest */
};

/* Whether the allocator says that it has any of the range. `state` may be NULL. */
bool slab_pages_meet(const struct trace_slab_state *state, struct span range);

/* Divides `bytes`, the resident pages of `range` that have no block. */
struct blockless_pages slab_pages_divide(const struct trace_snapshot *snapshot, struct span range,
                                         uint64_t bytes);

/* Charges such pinned pages to the stacks, in proportion to what they pin of their own pages:
 * sparse blocks do both. */
void slab_pages_share(struct sweep *sweep, uint64_t pinned_bytes);

#endif
