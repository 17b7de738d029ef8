/* operator new may throw through its hook, which must then finish its record. A compiler's cleanup
 * would link the shim to libgcc_s. A personality routine that does the work itself needs nothing of
 * the unwinder that calls it. */
#include "preload/shim/hooks/shapes.h"

#include <unwind.h>

struct forwarding {
    struct forwarding *outer;
    struct call *call;
    const struct resize *resize; /* NULL for an allocation */
    bool freed;
};

static THREAD_LOCAL struct forwarding *innermost;

ALWAYS_INLINE void *finish(const struct forwarding *forwarding, void *result)
{
    innermost = forwarding->outer;
    return forwarding->resize != NULL
               ? resize_end(forwarding->call, forwarding->resize, result, forwarding->freed)
               : allocation_end(forwarding->call, result);
}

_Unwind_Reason_Code shapes_personality(int version, _Unwind_Action actions);

__attribute__((used)) _Unwind_Reason_Code shapes_personality(int version, _Unwind_Action actions)
{
    (void)version;
    if ((actions & _UA_CLEANUP_PHASE) && innermost != NULL)
        finish(innermost, NULL);
    return _URC_CONTINUE_UNWIND;
}

/* It does nothing else, so an exception that passes through it comes from `function`. */
static __attribute__((noinline)) void *call_guarded(word_function *function,
                                                    const size_t arguments[4])
{
    void *result = function(arguments[0], arguments[1], arguments[2], arguments[3]);
    __asm__ volatile(".cfi_personality 0x1b, shapes_personality" : "+r"(result));
    return result;
}

ALWAYS_INLINE void *forward(word_function *function, const size_t arguments[4],
                            struct forwarding *forwarding)
{
    innermost = forwarding;
    return finish(forwarding, call_guarded(function, arguments));
}

void *forward_allocation(word_function *function, struct call *call, const size_t arguments[4])
{
    allocation_begin();
    return forward(function, arguments, &(struct forwarding){innermost, call, NULL, false});
}

void *forward_resize(word_function *function, struct call *call, void *block,
                     const size_t arguments[4], bool freed)
{
    struct resize resize = resize_begin(call, block);
    return forward(function, arguments, &(struct forwarding){innermost, call, &resize, freed});
}
