/* Finds the call stack of an event, as a change to the stack of the event before it.
 *
 * Most of a stack is usually the same as last time. The walker remembers where each return address
 * was, and checks those words directly: independent loads, unlike a walk. It then unwinds only from
 * the innermost frame to the first one that it has verified. The result is always what a whole
 * walk would give.
 *
 * A walker belongs to one thread at a time and is not reentrant. No call faults or changes errno.
 */
#ifndef PRELOAD_SHIM_UNWIND_WALK_H
#define PRELOAD_SHIM_UNWIND_WALK_H

#include "preload/shim/unwind/rules.h"
#include "schema/trace_format.h"

/* A saved frame pointer or CFA on which the frames outside `frame` depend. */
struct saved_word {
    const uintptr_t *slot;
    uintptr_t value;
    uint32_t frame;
};

struct found_frame {
    struct caller registers;
    packed_rule rule;
};

/* Where a frame keeps its return address, and that as it is there, which may be signed. */
struct return_word {
    const uintptr_t *place;
    uintptr_t value;
};

/* Frames are indexed from the outermost. */
struct walker {
    uint32_t depth;
    uint32_t reusable; /* `depth`, or 0 if only `ip` is filled */
    uint32_t check_count;
    uint32_t generation;
    uintptr_t ip[TRACE_MAX_STACK_DEPTH];
    uintptr_t sp[TRACE_MAX_STACK_DEPTH];
    uintptr_t needed_fp[TRACE_MAX_STACK_DEPTH]; /* 0 where no outer frame depends on it */
    struct return_word returns[CPU_HAS_LINK_REGISTER ? TRACE_MAX_STACK_DEPTH : 1];
    struct saved_word checks[2 * TRACE_MAX_STACK_DEPTH];
    struct found_frame found[TRACE_MAX_STACK_DEPTH]; /* scratch, innermost first */
};

/* For any frame but the outermost. One that the call pushed follows from the caller's frame. */
ALWAYS_INLINE struct return_word walker_return_word(const struct walker *walker, size_t at)
{
    if (CPU_HAS_LINK_REGISTER)
        return walker->returns[at];
    return (struct return_word){(const uintptr_t *)walker->sp[at - 1] - 1, walker->ip[at - 1]};
}

/* Two whole words, which come back in a register: narrower fields would go through memory. */
struct stack_change {
    uint32_t dropped; /* inner frames of the previous stack that are gone */
    uint32_t added;   /* the new innermost frames, at the end of the walker's `ip` */
};

/* Where to count the stacks that end before their outermost frame. Set before the first walk. */
extern _Atomic uint64_t *walk_cut_count;

/* Makes the next change replace the whole stack. */
void walker_reset(struct walker *walker);

struct stack_change walk(struct walker *walker, const struct caller *caller);

/* Whether that many innermost frames are sure to be in the extent's code. */
bool walk_stays_within(const struct caller *caller, struct extent extent, int frames);

/* A whole walk that follows every kind of rule on any stack. `walk` falls back on it. */
struct stack_change walk_carefully(struct walker *walker, const struct caller *caller);

#endif
