/* How much of a gap in the address space an mmap without a hint can use.
 *
 * The kernel searches downwards from mmap_base and, failing that, upwards from a third of the
 * address space. A mapping must fit inside one of those two windows. */
#ifndef SCHEMA_FREE_SPACE_H
#define SCHEMA_FREE_SPACE_H

#include <stdbool.h>
#include <stdint.h>

struct mmap_windows {
    uint64_t floor;         /* the lowest address that can be mapped */
    uint64_t mmap_base;     /* ends the first window; equals floor in the legacy layout */
    uint64_t fallback_base; /* starts the second window */
    uint64_t top;           /* ends it, and the address space */
};

enum { STACK_GUARD_GAP_BYTES = 1 << 20 };

static inline uint64_t range_overlap(uint64_t start, uint64_t end, uint64_t low, uint64_t high)
{
    uint64_t from = start > low ? start : low;
    uint64_t to = end < high ? end : high;
    return to > from ? to - from : 0;
}

/* The largest mapping that fits in the gap [start, end). `below_stack` says that the region
 * after the gap grows down. */
static inline uint64_t gap_usable_bytes(const struct mmap_windows *windows, uint64_t start,
                                        uint64_t end, bool below_stack)
{
    if (below_stack)
        end = end > STACK_GUARD_GAP_BYTES ? end - STACK_GUARD_GAP_BYTES : 0;
    uint64_t first = range_overlap(start, end, windows->floor, windows->mmap_base);
    uint64_t second = range_overlap(start, end, windows->fallback_base, windows->top);
    return first > second ? first : second;
}

#endif
