/* Memory that a process holds without mapping it: memfds, deleted files on tmpfs, and the System V
 * segments that it made and nobody has attached. None of it is in the resident size. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_MEMORY_FILES_H
#define PRELOAD_RECORDER_SNAPSHOT_MEMORY_FILES_H

#include "preload/recorder/snapshot/snapshot.h"

/* The call stacks that made a process's files and segments. */
GHashTable *memory_file_origins_new(void);

/* Notes that `stack` has just made what is now this descriptor, or this segment. */
void memory_file_opened(GHashTable *origins, const struct proc *proc, uint32_t fd, uint32_t stack);
void memory_segment_made(GHashTable *origins, uint32_t id, uint32_t stack);

/* A new array, for the next function. Any thread may call this one. */
GArray *memory_files_read(const struct proc *proc, pid_t pid, const struct map *map);

/* Writes TRACE_MEMORY_FILES for each stack and kind. */
void memory_files_write(GArray *files, GHashTable *origins, struct writer *writer);

#endif
