#ifndef COMMON_SYSTEM_CLOCK_H
#define COMMON_SYSTEM_CLOCK_H

#include <stdint.h>
#include <time.h>

/* By CLOCK_THREAD_CPUTIME_ID, say. */
static inline int64_t cpu_time_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t monotonic_ns(void)
{
    return cpu_time_ns(CLOCK_MONOTONIC);
}

#endif
