/* What the walkers of jemalloc, tcmalloc and mimalloc share. Each of those cuts its memory into
 * *slabs*: runs of pages with equal *slots*, of which a large block's has one. A slab goes back to
 * the system only once it is wholly free.
 *
 * A reader adds the slabs and the free pages, sorts them, and then says which slots are free or in
 * a cache. The same reader serves a walk and the state of a running process, for which it need not
 * follow the slabs' free lists.
 */
#ifndef PRELOAD_RECORDER_HEAPS_SLABS_H
#define PRELOAD_RECORDER_HEAPS_SLABS_H

#include "preload/recorder/heaps/walker.h"

struct slab {
    uint64_t start, end;
    uint64_t first, slot_bytes; /* where the slots begin, and the size of each */
    uint32_t slots;
    uint32_t used;       /* by the slab's own count, which includes `cached` and `own` */
    uint64_t first_free; /* for the reader's own use */

    uint32_t cached, own; /* in a cache, or the allocator's own data */
    uint32_t free;        /* that were marked so */
    size_t first_word;    /* of its part of `no_block` */
};

struct slab_heap {
    const struct heap_source *source;
    struct memory *memory;  /* the source's */
    struct heap_walk *walk; /* for failing */
    bool finds_blocks;

    GArray *slabs;
    /* struct span. Free pages that the allocator has kept; those among them that its call to
     * release memory returns; those that it has returned or never used; and its tables. */
    GArray *dirty, *purgeable, *clean, *tables;
    uint64_t caches; /* how many hold anything */

    /* The rest is private. */
    GArray *no_block; /* uint64_t: a bit for each slot */
    uint64_t faults, steps;
    char *first_fault;
};

/* These stand in for the three functions of a struct walker that has `read_slabs`. */
void slabs_walk(slab_reader *read, const struct heap_source *source, struct heap_walk *walk);
void slabs_finish(const struct heap_source *source, struct heap_walk *walk);
void slabs_read_state(slab_reader *read, const struct heap_source *source,
                      struct heap_state *state);

/* The rest is for readers. */

/* Whether to go on: nothing has failed, there is time, and there is room for `other_bytes` too. Ask
 * at each step of a long loop. */
bool slabs_go_on(struct slab_heap *heap, uint64_t other_bytes);

/* Counts a disagreement. A thread that is inside the allocator explains a few. */
void slabs_fault(struct slab_heap *heap, const char *what, uint64_t address);

/* Takes the members up to `first_free`. Returns the slab until the next call, or NULL for one that
 * cannot be.
 */
struct slab *slabs_add(struct slab_heap *heap, struct slab slab);

/* Appends a span of whole pages to one of the heap's arrays, if it is a possible one. */
void slabs_add_span(struct slab_heap *heap, GArray *spans, uint64_t start, uint64_t size_bytes);

/* Call it once all are added, and before the next three. It checks that nothing overlaps. */
void slabs_sort(struct slab_heap *heap);

/* The slab that holds the address, or NULL. */
struct slab *slabs_find(const struct slab_heap *heap, uint64_t address);

/* Marks a block as in a cache. `slot_bytes` is what that cache holds, or 0 for any. */
bool slabs_mark_cached(struct slab_heap *heap, uint64_t address, uint64_t slot_bytes);
/* The same for a list whose blocks each start with the next one's address. */
void slabs_mark_cached_list(struct slab_heap *heap, uint64_t link, uint64_t slot_bytes);
/* Marks the slot that holds the address as the allocator's own. */
void slabs_mark_own(struct slab_heap *heap, uint64_t address);

/* These do nothing unless the heap `finds_blocks`. The first marks the slots from `index`, a
 * multiple of 64, whose bits are set; the second all from any index; the last those of a list. */
void slab_mark_free(struct slab_heap *heap, struct slab *slab, uint32_t index, uint64_t bits);
void slab_mark_free_from(struct slab_heap *heap, struct slab *slab, uint32_t index);
void slab_mark_free_list(struct slab_heap *heap, struct slab *slab, uint64_t link);

/* The addresses that are multiples of `alignment`, lie where a heap may, and whose page is held. */
GArray *slabs_aligned_pages(const struct slab_heap *heap, uint64_t alignment);

#endif
