#include "preload/shim/unwind/bounds.h"

#include <pthread.h>
#include <sys/resource.h>

#include "preload/shim/unwind/rules.h"

enum {
    MAX_EXTENSION_BYTES = 256 << 20,
    LOWEST_ADDRESS = 64 << 10,
    MIN_STACK_BYTES = 16 << 10,
    DESCRIPTOR_WORDS = 256, /* fewer than glibc's struct pthread has */
    MAX_BYTES_ABOVE_DESCRIPTOR = CPU_LOCALS_ARE_ABOVE ? 16 << 20 : 64 << 10,
};

extern void *__libc_stack_end;

THREAD_LOCAL struct stack_bounds own_stack;

/* A thread's descriptor lies at the top of its stack, and holds that stack's address and size side
 * by side. pthread_getattr_np would give them too, but it locks and allocates. The first thread's
 * descriptor has no such pair; its stack is where the kernel put it. */
static struct stack_bounds find_bounds(void)
{
    const uintptr_t *words = (const uintptr_t *)pthread_self();
    uintptr_t top = (uintptr_t)words, thread_id = (uintptr_t)SYS(gettid, 0);
    for (size_t i = 0; i + 1 < DESCRIPTOR_WORDS; i++) {
        uintptr_t start = words[i], size = words[i + 1];
        /* The thread's id lies between a link to a neighbour's descriptor and a pointer into its
         * own, and can add up with either. */
        if (start >= LOWEST_ADDRESS && start < top && size >= MIN_STACK_BYTES && size < top &&
            size != thread_id && size > top - start &&
            size - (top - start) <= MAX_BYTES_ABOVE_DESCRIPTOR)
            return (struct stack_bounds){top, top, start};
    }
    top = (uintptr_t)__libc_stack_end;
    uint64_t limit = sys_limit(RLIMIT_STACK);
    return (struct stack_bounds){top, top, limit < top ? top - (uintptr_t)limit : 0};
}

/* A signal handler that finds `top` set finds the rest. */
static void keep(struct stack_bounds bounds)
{
    own_stack.low = bounds.low;
    own_stack.floor = bounds.floor;
    atomic_signal_fence(memory_order_seq_cst);
    own_stack.top = bounds.top;
}

bool bounds_extend(uintptr_t sp)
{
    if (own_stack.top == 0)
        keep(find_bounds());
    struct stack_bounds bounds = own_stack;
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
    own_stack.low = start > bounds.floor ? start : bounds.floor;
    return true;
}

void bounds_forget(uintptr_t start, size_t size)
{
    if (start >= own_stack.top || page_ceiling(start + size) <= own_stack.low)
        return;
    own_stack.low = own_stack.top;
    atomic_fetch_add(&rule_generation, 1);
}
