/* How long a thread had been asleep when it was stopped.
 *
 * Nothing tells how much of an interrupted call's timeout is left. But the scheduler shows when
 * the thread last ran, by a clock that each CPU keeps for itself, and how often it has left a CPU.
 */
#ifndef PRELOAD_RECORDER_STOP_SLEEP_H
#define PRELOAD_RECORDER_STOP_SLEEP_H

#include <sched.h>
#include <stdint.h>

/* For each CPU, g_get_monotonic_time less the scheduler's clock. They start as zeros: not known. */
struct cpu_clocks {
    int64_t offset_us[CPU_SETSIZE];
};

struct sleep {
    int64_t since_us; /* by g_get_monotonic_time, and never too early; 0 if not known */
    uint64_t switches;
};

/* Before the thread is interrupted. The caller may move to the thread's CPU for a moment. */
struct sleep sleep_observe(pid_t id, struct cpu_clocks *clocks);

/* Once it has stopped. 0 if that is not known, or the thread has woken in between. */
int64_t sleep_length_us(pid_t id, struct sleep sleep);

#endif
