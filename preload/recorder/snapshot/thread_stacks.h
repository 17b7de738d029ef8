/* Finds the stacks of a process whose mapping calls were not seen. `threads` is as in
 * thread_descriptors.h. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_THREAD_STACKS_H
#define PRELOAD_RECORDER_SNAPSHOT_THREAD_STACKS_H

#include "common/system/memory.h"
#include "common/system/regions.h"

/* A sorted array of struct span, each a stack with its guard. The first thread's is not among them,
 * nor one that the program supplied from its own memory. `pagemap` is -1 for a core. */
GArray *find_thread_stacks(struct memory *memory, int pagemap, const struct map *map,
                           const GArray *threads);

#endif
