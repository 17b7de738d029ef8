/* The processes in a cgroup, and which category of its ledger each belongs to. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_CGROUP_MEMBERS_H
#define PRELOAD_RECORDER_SNAPSHOT_CGROUP_MEMBERS_H

#include "common/system/cgroup.h"
#include "schema/cgroup.h"

struct cgroup_member {
    pid_t pid, proc_number;      /* the latter is 0 if /proc does not show it */
    enum cgroup_figure category; /* CGROUP_TRACED, CGROUP_UNTRACED or CGROUP_TRACER */
    uid_t user;
    uint64_t bytes; /* of anonymous memory, all that it shares included */
    char name[16];
};

struct traced_processes {
    GHashTable *numbers; /* in /proc, by pid */
    double seconds;      /* for which they have been followed; a child that is younger will join */
};

/* A new array of struct cgroup_member, the traced ones first. */
GArray *cgroup_members_read(const struct cgroup *cgroup, const struct traced_processes *traced);

/* Its folder in /proc, or -1. */
int cgroup_member_open(const struct cgroup_member *member);

/* Makes `bytes` count only its share of shared pages, if that can be read. The kernel walks its
 * page tables for that. */
void cgroup_member_read_share(struct cgroup_member *member);

/* How many seconds ago the oldest member started, and the traced service. That is the oldest
 * traced process, or the ancestor of which it is only a fork. */
struct cgroup_ages {
    double group_seconds, service_seconds;
};
struct cgroup_ages cgroup_members_ages(const GArray *members);

#endif
