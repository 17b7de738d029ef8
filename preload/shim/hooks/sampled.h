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
    return sampling_weight(&session_sampling, (uintptr_t)block, usable) != 0;
}

/* Whether to record a release. Makes `*usable` the bytes that the block stands for. Where the
 * allocator gives no size, the block may have been recorded. */
ALWAYS_INLINE bool sampled_release(const void *block, size_t *usable)
{
    if (*usable >= session_sampling.large_bytes || *usable == 0)
        return true;
    *usable *= sampling_weight(&session_sampling, (uintptr_t)block, *usable);
    return *usable != 0;
}

#endif
