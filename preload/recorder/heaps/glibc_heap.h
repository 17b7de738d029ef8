/* glibc's allocator as it lies in a process's memory, found by its shape and without symbols.
 *
 * It knows glibc 2.28 to 2.43, in 32 and 64 bits. Nothing read is trusted: the process may be
 * running, or the core damaged. A *chunk* is a block with the two words before it, of which the
 * second holds its size and three flags.
 */
#ifndef PRELOAD_RECORDER_HEAPS_GLIBC_HEAP_H
#define PRELOAD_RECORDER_HEAPS_GLIBC_HEAP_H

#include "common/system/memory.h"
#include "preload/recorder/snapshot/snapshot.h"

enum {
    CHUNK_PREVIOUS_IN_USE = 1,
    CHUNK_MAPPED = 2,
    CHUNK_FLAGS = 7,
    CHUNK_ALIGNMENT = 16, /* of its block */
    ARENA_BINS = 127,     /* the first is unsorted, and the last always empty */
};

struct glibc_arena {
    uint64_t address, top_field, end; /* of its struct; the bins start two words after that field */
    uint64_t top, system_bytes, threads;
    bool locked;
    bool contiguous; /* it is the main arena, and all in the brk heap */
};

/* The brk heap, or one mapping of a thread arena. Its chunks fill [first_chunk, end). */
struct glibc_extent {
    uint64_t start, first_chunk, end;
    uint32_t arena;
};

struct glibc_heap {
    struct memory *memory;
    uint64_t word;                      /* in bytes */
    GArray *arenas;                     /* the main one, then the others from the oldest */
    GArray *extents;                    /* by address */
    GArray *caches;                     /* uint64_t: the chunk that holds each thread's cache */
    uint64_t cache_bytes, cache_chunks; /* in them and of them, going by their counts */
    struct malloc_settings settings;
    uint64_t mapped_bytes; /* of chunks that are mapped on their own */
    int64_t deadline_ns;   /* of this thread's CPU time, for following lists; 0 for none */
};
typedef struct glibc_heap GlibcHeap;

/* Returns false if the allocator is not there, or has not been used. Clear `heap` either way.
 * `threads` is NULL, or their struct thread_registers: an old glibc may have no list of them. */
bool glibc_heap_find(struct glibc_heap *heap, struct memory *memory, const struct map *map,
                     const GArray *threads);
void glibc_heap_clear(struct glibc_heap *heap);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GlibcHeap, glibc_heap_clear)

/* The address space that a thread arena's extent reserves. */
static inline uint64_t glibc_reserved_bytes(const struct glibc_heap *heap)
{
    return heap->word == 8 ? 64 << 20 : 1 << 20;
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
void glibc_find_caches(struct glibc_heap *heap, const struct map *map, const struct region *libc,
                       const GArray *threads);

/* Each appends the chunks of some free lists to `spans`, and returns false if a list is broken or
 * the deadline passes. The first is in glibc_caches.c, and the rest in glibc_lists.c. */
bool glibc_list_caches(const struct glibc_heap *heap, GArray *spans);
bool glibc_list_bins(const struct glibc_heap *heap, const struct glibc_arena *arena, unsigned first,
                     unsigned end, GArray *spans);
bool glibc_list_fast_bins(const struct glibc_heap *heap, const struct glibc_arena *arena,
                          GArray *spans);
/* A singly linked list, whose links point `offset` bytes into each chunk. */
bool glibc_list_chain(const struct glibc_heap *heap, uint64_t link, uint64_t offset, GArray *spans);

/* Sorts an array of struct span, and joins those that touch. */
void spans_join(GArray *spans);

/* What a snapshot records of the heap, given its struct page_run. The
 * lists of an arena that is in use meanwhile, or that take over `budget_ns` unless that is 0, count
 * as unread. Free it with g_free. */
struct trace_malloc_state *glibc_heap_state(struct glibc_heap *heap, const GArray *runs,
                                            int64_t budget_ns);

/* Adds that to a snapshot of a running process that uses glibc, where its memory can be read. */
void glibc_heap_observe(struct snapshot *snapshot, const struct proc *proc,
                        const struct trace_process *image, enum trace_snapshot_kind kind);

#endif
