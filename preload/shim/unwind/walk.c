#include "preload/shim/unwind/walk.h"

#include "preload/shim/unwind/bounds.h"

void walker_reset(struct walker *walker)
{
    walker->reusable = walker->check_count = 0;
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
    size_t reusable = walker->reusable, count = reusable > 0;
    for (; count < reusable; count++) {
        struct return_word word = walker_return_word(walker, count);
        if (*word.place != word.value)
            break;
    }
    for (size_t i = 0; i < walker->check_count; i++) {
        const struct saved_word *check = &walker->checks[i];
        if (check->frame >= count)
            break;
        if (*check->slot != check->value)
            return check->frame;
    }
    return count;
}

/* Notes the saved words that the frame at `at` depends on, apart from its return address. Returns
 * the fp that it needs, given the one that its caller does. */
static uintptr_t add_checks(struct walker *walker, size_t at, const struct found_frame *frame,
                            uintptr_t needed_fp)
{
    struct saved_word *next = walker->checks + walker->check_count;
    const uintptr_t *fp = (const uintptr_t *)frame->registers.fp, *saved_fp = NULL;
    uintptr_t cfa = walker->sp[at - 1];
    unsigned slot = rule_fp_slot(frame->rule);
    if ((frame->rule & RULE_KIND_MASK) == RULE_FULL) {
        *next++ = (struct saved_word){fp - rule_saved_cfa_slot(frame->rule), cfa, (uint32_t)at};
        saved_fp = fp;
    } else if (slot != 0) {
        saved_fp = rule_return_place(frame->rule, cfa) - slot;
    }
    if (saved_fp != NULL && needed_fp != 0)
        *next++ = (struct saved_word){saved_fp, needed_fp, (uint32_t)at};
    walker->check_count = (uint32_t)(next - walker->checks);
    if (frame->rule & RULE_FROM_FP)
        return frame->registers.fp;
    return saved_fp != NULL ? 0 : needed_fp;
}

/* Puts the frames that were found, outermost first, on top of those kept. */
ALWAYS_INLINE void push_found(struct walker *walker, size_t kept, size_t found)
{
    while (walker->check_count > 0 && walker->checks[walker->check_count - 1].frame >= kept)
        walker->check_count--;
    uintptr_t needed_fp = kept > 0 ? walker->needed_fp[kept - 1] : 0;
    for (size_t at = kept; found-- > 0; at++) {
        const struct found_frame *frame = &walker->found[found];
        if (UNLIKELY(needed_fp != 0 || (frame->rule & RULE_FROM_FP)))
            needed_fp = add_checks(walker, at, frame, needed_fp);
        walker->ip[at] = frame->registers.ip;
        walker->sp[at] = frame->registers.sp;
        walker->needed_fp[at] = needed_fp;
        if (CPU_HAS_LINK_REGISTER && at > 0) {
            const uintptr_t *place = rule_return_place(frame->rule, walker->sp[at - 1]);
            walker->returns[at] = (struct return_word){place, *place};
        }
    }
}

ALWAYS_INLINE bool lies_between(uintptr_t address, uintptr_t low, uintptr_t high)
{
    return address - low - 1 < high - low - 1;
}

/* Moves to the caller's frame. Returns false if the rule is unusual or leads off the stack. A slot
 * is at most 64 words below an address that was checked, so is within the stack in use here. */
ALWAYS_INLINE bool step(struct caller *frame, packed_rule rule, uintptr_t top)
{
    if (UNLIKELY((rule & RULE_KIND_MASK) == RULE_FULL)) {
        unsigned slot = rule_saved_cfa_slot(rule);
        if (slot == 0 || !lies_between(frame->fp, frame->sp, top))
            return false;
        uintptr_t cfa = word_below(frame->fp, slot);
        if (!lies_between(cfa, frame->sp, top))
            return false;
        *frame = (struct caller){cpu_unsigned(word_below(cfa, 1)), cfa, word_below(frame->fp, 0)};
        return true;
    }
    uintptr_t cfa =
        (rule & RULE_FROM_FP ? frame->fp : frame->sp) + (rule >> RULE_OFFSET_SHIFT) * WORD;
    uintptr_t above_return = cfa - rule_gap_bytes(rule);
    unsigned slot = rule_fp_slot(rule);
    if (UNLIKELY(!lies_between(cfa, frame->sp, top) || !lies_between(above_return, frame->sp, top)))
        return false;
    uintptr_t saved_fp = word_below(above_return - WORD, slot);
    *frame = (struct caller){cpu_unsigned(word_below(above_return, 1)), cfa,
                             slot != 0 ? saved_fp : frame->fp};
    return true;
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
            uintptr_t needed_fp = walker->needed_fp[kept - 1];
            if (LIKELY(walker->ip[kept - 1] == frame.ip &&
                       (needed_fp == 0 || needed_fp == frame.fp)))
                break;
        }
        if (UNLIKELY(found == TRACE_MAX_STACK_DEPTH))
            return walk_carefully(walker, caller);
        packed_rule rule = rule_find(frame.ip);
        walker->found[found++] = (struct found_frame){frame, rule};
        if (UNLIKELY(rule == RULE_OUTERMOST)) {
            kept = 0;
            break;
        }
        if (UNLIKELY(!step(&frame, rule, top)))
            return walk_carefully(walker, caller);
    }
    if (UNLIKELY(kept + found > TRACE_MAX_STACK_DEPTH))
        return walk_carefully(walker, caller);

    struct stack_change change = {walker->depth - (uint32_t)kept, (uint32_t)found};
    push_found(walker, kept, found);
    walker->depth = walker->reusable = (uint32_t)(kept + found);
    return change;
}

bool walk_stays_within(const struct caller *caller, struct extent extent, int frames)
{
    struct caller frame = *caller;
    if (frame.sp <= own_stack.low || frame.sp >= own_stack.top)
        return false;
    while (extent_contains(extent, frame.ip)) {
        if (--frames == 0)
            return true;
        packed_rule rule = rule_find(frame.ip);
        if (rule == RULE_OUTERMOST || !step(&frame, rule, own_stack.top))
            break;
    }
    return false;
}
