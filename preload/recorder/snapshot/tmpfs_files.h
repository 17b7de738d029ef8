/* Finds the files that most likely make up a cgroup's tmpfs and shared memory.
 *
 * The kernel does not say which cgroup pays for a file. So this looks through the tmpfs mounts that
 * the group's processes see, for files that one of their users has written since the group began,
 * and adds the files without a name that they hold open. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_TMPFS_FILES_H
#define PRELOAD_RECORDER_SNAPSHOT_TMPFS_FILES_H

#include "preload/recorder/snapshot/cgroup_members.h"

struct tmpfs_search {
    const GArray *members; /* struct cgroup_member */
    uint64_t bytes;        /* that are to be explained; a larger file must be another group's */
    int64_t since_seconds; /* since the epoch */
    int trace_fd;          /* a file to leave out, or -1 */
};

/* Adds large files to `holders` by their paths, and small ones by their folders. It gives up after
 * some tens of thousands. */
void tmpfs_files_find(const struct tmpfs_search *search, GHashTable *holders);

#endif
