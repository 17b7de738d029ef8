/* What the model knows of glibc's heaps. */
#ifndef COMMON_MODEL_ARENA_H
#define COMMON_MODEL_ARENA_H

#include <stdbool.h>
#include <stdint.h>

enum {
    GLIBC_DEFAULT_THRESHOLD = 128 << 10,
    GLIBC_MAX_THRESHOLD = 32 << 20, /* freeing a larger mapped chunk changes no threshold */
};

/* Whether the `free_bytes` after the last block of a thread arena's heap are its top chunk, which
 * malloc_trim leaves alone. free() itself returns a top that reaches the trim threshold, so a
 * longer run must be ordinary free chunks, cut off from the top by one held in a thread's cache.
 * Freeing a mapped chunk raises the threshold to twice its size; `tuned` says that the user set
 * one, which is then unknown. */
static inline bool is_arena_top(uint64_t free_bytes, uint64_t largest_freed_chunk, bool tuned)
{
    return tuned || free_bytes <= 2 * (largest_freed_chunk + GLIBC_DEFAULT_THRESHOLD);
}

#endif
