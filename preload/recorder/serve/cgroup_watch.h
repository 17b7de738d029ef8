/* Samples the ledger of the recording's cgroup, and notices kills. That cgroup is the one of the
 * oldest process that is being recorded.
 *
 * Only two counters are polled: the charge and the kills. The ledger is read on a thread when the
 * charge has moved, and now and then besides. Readings take at most 1% of a core, or 5% while the
 * charge is moving towards a limit. A process that ends within 100 ms usually causes none. */
#ifndef PRELOAD_RECORDER_SERVE_CGROUP_WATCH_H
#define PRELOAD_RECORDER_SERVE_CGROUP_WATCH_H

#include <stdatomic.h>

#include "preload/recorder/serve/oom_kills.h"
#include "schema/cgroup.h"

/* Zeroed, it is ready. */
struct cgroup_watch {
    uint64_t figures[CGROUP_FIGURES]; /* of the last reading, if `has_figures` */
    bool has_figures;
    GArray *members; /* likewise: struct cgroup_member */

    bool has_started;
    struct cgroup_ledger *ledger; /* NULL without a cgroup; the thread's, while there is one */
    GThread *thread;
    atomic_bool is_done;
    struct oom_kills kills;
    uint64_t polled_ns, read_ns, cost_ns, catch_up_ns;
    uint64_t charge_bytes; /* as polled before the last reading */
    uint64_t written[CGROUP_CATEGORIES], written_ns;
};

/* Between rounds. */
void cgroup_watch_step(struct recording *recording);

/* How long the recorder may sleep, at most `milliseconds`, without missing the way to the limit. */
long cgroup_watch_pause_ms(const struct cgroup_watch *watch, long milliseconds);

/* Before the image of a process that has died is ended. */
void cgroup_watch_note_death(struct recording *recording);

/* At a mark or an exit: samples at once, if the charge has moved and that is cheap. */
void cgroup_watch_catch_up(struct recording *recording, bool is_mark);

/* Before the trace ends, and any images with it. */
void cgroup_watch_finish(struct recording *recording);

#endif
