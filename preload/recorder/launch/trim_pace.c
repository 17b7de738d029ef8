#include "preload/recorder/launch/trim_pace.h"

#include <sys/param.h>

enum {
    TIMES_A_LOOK = 20, /* from one to the next, at least: 5% of a core */
    TIMES_A_STOP = 100,
    QUIET_ONE_IN = 50, /* of a core's time */
    MOST_DOUBLINGS = 6,
};

static void judge_last_trim(struct trim_pace *pace, bool futile)
{
    struct back_off *back_off = &pace->back_offs[pace->is_quiet];
    back_off->futile_trims = futile ? MIN(back_off->futile_trims + 1, MOST_DOUBLINGS) : 0;
    back_off->until_ns = pace->after_trim.time_ns + (pace->interval_ns << back_off->futile_trims);
    pace->returned_bytes = 0;
}

/* A process that has not run has freed nothing. */
bool pace_tick(struct trim_pace *pace, struct vitals now)
{
    int64_t regained_bytes = now.resident_bytes - pace->after_trim.resident_bytes;
    if (pace->returned_bytes > 0)
        judge_last_trim(pace, regained_bytes > pace->returned_bytes / 2);
    pace->is_quiet =
        (now.cpu_ns - pace->last.cpu_ns) * QUIET_ONE_IN < now.time_ns - pace->last.time_ns;
    pace->was_busy |= !pace->is_quiet;
    pace->last = now;
    if (now.cpu_ns == pace->looked_cpu_ns || now.time_ns < pace->back_offs[pace->is_quiet].until_ns)
        return false;
    return (pace->is_quiet && pace->was_busy) ||
           now.time_ns >= MAX(pace->next_look_ns, pace->next_stop_ns);
}

void pace_looked(struct trim_pace *pace, int64_t cost_ns)
{
    pace->looked_cpu_ns = pace->last.cpu_ns;
    pace->next_look_ns = pace->last.time_ns + cost_ns * TIMES_A_LOOK;
    pace->was_busy = false;
}

/* The call's own CPU time does not make the process busy. One more look follows, since it may have
 * freed more as soon as it resumed. */
void pace_trimmed(struct trim_pace *pace, struct vitals now, int64_t returned_bytes,
                  int64_t stopped_ns)
{
    pace->last = pace->after_trim = now;
    pace->next_stop_ns = now.time_ns + stopped_ns * TIMES_A_STOP;
    if (returned_bytes > 0 && returned_bytes >= pace->least_bytes / 2)
        pace->returned_bytes = returned_bytes;
    else
        judge_last_trim(pace, true);
}
