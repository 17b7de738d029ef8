/* Judges stopped threads by where they are, and lets them run on to better places. `threads` is as
 * in stop/stop.h, and what takes it runs on the tracer. */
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

/* A thread that is at `worst` or better, and has room for calls on a stack of glibc's; or 0. */
pid_t safe_thread(const struct tracee *tracee, const GArray *threads, enum thread_place worst);

/* Lets each thread that is worse than `wanted` run for instants, until none is or the time is up.
 * Updates `threads`, and returns the worst place. That is PLACE_UNSAFE too where a thread has
 * started or ended meanwhile: the process must then be stopped afresh. */
enum thread_place settle_threads(const struct tracee *tracee, GArray *threads,
                                 enum thread_place wanted, int64_t patience_us);

enum call_kind { CALL_ALLOCATOR, CALL_LOADER }; /* the loader calls the allocator too */

/* Runs on the tracer, with every thread stopped. */
typedef bool safe_work(pid_t id, void *context, GError **error);

struct search_outcome {
    const char *obstacle; /* what the threads did instead, or NULL if one was found */
    int64_t stopped_ns;   /* in all */
};

/* Stops the process again and again for up to five seconds, until a thread can make that kind of
 * call, and gives `work` that thread. Fails if a stop or `work` does. Refreshes the tracee. */
bool at_safe_point(struct tracee *tracee, enum call_kind kind, safe_work *work, void *context,
                   struct search_outcome *outcome, GError **error);

#endif
