#include "analyzer/whatif/child/heap_apart.h"

#include <stdint.h>
#include <sys/mman.h>
#include <sys/queue.h>

enum {
    SLAB_BYTES = 256 << 10,
    LARGEST_SMALL_BYTES = 32 << 10,
    STEP_BYTES = 16,
    EXACT_CLASSES = 16,
    CLASSES_PER_DOUBLING = 8,
    CLASSES = EXACT_CLASSES + 7 * CLASSES_PER_DOUBLING + 1,
};

/* Sits at the start of its slab, which is aligned to its size. */
struct slab {
    LIST_ENTRY(slab) link; /* while it has a free block */
    void *freed;
    uint32_t carved, live, capacity;
};

static LIST_HEAD(, slab) with_room[CLASSES];

/* Rounds `*size_bytes` up to its class, by at most an eighth, and returns the class. */
static size_t size_class(size_t *size_bytes)
{
    size_t steps = *size_bytes == 0 ? 1 : (*size_bytes + STEP_BYTES - 1) / STEP_BYTES;
    size_t doublings = 0;
    for (; steps > EXACT_CLASSES; doublings++)
        steps = (steps + 1) / 2;
    *size_bytes = steps * STEP_BYTES << doublings;
    return steps + doublings * CLASSES_PER_DOUBLING;
}

static char *map_pages(size_t size_bytes)
{
    void *pages = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static struct slab *map_slab(size_t block_bytes)
{
    char *pages = map_pages(2 * (size_t)SLAB_BYTES);
    if (pages == NULL)
        return NULL;
    /* The upper half where both fit, so that slabs abut and the kernel merges their mappings. */
    size_t before = SLAB_BYTES - (uintptr_t)pages % SLAB_BYTES;
    munmap(pages, before);
    if (before < SLAB_BYTES)
        munmap(pages + before + SLAB_BYTES, SLAB_BYTES - before);
    struct slab *slab = (struct slab *)(pages + before);
    slab->capacity = (SLAB_BYTES - sizeof *slab) / block_bytes;
    return slab;
}

void *heap_apart_allocate(size_t size_bytes)
{
    if (size_bytes > LARGEST_SMALL_BYTES)
        return map_pages(size_bytes);
    size_t class = size_class(&size_bytes);
    struct slab *slab = LIST_FIRST(&with_room[class]);
    if (slab == NULL) {
        slab = map_slab(size_bytes);
        if (slab == NULL)
            return NULL;
        LIST_INSERT_HEAD(&with_room[class], slab, link);
    }
    void *block = slab->freed;
    if (block != NULL)
        slab->freed = *(void **)block;
    else
        block = (char *)(slab + 1) + size_bytes * slab->carved++;
    if (++slab->live == slab->capacity)
        LIST_REMOVE(slab, link);
    return block;
}

void heap_apart_free(void *block, size_t size_bytes)
{
    if (size_bytes > LARGEST_SMALL_BYTES) {
        munmap(block, size_bytes);
        return;
    }
    size_t class = size_class(&size_bytes);
    struct slab *slab = (struct slab *)((uintptr_t)block / SLAB_BYTES * SLAB_BYTES);
    *(void **)block = slab->freed;
    slab->freed = block;
    if (slab->live-- == slab->capacity)
        LIST_INSERT_HEAD(&with_room[class], slab, link);
    /* Keeping a class's only slab spares a site that allocates and frees in turn a mapping each
     * time. */
    if (slab->live == 0 && (LIST_FIRST(&with_room[class]) != slab || LIST_NEXT(slab, link))) {
        LIST_REMOVE(slab, link);
        munmap(slab, SLAB_BYTES);
    }
}
