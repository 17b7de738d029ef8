/* Private to the sweep, which goes in steps of at most one group of buckets. sweep_step.c works out
 * what a step holds; sweep.c adds the steps up, and remembers them. */
#ifndef COMMON_MODEL_SWEEP_STEP_H
#define COMMON_MODEL_SWEEP_STEP_H

#include "common/model/sweep.h"

/* All that one step passes on to the next. It has no padding, so it can be compared as bytes. */
struct sweep_position {
    uint64_t at;   /* the end of the last block */
    uint64_t done; /* pages below this are accounted for; the rest describes the one here */
    uint32_t live_bytes, covered_bytes;
    uint16_t resident, has_inherited;
    uint32_t count;
    uint32_t stacks[]; /* of its blocks */
};

struct step_pins {
    uint32_t stack;
    uint32_t on_page; /* what it pins on the page being closed */
    struct stack_pins pins;
};

struct page_pin {
    uint64_t page;
    uint32_t stack, bytes;
};

struct sweep_step {
    struct heap_contents contents;
    GArray *pins;       /* struct step_pins */
    GArray *hole_sizes; /* struct hole_totals, each within one power of two */
    /* Its first and last spans may join those of its neighbours. A size of 0 is none. */
    struct page_span first_span, last_span;

    /* Only in a memo: */
    uint64_t address, version; /* of its group */
    GBytes *inputs;
    struct sweep_position *after;
};

/* Each adds to `sweep->step` and its detail. The first takes the cursor's batch, as far as it lies
 * below `end`; the second takes what follows the last block. */
void step_through_blocks(struct sweep *sweep, uint64_t start, uint64_t end);
void step_to_end(struct sweep *sweep, uint64_t end);
/* Passes the whole pages up to `end`, which are alike but for residency; returns those bytes. */
uint64_t step_over_pages(struct sweep *sweep, uint64_t end, uint64_t live_bytes_each);

/* Extends `span` and returns true if `next` continues it with pages like its own. */
bool page_span_join(struct page_span *span, const struct page_span *next, uint64_t page_bytes);

static inline uint64_t block_end(const struct placed_block *placed)
{
    uint64_t usable_bytes = placed->block->size_bytes + placed->block->slack_bytes;
    return placed->address + MAX(usable_bytes, 1);
}

#endif
