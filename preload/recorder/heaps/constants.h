/* The constants of a process's modules. Where the loader has not changed a page, neither a copy nor
 * a core holds it, so they are read from the modules' files. */
#ifndef PRELOAD_RECORDER_HEAPS_CONSTANTS_H
#define PRELOAD_RECORDER_HEAPS_CONSTANTS_H

#include "common/system/memory.h"
#include "common/system/regions.h"
#include "schema/trace_format.h"

struct constants {
    struct memory *memory;
    const struct map *map;
    const struct proc *proc;
    GHashTable *files; /* inode to descriptor, or -1 */
};

/* Borrows all three. `proc` is NULL for a core, whose modules are opened by their paths, and used
 * only if they start as it says. */
void constants_init(struct constants *constants, struct memory *memory, const struct map *map,
                    const struct proc *proc);
void constants_clear(struct constants *constants);

/* The region of a file that holds `address` and cannot be written, or NULL. */
const struct region *constants_at(const struct map *map, uint64_t address);

/* A descriptor, which the caller must not close, for the file of a region; or -1. */
int constants_file(struct constants *constants, const struct region *region);

/* Reads up to `size` bytes from the file of such a region, and never from memory. */
bool constants_read(struct constants *constants, uint64_t address, void *out, size_t size);

/* From memory if it is held, or else from the file; 0 if neither has it. */
uint64_t constants_word(struct constants *constants, uint64_t address);

#endif
