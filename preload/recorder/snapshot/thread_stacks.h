/* Finds the threads of a process whose mapping calls were not seen, and their stacks.
 *
 * `threads` is NULL, or their struct thread_registers: an old or static glibc has no list of them
 * that can be found. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_THREAD_STACKS_H
#define PRELOAD_RECORDER_SNAPSHOT_THREAD_STACKS_H

#include "common/system/memory.h"
#include "common/system/regions.h"

/* The set of the addresses of glibc's descriptors, those of ended threads whose stacks it keeps
 * for reuse included. */
GHashTable *find_thread_descriptors(struct memory *memory, const struct map *map,
                                    const GArray *threads);

/* A sorted array of struct span, each a stack with its guard. The first thread's is not among them,
 * nor one that the program supplied from its own memory. `pagemap` is -1 for a core. */
GArray *find_thread_stacks(struct memory *memory, int pagemap, const struct map *map,
                           const GArray *threads);

#endif
