/* Walks a heap's blocks and pages together, upwards, and says what each resident byte is.
 *
 * Time follows the number of blocks and runs of pages, not the size of the heap. With a memo, a
 * group of buckets that is as it was at the last sweep is not walked again.
 */
#ifndef COMMON_MODEL_SWEEP_H
#define COMMON_MODEL_SWEEP_H

#include "common/model/block_table.h"
#include "common/model/page_runs.h"

struct hole_totals {
    uint64_t count, bytes, largest_bytes, resident_bytes;
};

/* A histogram by powers of two. All zero is empty. */
struct hole_sizes {
    struct hole_totals by_log2[64];
};

void hole_totals_add(struct hole_totals *totals, const struct hole_totals *more);
/* `bytes` is not 0. */
void hole_sizes_add(struct hole_sizes *sizes, uint64_t bytes, uint64_t resident_bytes);

struct heap_hole {
    uint64_t address, size_bytes, segment_id, resident_bytes;
};

/* Consecutive pages that are alike. */
struct page_span {
    uint64_t address, size_bytes, segment_id;
    bool resident;
    uint64_t live_bytes, pinned_bytes;
};

/* What one sweep of a table leaves for the next. */
struct sweep_memo *sweep_memo_new(void);
void sweep_memo_free(struct sweep_memo *memo);

/* Hears the detail, each kind in order of address. Any function may be NULL. */
struct sweep_listener {
    void (*hole)(void *data, const struct heap_hole *hole);
    void (*pages)(void *data, const struct page_span *span);
    void (*pin)(void *data, uint64_t page, uint32_t stack, uint64_t pinned_bytes);
    void *data;

    /* Both or neither. `section` divides the detail, under rising keys. A section that is
     * `repeated` holds what it held in the last sweep, and that is not told again. */
    struct sweep_memo *memo;
    void (*section)(void *data, uint64_t key, bool repeated);
};

struct stack_pins {
    uint64_t resident_bytes; /* of those that its blocks asked for */
    uint64_t pinned_bytes, sole_bytes;
    uint64_t pymalloc_bytes; /* of the pinned ones; see pymalloc.h */
};

/* What a stretch of heap holds. */
struct heap_contents {
    uint64_t live_blocks, requested_bytes; /* of the blocks that start in it */
    uint64_t live_bytes, padding_bytes, pinned_bytes, releasable_bytes; /* resident ones only */
    uint64_t own_page_bytes; /* resident pages with blocks, of which none is inherited */
    uint64_t tail_bytes, releasable_tail_bytes; /* the whole pages after its last block */
    struct hole_totals holes;
};

struct sweep_options {
    uint64_t page_bytes;
    uint64_t header_bytes;      /* that the allocator keeps before each block */
    uint64_t last_inherited_id; /* as in struct heap */
    size_t stack_count;         /* above the stack of every block */
    struct sweep_listener listener;
};

struct sweep {
    struct sweep_options options;
    struct stack_pins *pins; /* by stack */
    struct hole_sizes hole_sizes;
    /* While set, free pages count as pinned, by no stack, and this gets every step_pins. */
    GArray *shares;

    /* The rest is private. */
    struct block_cursor blocks;
    struct run_cursor page_runs, hole_runs;
    uint64_t segment_id;
    struct sweep_position *position;
    struct sweep_step *step;           /* the one being taken */
    uint32_t *step_places;             /* by stack: its place in the step's pins, plus one */
    GArray *holes, *spans, *page_pins; /* the step's detail */
    struct page_span span;             /* waits for pages like it */
};

void sweep_init(struct sweep *sweep, const struct trace_snapshot *snapshot,
                const struct block_table *blocks, const struct sweep_options *options);
/* Tells the listener the last of the detail. */
void sweep_finish(struct sweep *sweep);
void sweep_clear(struct sweep *sweep);

/* Ranges are whole pages, and each call must start at or above the end of the last one swept. */
bool sweep_has_block(struct sweep *sweep, uint64_t start, uint64_t end);
struct heap_contents sweep_heap(struct sweep *sweep, uint64_t start, uint64_t end,
                                uint64_t segment_id);
/* For memory that is no heap: only tells the listener which pages are resident. */
void sweep_other(struct sweep *sweep, uint64_t start, uint64_t end, uint64_t segment_id);
/* For a heap of which only totals are known: tells the listener that each resident page has so many
 * live bytes, and that the rest of it is pinned. */
void sweep_evenly(struct sweep *sweep, uint64_t start, uint64_t end, uint64_t segment_id,
                  uint64_t live_bytes_each);

#endif
