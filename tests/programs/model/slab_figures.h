/* Prints what jemalloc, tcmalloc or mimalloc says of its own heap, without allocating. */
#ifndef SLAB_FIGURES_H
#define SLAB_FIGURES_H

#include <stdbool.h>
#include <stdint.h>

#include "scenarios/scenario.h"

#define WEAK __attribute__((weak))
WEAK int mallctl(const char *, void *, size_t *, void *, size_t);
WEAK int MallocExtension_GetNumericProperty(const char *, size_t *);
WEAK void MallocExtension_ReleaseFreeMemory(void);
WEAK void mi_collect(bool);
WEAK void *mi_heap_get_default(void);

struct mi_area {
    void *blocks;
    size_t reserved, committed, used, block_size;
};
WEAK bool mi_heap_visit_blocks(const void *, bool,
                               bool (*)(const void *, const struct mi_area *, void *, size_t,
                                        void *),
                               void *);

enum { MAX_HEAPS = 64, MAX_SEGMENTS = 256, SEGMENT_BYTES = 32 << 20, SLICE_BYTES = 64 << 10 };
static void *heaps[MAX_HEAPS];
static size_t heap_count;

static size_t jemalloc_figure(const char *name)
{
    size_t value = 0, size = sizeof value;
    mallctl(name, &value, &size, NULL, 0);
    return value;
}

static void print_jemalloc(void)
{
    size_t page = jemalloc_figure("arenas.page");
    require(mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0, "mallctl");
    print_figure("allocated", jemalloc_figure("stats.allocated"));
    print_figure("active", jemalloc_figure("stats.active"));
    print_figure("dirty", jemalloc_figure("stats.arenas.4096.pdirty") * page);
    print_figure("thread_cache", jemalloc_figure("stats.arenas.4096.tcache_bytes"));
}

static size_t tcmalloc_figure(const char *name)
{
    size_t value;
    require(MallocExtension_GetNumericProperty(name, &value), name);
    return value;
}

static void print_tcmalloc(void)
{
    size_t cached = tcmalloc_figure("tcmalloc.thread_cache_free_bytes") +
                    tcmalloc_figure("tcmalloc.transfer_cache_free_bytes");
    size_t dirty = tcmalloc_figure("tcmalloc.pageheap_free_bytes");
    print_figure("allocated", tcmalloc_figure("generic.current_allocated_bytes") + cached);
    print_figure("active", tcmalloc_figure("generic.heap_size") - dirty -
                               tcmalloc_figure("tcmalloc.pageheap_unmapped_bytes"));
    print_figure("dirty", dirty);
    print_figure("thread_cache", cached);
}

static size_t resident_bytes(uintptr_t start, size_t size)
{
    static unsigned char pages[SEGMENT_BYTES / 4096];
    size_t page = (size_t)getpagesize(), count = 0;
    require(mincore((void *)start, size, pages) == 0, "mincore");
    for (size_t i = 0; i < size / page; i++)
        count += pages[i] & 1;
    return count * page;
}

/* mimalloc does not count its dirty pages. They are those that the kernel has in a segment, outside
 * its header and its areas. */
struct mi_sums {
    size_t allocated, active, dirty, segment_count;
    uintptr_t segments[MAX_SEGMENTS];
};

static void add_segment(struct mi_sums *sums, uintptr_t segment)
{
    for (size_t i = 0; i < sums->segment_count; i++)
        if (sums->segments[i] == segment)
            return;
    require(sums->segment_count < MAX_SEGMENTS, "too many segments");
    sums->segments[sums->segment_count++] = segment;
    sums->dirty += resident_bytes(segment + SLICE_BYTES, SEGMENT_BYTES - SLICE_BYTES);
}

static bool add_area(const void *heap, const struct mi_area *area, void *block, size_t size,
                     void *context)
{
    (void)heap, (void)block, (void)size;
    struct mi_sums *sums = context;
    size_t bytes = (area->reserved + SLICE_BYTES - 1) & -(size_t)SLICE_BYTES;
    sums->allocated += area->used * area->block_size;
    sums->active += bytes;
    add_segment(sums, (uintptr_t)area->blocks & -(uintptr_t)SEGMENT_BYTES);
    sums->dirty -= resident_bytes((uintptr_t)area->blocks & -(uintptr_t)SLICE_BYTES, bytes);
    return true;
}

static void print_mimalloc(void)
{
    struct mi_sums sums = {0};
    for (size_t i = 0; i < heap_count; i++)
        mi_heap_visit_blocks(heaps[i], false, add_area, &sums);
    print_figure("allocated", sums.allocated);
    print_figure("active", sums.active);
    print_figure("dirty", sums.dirty);
}

/* mimalloc's figures are those of the threads that have called this. */
static void count_this_thread(void)
{
    if (mi_heap_get_default && heap_count < MAX_HEAPS)
        heaps[heap_count++] = mi_heap_get_default();
}

static void print_own_figures(void)
{
    (mallctl ? print_jemalloc : mi_collect ? print_mimalloc : print_tcmalloc)();
}

#endif
