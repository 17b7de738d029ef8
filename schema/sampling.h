/* Which blocks a sampled recording holds, and how many each stands for.
 *
 * A salted hash picks one page in `rate`. Every block that touches a picked page is recorded, so
 * all that lies on such a page is known. Large blocks are always recorded. The test needs only a
 * block's address and usable size, so the shim keeps no table, and a reader can repeat it.
 */
#ifndef SCHEMA_SAMPLING_H
#define SCHEMA_SAMPLING_H

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SAMPLING_MAX_RATE = 1 << 16,
    SAMPLING_LARGE_PAGES = 16,
    SAMPLING_HEADER_BYTES = 8, /* a block also touches the page of its header */
    SAMPLING_MAX_DRAW_WEIGHT = 1024,
};

/* All zero records every block. The layout is the same in 32-bit and 64-bit processes. */
struct sampling {
    alignas(8) uint64_t salt;
    uint64_t picked_below;
    uint32_t large_bytes; /* of usable size */
    uint32_t page_shift;
    uint32_t rate;
};

/* A block that is not large touches at most `rate` pages, so its weight is at least 1. */
static inline struct sampling sampling_make(uint32_t rate, uint64_t salt, uint32_t page_bytes)
{
    uint32_t large_pages = rate / 2 < SAMPLING_LARGE_PAGES ? rate / 2 : SAMPLING_LARGE_PAGES;
    if (rate <= 1)
        return (struct sampling){0};
    return (struct sampling){salt, UINT64_MAX / rate,
                             large_pages * page_bytes - SAMPLING_HEADER_BYTES + 1,
                             (uint32_t)__builtin_ctz(page_bytes), rate};
}

/* Multiples of the golden ratio spread the picked pages evenly, and follow no power of two. */
static inline bool sampling_picks(const struct sampling *sampling, uint64_t page_number)
{
    return (page_number + sampling->salt) * UINT64_C(0x9e3779b97f4a7c15) < sampling->picked_below;
}

/* How many blocks this one stands for; 0 if it is not recorded. Over all salts the mean is 1. */
static inline uint32_t sampling_weight(const struct sampling *sampling, uint64_t address,
                                       uint64_t usable_bytes)
{
    if (usable_bytes >= sampling->large_bytes)
        return 1;
    uint64_t first = (address - SAMPLING_HEADER_BYTES) >> sampling->page_shift;
    uint64_t last = (address + usable_bytes - 1) >> sampling->page_shift;
    if (__builtin_expect(last <= first, 1))
        return sampling_picks(sampling, first) ? sampling->rate : 0;
    uint32_t pages = (uint32_t)(last - first) + 1, picked = 0;
    for (uint64_t page = first; page <= last; page++)
        picked += sampling_picks(sampling, page);
    /* The page's number decides the rounding, which would otherwise be a bias. */
    return picked == 0 ? 0 : (picked * sampling->rate + (uint32_t)first % pages) / pages;
}

/* A program reuses a few addresses, so pages say nothing of how often it allocates. For that, one
 * in this many blocks that are not large is drawn at random: a power of two, lower for longer ones.
 */
static inline uint32_t sampling_draw_weight(uint32_t size_bytes)
{
    return SAMPLING_MAX_DRAW_WEIGHT >> (31 - __builtin_clz(size_bytes % (1 << 18) / 256 | 1));
}

#endif
