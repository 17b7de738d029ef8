/* What jemalloc, tcmalloc or mimalloc said of itself at a snapshot: TRACE_SLAB_STATE, and the
 * TRACE_SLAB_PAGES that follow it. */
#ifndef COMMON_TRACE_SLAB_STATE_H
#define COMMON_TRACE_SLAB_STATE_H

#include "common/system/spans.h"
#include "common/trace/records.h"

struct trace_size_class {
    uint64_t size_bytes, slabs, slab_bytes, resident_bytes;
    uint64_t slots, blocks, live_bytes, cached_blocks;
};

struct trace_slab_state {
    uint64_t allocated_bytes, active_bytes, dirty_bytes, purge_bytes, cache_bytes, caches;
    GArray *classes;                       /* struct trace_size_class, smallest first */
    GArray *pages[TRACE_SLAB_PAGES_KINDS]; /* struct span, each in order and disjoint */
};

struct trace_slab_state *slab_state_empty(void);
void slab_state_free(struct trace_slab_state *state);

/* The rest is private to this folder. */
struct fields;
struct writer;

void put_slab_state(struct writer *writer, const struct trace_slab_state *state);
struct trace_slab_state *take_slab_state(struct fields *fields);
/* `state` is NULL if none has come. */
void take_slab_pages(struct fields *fields, struct trace_slab_state *state);

#endif
