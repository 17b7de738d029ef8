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
    uint64_t charge_bytes, limit_bytes; /* of the group whose limit binds; else the innermost */
    uint64_t available_bytes;           /* the least that any group has left, file cache aside */
};

#define NO_CGROUP ((struct cgroup_memory){UNKNOWN, UNKNOWN, UNKNOWN})

struct system_memory system_memory(void);

/* Of the groups that enclose a process, given its folder in /proc. */
struct cgroup_memory cgroup_memory(int proc_folder);

/* What this process can take without pushing others out; INT64_MAX if that is not known. */
int64_t available_memory_bytes(void);

#endif
