/* Judges stopped threads by where they are, and lets them run on to better places. All of this runs
 * on the tracer, and `threads` is as in stop/stop.h. */
#ifndef PRELOAD_RECORDER_INJECT_SAFE_POINT_H
#define PRELOAD_RECORDER_INJECT_SAFE_POINT_H

#include "preload/recorder/stop/tracee.h"

/* From best to worst. */
enum thread_place {
    PLACE_CLEAR,     /* it holds no lock of the allocator's or the loader's */
    PLACE_LOCK_WAIT, /* it waits for a lock; not for theirs, if no thread is any worse */
    PLACE_BUSY,      /* it may be inside the allocator, or in a signal handler */
    PLACE_UNSAFE,    /* it is inside the loader, the shim, or code that is to be replaced */
};

/* Whether a thread at `ip` is part way through bytes that attaching and detaching replace. */
bool is_in_patch(const struct tracee *tracee, uint64_t ip);

/* A thread that is at `worst` or better, and has room for calls on a stack of glibc's; or 0. */
pid_t safe_thread(const struct tracee *tracee, const GArray *threads, enum thread_place worst);

/* Lets each thread that is worse than `wanted` run for instants, until none is or the time is up.
 * Updates `threads`, and returns the worst place. That is PLACE_UNSAFE too where a thread has
 * started or ended meanwhile: the process must then be stopped afresh. */
enum thread_place settle_threads(const struct tracee *tracee, GArray *threads,
                                 enum thread_place wanted, int64_t patience_us);

#endif
