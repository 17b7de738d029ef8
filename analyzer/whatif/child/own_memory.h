/* The replayer's own memory, and how it is told from the allocator's.
 *
 * Everything that the replayer maps for itself has a path in /proc/self/smaps, so whatever has none
 * belongs to the allocator. No call here uses malloc; a failure ends the process. */
#ifndef ANALYZER_WHATIF_CHILD_OWN_MEMORY_H
#define ANALYZER_WHATIF_CHILD_OWN_MEMORY_H

#include <stddef.h>

#include "analyzer/whatif/script.h"

/* Names what failed, with errno, and exits with REPLAY_BROKEN. */
_Noreturn void give_up(const char *what);

/* Zeroed memory that a forked child shares. */
void *own_table(size_t size_bytes);

/* Zeroed memory that a forked child gets a copy of. Release it with munmap. */
void *own_stack(size_t size_bytes);

/* The whole process's resident bytes, cheaply. */
uint64_t process_resident_bytes(void);

struct replay_result measure_allocator(void);

#endif
