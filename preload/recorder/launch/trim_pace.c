#include "preload/recorder/launch/trim_pace.h"

#include <sys/param.h>

enum {
    TIMES_A_LOOK = 20, /* from one to the next, at least: 5% of a core */
    TIMES_A_STOP = 100,
    QUIET_ONE_IN = 50, /* of a core's time */
    MOST_DOUBLINGS = 6,
};

static void back_off(struct trim_pace *pace)
{
    pace->futile_trims = MIN(pace->futile_trims + 1, MOST_DOUBLINGS);
    pace->next_trim_ns = MAX(pace->next_trim_ns,
                             pace->after_trim.time_ns + (pace->interval_ns << pace->futile_trims));
}

static void judge_last_trim(struct trim_pace *pace, struct vitals now)
{
    if (now.resident_bytes - pace->after_trim.resident_bytes > pace->returned_bytes / 2)
        back_off(pace);
    else
        pace->futile_trims = 0;
    pace->returned_bytes = 0;
}

/* A process that has not run has freed nothing. */
bool pace_tick(struct trim_pace *pace, struct vitals now)
{
    bool quiet = (now.cpu_ns - pace->last.cpu_ns) * QUIET_ONE_IN < now.time_ns - pace->last.time_ns;
    pace->last = now;
    pace->was_busy |= !quiet;
    if (pace->returned_bytes > 0)
        judge_last_trim(pace, now);
    if (now.cpu_ns == pace->looked_cpu_ns)
        return false;
    return (quiet && pace->was_busy) || now.time_ns >= MAX(pace->next_look_ns, pace->next_trim_ns);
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
    pace->next_trim_ns = now.time_ns + stopped_ns * TIMES_A_STOP;
    if (returned_bytes > 0 && returned_bytes >= pace->least_bytes / 2)
        pace->returned_bytes = returned_bytes;
    else
        back_off(pace);
}
