/* Finds the parts of anonymous regions that a trace would have known from their mapping calls. The
 * kernel merges neighbouring mappings, so one region may hold several. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_LANDMARKS_H
#define PRELOAD_RECORDER_SNAPSHOT_LANDMARKS_H

#include "common/system/proc.h"
#include "common/system/regions.h"

/* Each returns a sorted array of struct span. `map` is from smaps. */
GArray *find_module_bss(const struct proc *proc, const struct map *map);
GArray *find_thread_stacks(const struct proc *proc, const struct map *map);

#endif
