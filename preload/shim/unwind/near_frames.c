#include "preload/shim/unwind/near_frames.h"

#include "preload/shim/unwind/walk.h"

void near_frames_start(struct near_frames *near, struct extent extent)
{
    if (near->extent.bytes != 0)
        memset(near->steps, 0, sizeof near->steps);
    near->extent = extent;
}

bool near_frames_learn(struct near_frames *near, const struct caller *caller, uintptr_t ip)
{
    if (!extent_contains(near->extent, ip))
        return false;
    packed_rule rule = rule_find(ip);
    uintptr_t words = rule >> RULE_OFFSET_SHIFT;
    uintptr_t return_word = words - 1 - rule_gap_bytes(rule) / WORD;
    if ((rule & RULE_KIND_MASK) == RULE_FROM_SP && return_word < words && words <= UINT8_MAX) {
        uintptr_t step = ip << NEAR_IP_SHIFT | words << NEAR_SIZE_SHIFT | return_word;
        atomic_store_explicit(near_step_of(near, ip), step, memory_order_relaxed);
    }
    return walk_stays_within(caller, near->extent, NEAR_FRAMES);
}
