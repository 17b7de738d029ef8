/* Works out where the kernel will look for room when a process calls mmap. */
#ifndef PRELOAD_WIRE_ARCH_WINDOWS_X86_H
#define PRELOAD_WIRE_ARCH_WINDOWS_X86_H

#include "common/system/proc.h"
#include "common/system/regions.h"
#include "schema/free_space.h"

/* `map` may be NULL: the whole address space is then one window. */
struct mmap_windows windows_find(const struct proc *proc, const struct map *map,
                                 unsigned pointer_bytes);

#endif
