/* Puts each resident byte of a snapshot into one category of the ledger, and sums up its heaps. */
#ifndef COMMON_MODEL_CENSUS_H
#define COMMON_MODEL_CENSUS_H

#include "common/model/process.h"
#include "common/model/sweep.h"

enum ledger_category {
    LEDGER_LIVE,
    LEDGER_PADDING,
    LEDGER_PINNED,
    LEDGER_RELEASABLE,
    LEDGER_MAPPED,
    LEDGER_STATIC,
    LEDGER_STACK,
    LEDGER_FILE,
    LEDGER_SHARED,
    LEDGER_OTHER,
    LEDGER_UNKNOWN,
    LEDGER_CACHED, /* only where the allocator's state was read */
    LEDGER_CATEGORIES
};

struct heap_summary {
    uint64_t segment_id, address, size_bytes;
    uint64_t resident_bytes, huge_page_bytes, arena_top_bytes;
    struct heap_contents contents;
    struct heap_contents picked;            /* what a sample's pages hold */
    const struct trace_malloc_heap *stated; /* what glibc said of it, or NULL; then also: */
    uint64_t top_bytes, cached_bytes, trim_bytes, estimated_bytes;
};

struct census {
    const struct trace_snapshot *snapshot; /* the one that was taken, or else the derived one */
    struct layout layout;
    struct trace_sample totals; /* each may be UNKNOWN */
    bool has_usage, has_pages;  /* residency is known: of regions, and of pages */
    bool pages_known;           /* so is every block, and thus what is pinned and releasable */
    struct sweep sweep;         /* for its pins and hole sizes */
    GArray *heaps;              /* struct heap_summary, one for each segment */
    const struct trace_malloc_state *malloc_state; /* NULL unless it and `pages_known` are there */
    const struct trace_slab_state *slab_state;     /* likewise */
    uint64_t ledger[LEDGER_CATEGORIES];
    uint64_t errors[LEDGER_CATEGORIES]; /* 0 unless sampled */
    size_t category_count;              /* 0 if the resident size is unknown */
    uint64_t arena_top_bytes, largest_hole_bytes;
    uint64_t copied_bytes; /* meaningful only in a forked child */
};

/* `taken` is the snapshot that the process has just applied, or NULL to derive one. Anonymous
 * segments in which blocks turn up become heaps. `listener` hears only what is known. */
void census_take(struct census *census, const struct process *process,
                 const struct trace_snapshot *taken, struct sweep_listener listener);
void census_clear(struct census *census);

#endif
