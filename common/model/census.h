/* Puts each resident byte of a snapshot into one category of the ledger, and sums up its heaps. */
#ifndef COMMON_MODEL_CENSUS_H
#define COMMON_MODEL_CENSUS_H

#include "common/model/layout.h"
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
    LEDGER_CATEGORIES
};

struct heap_summary {
    uint64_t segment_id, address, size_bytes;
    uint64_t resident_bytes, huge_page_bytes, arena_top_bytes;
    struct heap_contents contents;
};

struct census {
    struct sweep sweep; /* for its pins and hole sizes */
    GArray *heaps;      /* struct heap_summary, one for each segment */
    uint64_t ledger[LEDGER_CATEGORIES];
    uint64_t arena_top_bytes, largest_hole_bytes;
    uint64_t copied_bytes; /* meaningful only in a forked child */
};

/* Anonymous pieces of `layout` in which blocks turn up become heaps, as do their segments. */
void census_take(struct census *census, struct layout *layout, const struct process *process,
                 size_t stack_count, const struct sweep_listener *listener);
void census_clear(struct census *census);

#endif
