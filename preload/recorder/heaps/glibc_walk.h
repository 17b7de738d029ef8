/* Finds every block of a glibc heap that is still: stopped, copied or dumped. */
#ifndef PRELOAD_RECORDER_HEAPS_GLIBC_WALK_H
#define PRELOAD_RECORDER_HEAPS_GLIBC_WALK_H

#include "preload/recorder/heaps/glibc_heap.h"

struct glibc_walk {
    struct glibc_heap heap;
    GArray *blocks;        /* struct span: the usable bytes of each, lowest first */
    GArray *mappings;      /* struct span: of the blocks that are mapped on their own */
    uint64_t in_use_bytes; /* as mallinfo counts: with headers and threads' caches */
};
typedef struct glibc_walk GlibcWalk;

/* Fails, with a clause that says why, unless the chunks agree with the allocator's own totals. A
 * thread that was stopped inside the allocator can cause that. Clear `walk` either way. */
bool glibc_walk(struct glibc_walk *walk, struct memory *memory, const struct map *map,
                const GArray *threads, GError **error);
void glibc_walk_clear(struct glibc_walk *walk);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GlibcWalk, glibc_walk_clear)

/* Writes the calls that would have made its mappings and blocks, with no stack, for the writer's
 * current process. That must have no other record yet; later calls then match them. */
void glibc_walk_write(const struct glibc_walk *walk, struct writer *writer);

#endif
