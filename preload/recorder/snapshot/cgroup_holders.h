/* Sums what processes or files hold of a cgroup's charge, by their names. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_CGROUP_HOLDERS_H
#define PRELOAD_RECORDER_SNAPSHOT_CGROUP_HOLDERS_H

#include <sys/types.h>

#include "common/trace/writer.h"

GHashTable *cgroup_holders_new(void);
/* `pid` may be 0. */
void cgroup_holders_add(GHashTable *holders, const char *name, pid_t pid, uint64_t bytes);

/* Writes TRACE_CGROUP_HOLDER for the largest few, unless they are a trifle of `charge_bytes`. */
void cgroup_holders_write(GHashTable *holders, enum cgroup_figure category, uint64_t charge_bytes,
                          struct writer *writer);

#endif
