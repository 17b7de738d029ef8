/* Which memory an unwinder may read without a fault. Frames can hold garbage, and code may run on
 * a signal stack or a coroutine's, so only the thread's own stack is trusted; anything else is
 * probed through the kernel. */
#ifndef PRELOAD_SHIM_UNWIND_BOUNDS_H
#define PRELOAD_SHIM_UNWIND_BOUNDS_H

#include "preload/wire/sys.h"

struct stack_bounds {
    uintptr_t low, top; /* known to be readable, and part of this thread's stack */
    uintptr_t floor;    /* the stack is known not to reach below this */
};

extern THREAD_LOCAL struct stack_bounds own_stack;

/* Extends `own_stack` down to `sp` if that is on it. Returns whether it is. */
bool bounds_extend(uintptr_t sp);

/* Called before the thread changes a range of addresses. It may be putting a guard over a part of
 * its stack that it has used, and which a walker remembers. */
void bounds_forget(uintptr_t start, size_t size);

#endif
