/* Groups the blocks that a walk found, which have no stacks: by size, and by C++ type where a block
 * starts with a pointer to a vtable. A type's name is read only from a module's own constants. */
#ifndef PRELOAD_RECORDER_HEAPS_BLOCK_CLASSES_H
#define PRELOAD_RECORDER_HEAPS_BLOCK_CLASSES_H

#include "preload/recorder/heaps/glibc_walk.h"

/* Writes a TRACE_BLOCK_CLASS for each group. `proc` is NULL for a core, whose modules are then
 * opened by their paths, and used only if they start as the core says. `snapshot` is 0 for the
 * walk that `attach` begins with. */
void block_classes_write(const struct glibc_walk *walk, const struct map *map,
                         const struct proc *proc, uint32_t snapshot, struct writer *writer);

#endif
