/* Whether a stopped thread is inside a signal's handler, and what that has interrupted. */
#ifndef PRELOAD_RECORDER_INJECT_HANDLERS_H
#define PRELOAD_RECORDER_INJECT_HANDLERS_H

#include "preload/recorder/stop/thread.h"
#include "preload/recorder/stop/tracee.h"

enum { CONTENDED = 2 }; /* the value of one of glibc's locks that a thread waits for */

/* From best to worst. */
enum handler_state {
    /* There is none, or it has interrupted a safe point. A process that was forked in a handler, as
     * some of PostgreSQL's are, never leaves it. */
    HANDLER_HARMLESS,
    HANDLER_ON_SIGNAL_STACK, /* which may be small, and lie within the thread's own */
    HANDLER_OVER_ALLOCATOR, /* the interrupted code may hold the allocator's or the loader's lock */
    HANDLER_OVER_PATCH,     /* it was part way through bytes that are to be replaced */
};

/* On the tracer. Where it cannot tell, it takes the worse answer. */
enum handler_state handler_state_of(const struct tracee *tracee, pid_t id,
                                    const cpu_registers *registers);

#endif
