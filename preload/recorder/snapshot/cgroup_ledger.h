/* Splits a cgroup's charge into the categories of schema/cgroup.h, and names what holds them.
 *
 * Threads: any may read a ledger, but only one at a time. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_CGROUP_LEDGER_H
#define PRELOAD_RECORDER_SNAPSHOT_CGROUP_LEDGER_H

#include "common/trace/writer.h"
#include "preload/recorder/snapshot/cgroup_members.h"

struct cgroup_ledger {
    /* The caller sets these. */
    struct cgroup *cgroup;
    struct traced_processes traced;
    uint64_t ring_bytes; /* that are resident in those processes */
    int trace_fd;

    /* The last reading. */
    uint64_t figures[CGROUP_FIGURES];
    GArray *members;  /* with their bytes made to add up to their categories */
    uint64_t cost_ns; /* of CPU time, the search for files aside */

    /* What readings keep for later ones. */
    uint64_t limit_level;
    int64_t first_us; /* on the monotonic clock; `ages` are as of then */
    struct cgroup_ages ages;
    GHashTable *files; /* as the last search found them */
    uint64_t searched_bytes, most_searched_bytes;
    int64_t next_search_us;
};

/* Takes over the reference to `cgroup`. */
struct cgroup_ledger *cgroup_ledger_new(struct cgroup *cgroup, int trace_fd);
void cgroup_ledger_free(struct cgroup_ledger *ledger);

void cgroup_ledger_add_traced(struct cgroup_ledger *ledger, pid_t pid, pid_t proc_number);

/* Returns false, and leaves the last reading, if the group is gone. Searches for tmpfs files take
 * at most 2% of the time, unless `is_urgent` or the files have reached a new high. */
bool cgroup_ledger_read(struct cgroup_ledger *ledger, bool is_urgent);

/* Writes the last reading as TRACE_CGROUP_SAMPLE and TRACE_CGROUP_HOLDER. */
void cgroup_ledger_write(const struct cgroup_ledger *ledger, struct writer *writer);

/* Reads and writes once, for the cgroup of the first of these processes. */
void cgroup_ledger_write_once(const pid_t *pids, size_t count, struct writer *writer);

/* cgroup_open, with a note in the trace if the process has a cgroup that cannot be reached. */
struct cgroup *cgroup_open_or_note(int proc_folder, struct writer *writer);

#endif
