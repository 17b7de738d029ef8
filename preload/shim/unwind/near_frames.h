/* Tells whether the innermost frames of a stack are all in one module.
 *
 * An interpreter asks this for each of millions of objects. The unwinder's rules are general, so
 * the module's plain frames get a table of their own, in which a step is two loads. Any thread may
 * use it.
 */
#ifndef PRELOAD_SHIM_UNWIND_NEAR_FRAMES_H
#define PRELOAD_SHIM_UNWIND_NEAR_FRAMES_H

#include "preload/shim/unwind/bounds.h"
#include "preload/shim/unwind/rules.h"

enum { NEAR_FRAMES = 5, NEAR_STEPS = 1 << 13, NEAR_SIZE_SHIFT = 8, NEAR_IP_SHIFT = 16 };

struct near_frames {
    /* By return address. From the lowest bits: which word of the frame has the next one, how many
     * words the frame has, and the address. */
    _Atomic uintptr_t steps[NEAR_STEPS];
    struct extent extent;
};

/* No other thread may be using it. */
void near_frames_start(struct near_frames *near, struct extent extent);

/* The answer by the general rules. Also learns the step from `ip`, which the table lacked. */
bool near_frames_learn(struct near_frames *near, const struct caller *caller, uintptr_t ip);

ALWAYS_INLINE _Atomic uintptr_t *near_step_of(struct near_frames *near, uintptr_t ip)
{
    return &near->steps[(ip >> CPU_INSTRUCTION_SHIFT) % NEAR_STEPS];
}

/* Whether NEAR_FRAMES frames are sure to be in the module's code. */
ALWAYS_INLINE bool near_frames_are_within(struct near_frames *near, const struct caller *caller)
{
    uintptr_t ip = caller->ip, sp = caller->sp, top = own_stack.top;
    if (UNLIKELY(sp <= own_stack.low || sp >= top))
        return false;
#pragma GCC unroll 4
    for (int frames = 1; frames < NEAR_FRAMES; frames++) {
        uintptr_t step = atomic_load_explicit(near_step_of(near, ip), memory_order_relaxed);
        const uintptr_t *frame = (const uintptr_t *)sp;
        sp += (uintptr_t)(uint8_t)(step >> NEAR_SIZE_SHIFT) * WORD;
        if (UNLIKELY(step >> NEAR_IP_SHIFT != ip || sp >= top))
            return near_frames_learn(near, caller, ip);
        ip = cpu_unsigned(frame[(uint8_t)step]);
    }
    return extent_contains(near->extent, ip);
}

#endif
