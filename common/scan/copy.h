/* Copies all of a process's memory that may hold a pointer, if there is room for that.
 *
 * It takes two steps, so that the process need be stopped only for the second. */
#ifndef COMMON_SCAN_COPY_H
#define COMMON_SCAN_COPY_H

#include "common/system/memory.h"
#include "common/system/regions.h"

/* What this process may still take: within its own limits, and no more than three quarters of what
 * the machine and its control groups have free, since the program needs the rest. */
int64_t spare_memory_bytes(void);

/* Whether that is enough for a copy of that size and a scan of so many blocks. */
bool scan_check_room(uint64_t copy_bytes, uint64_t blocks, GError **error);

/* Checks that, going by a map with figures, and makes room for the copy. */
struct memory *scan_copy_prepare(const struct proc *proc, const struct map *map,
                                 unsigned pointer_bytes, uint64_t blocks, GError **error);

/* Fills it from the stopped process, which has these struct thread_registers. May be repeated. */
bool scan_copy_take(struct memory *copy, const struct proc *proc, const struct map *map,
                    const GArray *threads, GError **error);

#endif
