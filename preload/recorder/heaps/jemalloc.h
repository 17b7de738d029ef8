/* jemalloc 5.2 and 5.3 as they lie in a 64-bit process's memory. */
#ifndef PRELOAD_RECORDER_HEAPS_JEMALLOC_H
#define PRELOAD_RECORDER_HEAPS_JEMALLOC_H

#include "preload/recorder/heaps/slabs.h"

struct jemalloc {
    struct slab_heap *heap;
    bool is_5_2;
    uint64_t quantum; /* the step between the smallest size classes */
    uint64_t page;    /* its own, which may be larger than the kernel's */
    GArray *pairs;    /* uint64_t: second words of what may be an arena's two lists of caches */
};

static inline uint64_t jemalloc_class_bytes(const struct jemalloc *jemalloc, unsigned class)
{
    /* Below a quantum of 16 there is one more class. Then come four for each power of two. */
    if (jemalloc->quantum == 16 && class -- == 0)
        return 8;
    return class < 4 ? (class + 1) * jemalloc->quantum
                     : (class % 4 + 5) * jemalloc->quantum << (class / 4 - 1);
}

/* An arena starts its list of caches and its list of their descriptors in adjacent words, and a
 * descriptor lies in its cache. */
static inline bool jemalloc_may_list_caches(const struct jemalloc *jemalloc, uint64_t first,
                                            uint64_t second)
{
    return jemalloc->is_5_2 ? second - first - 512 < 1024 : second - first == 16;
}

/* jemalloc_caches.c: marks the blocks in threads' caches. The slabs are sorted. */
void jemalloc_read_caches(const struct jemalloc *jemalloc);

#endif
