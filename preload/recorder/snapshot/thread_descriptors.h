/* Finds glibc's descriptors of threads, and their thread-local variables.
 *
 * A descriptor lies at the top of its thread's stack. Either the thread pointer points to it and
 * the variables lie below; or that points just past it and they follow.
 *
 * `threads` is NULL, or their struct thread_registers: an old or static glibc has no list of them
 * that can be found. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_THREAD_DESCRIPTORS_H
#define PRELOAD_RECORDER_SNAPSHOT_THREAD_DESCRIPTORS_H

#include "common/scan/scan.h"

enum { DESCRIPTOR_BYTES = 4096 }; /* glibc's struct pthread is smaller */

/* 0 if the thread is not one of glibc's. */
uint64_t descriptor_of_thread(struct memory *memory, uint64_t thread_pointer);

/* Sets of addresses. Both include ended threads whose stacks glibc keeps for reuse. */
GHashTable *find_thread_descriptors(struct memory *memory, const struct map *map,
                                    const GArray *threads);
GHashTable *find_thread_pointers(struct memory *memory, const struct map *map,
                                 const GArray *threads);

/* The first so many bytes of a thread's variables. */
struct span thread_locals(uint64_t thread_pointer, uint64_t bytes);

extern const struct scan_threading glibc_threading;

#endif
