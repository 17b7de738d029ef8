/* A process's memory cgroup, of version 1 or 2, and what the kernel says of it.
 *
 * Figures are UNKNOWN (proc.h) where the kernel does not give them, or the group has been removed.
 * Threads: a struct cgroup never changes, so any number may read it.
 */
#ifndef COMMON_SYSTEM_CGROUP_H
#define COMMON_SYSTEM_CGROUP_H

#include "common/system/proc.h"

struct cgroup;

/* Of the group's own limit and those of its ancestors, the one that leaves the least room. */
struct cgroup_limit {
    uint64_t bytes;
    uint64_t charge_bytes; /* of the group that has the limit; without one, of the group itself */
    uint64_t room_bytes;   /* before that group's working set reaches the limit */
    uint64_t level;        /* 0 for the group's own, 1 for its parent's; UNKNOWN if out of sight */
};

struct cgroup_figures {
    uint64_t charge_bytes;
    uint64_t working_set_bytes; /* as Kubernetes counts it: the charge less inactive page cache */
    uint64_t swap_bytes, oom_kills;
    struct cgroup_limit limit;

    /* Parts of the charge. They are never UNKNOWN unless it is, and never add up to more. */
    uint64_t anonymous_bytes, shared_bytes, cache_bytes, kernel_bytes;
    uint64_t droppable_bytes; /* of cache_bytes: what is not locked */
    /* Of kernel_bytes. Version 1 gives none of these. */
    uint64_t stack_bytes, page_table_bytes, socket_bytes, reclaimable_slab_bytes;
};

/* The innermost group that accounts for a process's memory, given the process's folder in /proc. It
 * is looked for in this process's mounts, and then in that one's, which is where a sidecar finds
 * it. NULL if there is none, or it is in neither. */
struct cgroup *cgroup_open(int proc_folder);
struct cgroup *cgroup_ref(struct cgroup *cgroup);
void cgroup_unref(struct cgroup *cgroup);
typedef struct cgroup Cgroup;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cgroup, cgroup_unref)

/* Whether that process is still in the group that it was in at cgroup_open, or has ended. */
bool cgroup_still_holds(const struct cgroup *cgroup, int proc_folder);

unsigned cgroup_version(const struct cgroup *cgroup);
/* As /proc/PID/cgroup gives it, of the group or of its ancestor so many levels up. The caller frees
 * it. */
char *cgroup_path(const struct cgroup *cgroup, uint64_t level);

/* The group is at least so old. The kernel dates its folder from when that was last looked up
 * afresh. */
int64_t cgroup_age_seconds(const struct cgroup *cgroup);

struct cgroup_figures cgroup_read(const struct cgroup *cgroup);
struct cgroup_limit cgroup_read_limit(const struct cgroup *cgroup);
/* These two are single counters, and cheap enough to poll. */
uint64_t cgroup_read_charge(const struct cgroup *cgroup);
uint64_t cgroup_read_oom_kills(const struct cgroup *cgroup);

/* A new array of pid_t: the processes in the group and below it. One in a pid namespace that this
 * process cannot see is 0 in version 2, and missing in version 1. */
GArray *cgroup_read_pids(const struct cgroup *cgroup);

#endif
