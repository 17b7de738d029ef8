/* The allocator that the shim forwards to. Filled once, at start-up. */
#ifndef PRELOAD_SHIM_HOOKS_ALLOCATOR_H
#define PRELOAD_SHIM_HOOKS_ALLOCATOR_H

#include "preload/shim/elf/loaded.h"
#include "preload/shim/events/state.h"
#include "preload/wire/join.h"

struct allocator {
    void *(*malloc)(size_t);
    void (*free)(void *);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    size_t (*usable_size)(void *); /* NULL if it has none */
    bool is_glibc;
    bool is_known; /* glibc, jemalloc, tcmalloc or mimalloc */
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
    const struct link_map *module;
    struct extent extent; /* of that module */
};

/* The one after the shim, and libc's own; they are the same unless the program has another. */
extern struct allocator next_allocator, libc_allocator;

/* The one whose own entry points are followed: next_allocator; or one that is linked into the
 * executable; or, beside glibc's, a mimalloc that was built not to replace malloc. The last has no
 * standard functions. */
extern struct allocator extended_allocator;

static inline bool allocator_is_linked(void)
{
    return extended_allocator.module == _r_debug.r_map;
}

/* Whether the executable exports malloc. */
extern bool program_has_malloc;

/* The realloc of an allocator that comes before the shim's exports, else NULL. */
extern void *(*program_realloc)(void *, size_t);

/* Also fills in what `description` says about the allocator. */
void allocator_find(struct join_request *description);

/* The block's usable size, or `otherwise` where the allocator cannot say. */
ALWAYS_INLINE size_t allocator_usable(const struct allocator *allocator, void *block,
                                      size_t otherwise)
{
    enum { CHUNK_IS_MAPPED = 2, CHUNK_FLAGS = 7 };
    /* malloc_usable_size would also read the next chunk's header: often a cache miss. */
    if (LIKELY(allocator->is_glibc)) {
        size_t header = ((const size_t *)cpu_untagged((uintptr_t)block))[-1];
        if (LIKELY(!(header & CHUNK_IS_MAPPED)))
            return (header & ~(size_t)CHUNK_FLAGS) - sizeof header;
    }
    if (allocator->usable_size == NULL)
        return otherwise;
    /* tcmalloc's allocates the first time, and gives 0 until its constructor has run. */
    self.in_allocator++;
    size_t usable = allocator->usable_size(block);
    self.in_allocator--;
    return usable != 0 ? usable : otherwise;
}

#endif
