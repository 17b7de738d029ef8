/* Finds the pools of CPython's allocator of small objects, by their headers. */
#ifndef PRELOAD_RECORDER_HEAPS_PYMALLOC_WALK_H
#define PRELOAD_RECORDER_HEAPS_PYMALLOC_WALK_H

#include "preload/recorder/heaps/walker.h"

/* A new walk with blocks alone. The used part of each arena is appended to `arenas` as a struct
 * span, lowest first. A pool that does not add up is left out, so it fails only for want of room.
 */
struct heap_walk *pymalloc_walk(const struct heap_source *source, uint32_t pool_bytes,
                                GArray *arenas);

/* Writes the calls that would have mapped them, as heap_walk_write does. `arenas` may be NULL. */
void pymalloc_write_arenas(const GArray *arenas, struct writer *writer);

#endif
