/* Totals of holes, and their histogram by powers of two. All zero is empty. */
#ifndef COMMON_MODEL_HOLE_SIZES_H
#define COMMON_MODEL_HOLE_SIZES_H

#include <stdint.h>

struct hole_totals {
    uint64_t count, bytes, largest_bytes, resident_bytes;
};

struct hole_sizes {
    struct hole_totals by_log2[64];
};

static inline void hole_totals_add(struct hole_totals *totals, uint64_t bytes,
                                   uint64_t resident_bytes)
{
    totals->count++;
    totals->bytes += bytes;
    totals->largest_bytes = bytes > totals->largest_bytes ? bytes : totals->largest_bytes;
    totals->resident_bytes += resident_bytes;
}

/* `bytes` is not 0. */
static inline void hole_sizes_add(struct hole_sizes *sizes, uint64_t bytes, uint64_t resident_bytes)
{
    hole_totals_add(&sizes->by_log2[63 - __builtin_clzll(bytes)], bytes, resident_bytes);
}

#endif
