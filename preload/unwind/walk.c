#include "preload/unwind/walk.h"

#include "preload/unwind/bounds.h"

enum { WORD = sizeof(uintptr_t) };

void walker_reset(struct walker *walker)
{
    walker->reusable = walker->bp_check_count = 0;
    walker->ip[0] = 0;
    walker->generation = atomic_load_explicit(&rule_generation, memory_order_acquire);
}

ALWAYS_INLINE uintptr_t word_below(uintptr_t address, unsigned slot)
{
    return ((const uintptr_t *)address)[-(intptr_t)slot];
}

/* How many outer frames still unwind as they did. */
ALWAYS_INLINE size_t count_verified(const struct walker *walker)
{
    size_t count = 0, reusable = walker->reusable;
    while (count < reusable && word_below(walker->sp[count], 1) == walker->ip[count])
        count++;
    for (size_t i = 0; i < walker->bp_check_count; i++) {
        const struct bp_check *check = &walker->bp_checks[i];
        if (check->frame >= count)
            break;
        if (*check->slot != check->value)
            return check->frame;
    }
    return count;
}

/* Puts the frames that were found, outermost first, on top of those kept. */
ALWAYS_INLINE void push_found(struct walker *walker, size_t kept, size_t found)
{
    size_t checks = walker->bp_check_count;
    while (checks > 0 && walker->bp_checks[checks - 1].frame >= kept)
        checks--;
    uintptr_t needed_bp = kept > 0 ? walker->needed_bp[kept - 1] : 0;
    for (size_t at = kept; found-- > 0; at++) {
        const struct found_frame *frame = &walker->found[found];
        if (UNLIKELY(needed_bp != 0)) {
            unsigned slot = frame->rule >> RULE_BP_SHIFT & RULE_SLOT_MASK;
            if (slot != 0) {
                const uintptr_t *saved = (const uintptr_t *)walker->sp[at - 1] - slot;
                walker->bp_checks[checks++] = (struct bp_check){saved, needed_bp, (uint32_t)at};
                needed_bp = 0;
            }
        }
        if (frame->rule & RULE_FROM_BP)
            needed_bp = frame->registers.bp;
        walker->ip[at] = frame->registers.ip;
        walker->sp[at] = frame->registers.sp;
        walker->needed_bp[at] = needed_bp;
    }
    walker->bp_check_count = (uint32_t)checks;
}

struct stack_change walk(struct walker *walker, const struct caller *caller)
{
    struct caller frame = *caller;
    if (UNLIKELY(frame.sp <= own_stack.low || frame.sp >= own_stack.top) &&
        !bounds_extend(frame.sp))
        return walk_carefully(walker, caller);
    if (UNLIKELY(walker->generation !=
                 atomic_load_explicit(&rule_generation, memory_order_acquire)))
        walker_reset(walker);

    uintptr_t top = own_stack.top;
    size_t kept = count_verified(walker), found = 0;
    for (;;) {
        while (kept > 0 && walker->sp[kept - 1] < frame.sp)
            kept--;
        if (kept > 0 && walker->sp[kept - 1] == frame.sp) {
            uintptr_t needed_bp = walker->needed_bp[kept - 1];
            if (LIKELY(walker->ip[kept - 1] == frame.ip &&
                       (needed_bp == 0 || needed_bp == frame.bp)))
                break;
        }
        if (UNLIKELY(found == TRACE_MAX_STACK_DEPTH))
            return walk_carefully(walker, caller);
        packed_rule rule = rule_find(frame.ip);
        walker->found[found++] = (struct found_frame){frame, rule};
        if (UNLIKELY(rule & RULE_OUTERMOST)) {
            if ((rule & RULE_KIND_MASK) == RULE_FULL)
                return walk_carefully(walker, caller);
            kept = 0;
            break;
        }
        uintptr_t cfa =
            (rule & RULE_FROM_BP ? frame.bp : frame.sp) + (rule >> RULE_OFFSET_SHIFT) * WORD;
        unsigned slot = rule >> RULE_BP_SHIFT & RULE_SLOT_MASK;
        /* A slot is at most 63 words below the CFA, which is within the stack in use here. */
        if (UNLIKELY(cfa - frame.sp - 1 >= top - frame.sp - 1))
            return walk_carefully(walker, caller);
        uintptr_t saved_bp = word_below(cfa, slot);
        frame = (struct caller){word_below(cfa, 1), cfa, slot != 0 ? saved_bp : frame.bp};
    }
    if (UNLIKELY(kept + found > TRACE_MAX_STACK_DEPTH))
        return walk_carefully(walker, caller);

    struct stack_change change = {walker->depth - (uint32_t)kept, (uint32_t)found};
    push_found(walker, kept, found);
    walker->depth = walker->reusable = (uint32_t)(kept + found);
    return change;
}
