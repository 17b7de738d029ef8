/* Whether a stopped thread is inside a signal's handler, and what that has interrupted. */
#ifndef PRELOAD_RECORDER_INJECT_HANDLERS_H
#define PRELOAD_RECORDER_INJECT_HANDLERS_H

#include "preload/recorder/stop/thread.h"
#include "preload/recorder/stop/tracee.h"

/* From best to worst. */
enum handler_state {
    HANDLER_NONE,
    HANDLER_ACTIVE,
    HANDLER_OVER_ALLOCATOR, /* the interrupted code may hold the allocator's or the loader's lock */
    HANDLER_OVER_PATCH,     /* it was part way through bytes that are to be replaced */
};

/* On the tracer. Where it cannot tell, it takes the worse answer. */
enum handler_state handler_state_of(const struct tracee *tracee, pid_t id,
                                    const cpu_registers *registers);

#endif
