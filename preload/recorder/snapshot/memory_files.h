/* Memory that a process holds without mapping it: memfds, deleted files on tmpfs, and the System V
 * segments that it made and nobody has attached. None of it is in the resident size. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_MEMORY_FILES_H
#define PRELOAD_RECORDER_SNAPSHOT_MEMORY_FILES_H

#include <sys/stat.h>

#include "preload/recorder/snapshot/snapshot.h"

enum { FILE_BLOCK_BYTES = 512 }; /* the unit of stat's count of blocks */

/* The inode of a file, or the id of a segment with a device of 0. */
struct file_id {
    uint64_t device, inode;
};

struct memory_file {
    struct file_id id;
    enum trace_memory_file_kind kind;
    uint32_t stack;
    uint64_t bytes;
    int64_t made_us, accessed_us; /* the latter by a read or by mapping it, in any process */
    char *path;                   /* NULL for a segment */
};

/* A set that owns its struct file_id. */
GHashTable *file_id_set_new(void);
/* It does not wait for a network's file system. */
bool file_examine(int folder, const char *name, struct statx *status, struct file_id *id);
bool file_is_in_ram(int folder, const char *name);

/* A new array of struct memory_file, with all their bytes, whether those are mapped or not. */
GArray *memory_files_of(int proc_folder, pid_t pid);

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
