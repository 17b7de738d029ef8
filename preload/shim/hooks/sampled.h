/* Decides which blocks a sampled recording hears of; schema/sampling.h has the rules. */
#ifndef PRELOAD_SHIM_HOOKS_SAMPLED_H
#define PRELOAD_SHIM_HOOKS_SAMPLED_H

#include "preload/shim/events/emit.h"

ALWAYS_INLINE uint32_t sampled_next_random(uint32_t random)
{
    return random * 1664525 + 1013904223;
}

ALWAYS_INLINE bool sampled_is_drawn(uint32_t random, size_t size)
{
    return ((uint64_t)random * sampling_draw_weight((uint32_t)size)) >> 32 == 0;
}

/* Cheaper, and true whenever that is: a weight is never below the largest over size / 256. */
ALWAYS_INLINE bool sampled_may_be_drawn(uint32_t random, size_t size)
{
    return random / (UINT32_MAX / SAMPLING_MAX_DRAW_WEIGHT + 1) <= size / 256;
}

void sampled_draw(const struct caller *caller, size_t size);

/* Whether to record a new block. It also takes part in the draw. */
ALWAYS_INLINE bool sampled_allocation(const struct caller *caller, const void *block, size_t size,
                                      size_t usable)
{
    if (usable >= session_sampling.large_bytes)
        return true;
    uint32_t random = self.random;
    self.random = sampled_next_random(random);
    if (UNLIKELY(sampled_is_drawn(random, size)))
        sampled_draw(caller, size);
    return sampling_weight(&session_sampling, cpu_untagged((uintptr_t)block), usable) != 0;
}

/* For a block that touches at most two pages. It has no branch, as pages are picked at random. */
ALWAYS_INLINE bool sampled_touches_picked(const void *block, size_t usable)
{
    uintptr_t first = (cpu_untagged((uintptr_t)block) - SAMPLING_HEADER_BYTES) / cpu_page_bytes();
    uintptr_t last = (cpu_untagged((uintptr_t)block) + usable - 1) / cpu_page_bytes();
    return (int)sampling_picks(&session_sampling, first) | sampling_picks(&session_sampling, last);
}

ALWAYS_INLINE bool sampled_is_brief(size_t usable)
{
    return usable - 1 < cpu_page_bytes() - SAMPLING_HEADER_BYTES;
}

enum sampled_choice { SAMPLED_OUT, SAMPLED_IN, SAMPLED_UNDECIDED };

/* What sampled_allocation would do, for all but a few blocks. Those are left to it, untouched. */
ALWAYS_INLINE enum sampled_choice sampled_choose(const void *block, size_t size, size_t usable)
{
    if (usable >= session_sampling.large_bytes)
        return SAMPLED_IN;
    uint32_t random = self.random;
    if (UNLIKELY(!sampled_is_brief(usable) || sampled_may_be_drawn(random, size)))
        return SAMPLED_UNDECIDED;
    self.random = sampled_next_random(random);
    return UNLIKELY(sampled_touches_picked(block, usable)) ? SAMPLED_IN : SAMPLED_OUT;
}

/* Whether to record a release. Makes `*usable` the bytes that the block stands for. Where the
 * allocator gives no size, the block may have been recorded. */
ALWAYS_INLINE bool sampled_release(const void *block, size_t *usable)
{
    if (*usable >= session_sampling.large_bytes || *usable == 0)
        return true;
    if (LIKELY(sampled_is_brief(*usable) && !sampled_touches_picked(block, *usable)))
        return false;
    *usable *= sampling_weight(&session_sampling, cpu_untagged((uintptr_t)block), *usable);
    return *usable != 0;
}

#endif
