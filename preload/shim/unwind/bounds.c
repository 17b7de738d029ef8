#include "preload/shim/unwind/bounds.h"

#include <pthread.h>

enum { MAX_EXTENSION_BYTES = 256 << 20 };

extern void *__libc_stack_end;

THREAD_LOCAL struct stack_bounds own_stack;

/* The kernel copies the signal set in before it rejects the invalid operation. */
bool page_is_readable(uintptr_t address)
{
    return SYS(rt_sigprocmask, ~0, page_floor(address) + 8, NULL, 8) == -EINVAL;
}

/* The first thread's stack ends where the kernel put it; another's holds its descriptor on top. */
static uintptr_t find_top(uintptr_t sp)
{
    uintptr_t descriptor = (uintptr_t)pthread_self();
    return sp < descriptor && descriptor - sp < MAX_EXTENSION_BYTES ? descriptor
                                                                    : (uintptr_t)__libc_stack_end;
}

bool bounds_extend(uintptr_t sp)
{
    struct stack_bounds bounds = own_stack;
    if (bounds.low == bounds.top)
        bounds.low = bounds.top = find_top(sp);
    if (sp >= bounds.top || sp < bounds.floor)
        return false;
    if (sp >= bounds.low)
        return true;
    if (bounds.low - sp > MAX_EXTENSION_BYTES)
        return false;
    /* Upwards, since a probe just below the first thread's stack would make it grow. */
    uintptr_t start = page_floor(sp - sizeof sp);
    for (uintptr_t page = start; page < bounds.low; page += cpu_page_bytes()) {
        if (!page_is_readable(page)) {
            own_stack.floor = page;
            return false;
        }
    }
    own_stack.low = start;
    atomic_signal_fence(memory_order_seq_cst);
    own_stack.top = bounds.top;
    return true;
}
