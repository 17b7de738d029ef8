/* Works out which processes the kernel killed for want of memory.
 *
 * The kernel only counts kills, just before it sends SIGKILL. So when the count rises, the victims
 * are those that have SIGKILL pending or have just vanished, and the largest of them first. */
#ifndef PRELOAD_RECORDER_SERVE_OOM_KILLS_H
#define PRELOAD_RECORDER_SERVE_OOM_KILLS_H

#include "common/system/cgroup.h"

struct recording;

struct oom_kills {
    uint64_t in_group, in_machine; /* the counts when last read, or UNKNOWN */
    uint64_t unnamed;              /* kills whose victims were not yet to be seen */
    bool has_risen;                /* at the last poll; they then get until the next one */
    GHashTable *named;             /* the pids of victims, until another is killed long after */
    uint64_t named_ns;
};

/* Counts from now on. `cgroup` may be NULL, here and below. */
void oom_kills_start(struct oom_kills *kills, const struct cgroup *cgroup);

/* Reads the machine's count, which stands in for that of a group that has been removed with its
 * last process. It should be recent then, so that it tells of no other kill. */
void oom_kills_read_machine(struct oom_kills *kills);

/* Returns whether oom_kills_write has something to do. */
bool oom_kills_poll(struct oom_kills *kills, const struct cgroup *cgroup);

/* Writes TRACE_OOM_KILL. `members` has the struct cgroup_member of a moment ago, or is NULL. */
void oom_kills_write(struct oom_kills *kills, struct recording *recording, const GArray *members);

#endif
