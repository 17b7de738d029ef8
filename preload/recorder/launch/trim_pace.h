/* When `trim --every` looks at a process, and when it trims it. No I/O.
 *
 * A look costs fragtrace time, a trim stops the process, and memory that is used again must be
 * faulted in again. Each is kept to a small share while the process is busy. One that has fallen
 * quiet is trimmed at once, since that costs it nothing and its size then lasts.
 */
#ifndef PRELOAD_RECORDER_LAUNCH_TRIM_PACE_H
#define PRELOAD_RECORDER_LAUNCH_TRIM_PACE_H

#include <stdbool.h>
#include <stdint.h>

/* What can be learnt of a process for nearly nothing. */
struct vitals {
    int64_t time_ns, cpu_ns, resident_bytes;
};

struct back_off {
    unsigned futile_trims; /* in a row */
    int64_t until_ns;
};

struct trim_pace {
    int64_t interval_ns, least_bytes; /* the caller's to set; the rest start as zeros */
    struct vitals last, after_trim;
    int64_t looked_cpu_ns, next_look_ns, next_stop_ns;
    int64_t returned_bytes; /* by the last trim, until the next tick has judged it */
    /* By `is_quiet`: that a trim lasts between bursts says nothing of one during a burst. */
    struct back_off back_offs[2];
    bool is_quiet; /* in the last interval */
    bool was_busy; /* since the last look */
};

/* Called once in each interval. Returns whether to look. */
bool pace_tick(struct trim_pace *pace, struct vitals now);

/* After a look that took that much CPU time. */
void pace_looked(struct trim_pace *pace, int64_t cost_ns);

/* After a trim, or a refusal, which returns nothing. */
void pace_trimmed(struct trim_pace *pace, struct vitals now, int64_t returned_bytes,
                  int64_t stopped_ns);

#endif
