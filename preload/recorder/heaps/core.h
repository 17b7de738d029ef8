/* A core file, as the kernel or gdb writes one on this kind of machine. Nothing in it is trusted.
 *
 * A core does not say which pages were in RAM. Those that count as held, and as resident, are the
 * ones that a sparse file stores, or in any other file those that are not all zeros.
 */
#ifndef PRELOAD_RECORDER_HEAPS_CORE_H
#define PRELOAD_RECORDER_HEAPS_CORE_H

#include "common/system/memory.h"
#include "common/system/regions.h"

struct core {
    pid_t pid;
    char *command;          /* its first 80 characters */
    const char *executable; /* "" if not known */
    struct map *map;        /* with the figures of what is held; inodes are made up */
    struct memory *memory;
    GArray *threads;         /* struct thread_registers */
    uint64_t missing_bytes;  /* that its headers promise, past the end of the file */
    uint64_t left_out_bytes; /* of writable memory that it lists, but has no contents for */
    bool lists_all;          /* as the kernel's do; gdb's have no trace of what they leave out */
    GMappedFile *file;
    GStringChunk *paths;
};

struct core *core_open(const char *path, GError **error);

/* For a core that does not list all: an address outside its map to which the process seems to
 * point, as to a mapping that was left out; or 0. `stacks` are passed over. */
uint64_t core_find_unlisted(const struct map *map, struct memory *memory, const GArray *stacks);

void core_free(struct core *core);
typedef struct core Core;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Core, core_free)

#endif
