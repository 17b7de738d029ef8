/* Whether a thread's seccomp filters would kill it for system calls that it is made to make. */
#ifndef PRELOAD_RECORDER_STOP_FILTERS_H
#define PRELOAD_RECORDER_STOP_FILTERS_H

#include <stddef.h>
#include <sys/types.h>

/* From best to worst. A call that merely fails is harmless. */
enum filter_verdict {
    FILTER_HARMLESS,
    FILTER_UNREADABLE, /* reading one takes CAP_SYS_ADMIN, and having no filter oneself */
    FILTER_MAY_KILL,   /* depending on the call's arguments */
    FILTER_KILLS,
};

/* On the tracer, for a stopped thread of a 64-bit process. For the last two verdicts `culprit`,
 * which may be NULL, gets the index of the call. */
enum filter_verdict filters_judge(pid_t id, const int *calls, size_t count, size_t *culprit);

#endif
