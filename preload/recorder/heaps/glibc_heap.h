/* glibc's allocator as it lies in a process's memory, found by its shape and without symbols.
 *
 * It knows glibc 2.28 to 2.43, in 32 and 64 bits. Nothing read is trusted: the process may be
 * running, or the core damaged. A *chunk* is a block with the two words before it, of which the
 * second holds its size and three flags.
 */
#ifndef PRELOAD_RECORDER_HEAPS_GLIBC_HEAP_H
#define PRELOAD_RECORDER_HEAPS_GLIBC_HEAP_H

#include "preload/recorder/heaps/walker.h"

enum {
    CHUNK_PREVIOUS_IN_USE = 1,
    CHUNK_MAPPED = 2,
    CHUNK_FLAGS = 7,
    CHUNK_ALIGNMENT = 16, /* of its block */
    CHUNK_OF_THREAD_ARENA = 4,
    ARENA_BINS = 127, /* the first is unsorted, and the last always empty */
};

struct glibc_arena {
    uint64_t address, top_field, end; /* of its struct; the bins start two words after that field */
    uint64_t top, system_bytes, threads;
    bool locked;
    bool contiguous; /* it is the main arena, and all in the brk heap */
};

/* The brk heap, or one mapping of an arena. Its chunks fill [first_chunk, end). */
struct glibc_extent {
    uint64_t start, first_chunk, end;
    uint32_t arena;
};

struct glibc_heap {
    const struct heap_source *source;
    struct memory *memory;              /* the source's */
    uint64_t word;                      /* in bytes */
    GArray *arenas;                     /* the main one, then the others from the oldest */
    GArray *extents;                    /* by address; of the main arena, only a contiguous one */
    GArray *caches;                     /* uint64_t: the chunk that holds each thread's cache */
    uint64_t cache_bytes, cache_chunks; /* in them and of them, going by their counts */
    struct malloc_settings settings;
    uint64_t first_break;                 /* where the main arena began; 0 if it is unused */
    uint64_t mapped_bytes, mapped_chunks; /* of those that are mapped on their own */
};
typedef struct glibc_heap GlibcHeap;

/* WALK_ABSENT if the allocator is not there, or has not been used. Clear `heap` in any case. */
enum walk_outcome glibc_heap_find(struct glibc_heap *heap, const struct heap_source *source);
void glibc_heap_clear(struct glibc_heap *heap);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GlibcHeap, glibc_heap_clear)

void glibc_sort_extents(struct glibc_heap *heap);

static inline struct glibc_arena *glibc_arena(const struct glibc_heap *heap, uint32_t index)
{
    return &g_array_index(heap->arenas, struct glibc_arena, index);
}

static inline const struct glibc_extent *glibc_extent(const struct glibc_heap *heap, size_t index)
{
    return &g_array_index(heap->extents, struct glibc_extent, index);
}

static inline uint64_t chunk_head(const struct glibc_heap *heap, uint64_t chunk)
{
    return memory_word(heap->memory, chunk + heap->word);
}

static inline uint64_t chunk_size(const struct glibc_heap *heap, uint64_t chunk)
{
    return chunk_head(heap, chunk) & ~(uint64_t)CHUNK_FLAGS;
}

/* The first address from `start` at which a chunk can lie. */
static inline uint64_t chunk_align(const struct glibc_heap *heap, uint64_t start)
{
    return start + (-(start + 2 * heap->word) & (CHUNK_ALIGNMENT - 1));
}

/* glibc_caches.c: fills in `caches` and their totals. `libc` is the region with libc's data. */
void glibc_find_caches(struct glibc_heap *heap, const struct region *libc);

/* Each appends the chunks of some free lists to `spans`, and returns false if a list is broken or
 * the source's deadline passes. The first is in glibc_caches.c, and the rest in glibc_lists.c. */
bool glibc_list_caches(const struct glibc_heap *heap, GArray *spans);
/* A singly linked list, whose links point `offset` bytes into each chunk. It stops after `most`
 * chunks, and leaves `*link` at the next one, or at 0 if there is none. */
bool glibc_list_chain(const struct glibc_heap *heap, uint64_t *link, uint64_t offset, uint64_t most,
                      GArray *spans);

/* Since 2.32, and in some older builds, a link is mixed with this, which its own address gives. */
static inline uint64_t chunk_link_key(const struct glibc_heap *heap, uint64_t chunk)
{
    return (chunk + 2 * heap->word) >> 12;
}

/* Where the heads of an arena's fast bins lie. They follow a lock, flags and a boolean. */
static inline struct span glibc_fast_bins(const struct glibc_heap *heap,
                                          const struct glibc_arena *arena)
{
    return (struct span){(arena->address + 3 * sizeof(int) + heap->word - 1) & -heap->word,
                         arena->top_field};
}

/* What a snapshot records of the heap, as yet with no lists read. Free it with g_free. */
struct trace_malloc_state *glibc_state_new(const struct glibc_heap *heap);

/* Adds a range of free chunks to one of its heaps. Give each range whole. */
void glibc_state_add_free(const struct glibc_heap *heap, struct trace_malloc_heap *summary,
                          struct span span);

/* glibc_walker's read_state. The lists of an arena that is in use meanwhile count as unread. */
void glibc_read_state(const struct heap_source *source, struct heap_state *state);

/* glibc_strays.c: finds what nothing lists, by trying each anonymous page outside the extents. It
 * adds the parts of a main arena that has left the brk heap to `extents`, the chunks that are
 * mapped on their own to `blocks`, and their mappings to the walk. Returns the size of those. */
uint64_t glibc_find_strays(struct glibc_heap *heap, struct heap_walk *walk,
                           struct block_list *blocks);

#endif
