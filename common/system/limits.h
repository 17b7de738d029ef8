/* The limits that the machine and its control groups put on memory. Figures are UNKNOWN (proc.h)
 * where they cannot be read or there is no limit. */
#ifndef COMMON_SYSTEM_LIMITS_H
#define COMMON_SYSTEM_LIMITS_H

#include "common/system/proc.h"

struct system_memory {
    uint64_t max_map_count, overcommit_mode, ram_and_swap_bytes, commit_limit_bytes,
        committed_bytes;
};

struct cgroup_memory {
    uint64_t charge_bytes, limit_bytes;
};

struct system_memory system_memory(void);

/* Of the group, the process's own or an ancestor, with the lowest limit; else of its own. */
struct cgroup_memory cgroup_memory(const struct proc *proc);

#endif
