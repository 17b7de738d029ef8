/* Recognises jemalloc, tcmalloc or mimalloc inside a process's executable, and plans its tracing.
 */
#ifndef PRELOAD_RECORDER_BINARIES_LINKED_ALLOCATOR_H
#define PRELOAD_RECORDER_BINARIES_LINKED_ALLOCATOR_H

#include "common/system/proc.h"
#include "preload/wire/linked.h"

/* Never NULL. It lasts until the exit, and serves every process that runs the same file. Any thread
 * may ask. */
const struct linked_plan *linked_allocator_plan(const struct proc *proc);

/* The assignments that make it purge at once, as a new string. */
char *linked_allocator_settings(const struct linked_summary *summary);

/* What the user should know of the outcome, as a new string; or NULL. `summary` is not trusted. */
char *linked_allocator_note(const struct linked_summary *summary, pid_t pid);

#endif
