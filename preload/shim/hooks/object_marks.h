/* Remembers which of pymalloc's objects were recorded, so that only their releases are.
 *
 * There is a bit for each 16 bytes of the address space, in leaves that are mapped as needed.
 * Threads: the bits of a page belong to the interpreter that owns the page, whose lock the caller
 * holds. Only adding a leaf is atomic.
 */
#ifndef PRELOAD_SHIM_HOOKS_OBJECT_MARKS_H
#define PRELOAD_SHIM_HOOKS_OBJECT_MARKS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "preload/wire/compiler.h"

enum {
    OBJECT_STEP_BYTES = 16,     /* of addresses and of size classes */
    SMALLEST_POOL_BYTES = 4096, /* all the objects of a pool have one size */
    MARK_LEAF_BYTES = 4 << 20,
    MARK_CHAINS = 1024,
};

struct mark_leaf {
    uintptr_t number;
    struct mark_leaf *next;
    uint8_t steps[MARK_LEAF_BYTES / SMALLEST_POOL_BYTES]; /* the size of each pool's objects */
    uint64_t bits[MARK_LEAF_BYTES / OBJECT_STEP_BYTES / 64];
};

extern struct mark_leaf *_Atomic mark_chains[MARK_CHAINS];

ALWAYS_INLINE struct mark_leaf *mark_leaf_of(uintptr_t address)
{
    uintptr_t number = address / MARK_LEAF_BYTES;
    struct mark_leaf *leaf =
        atomic_load_explicit(&mark_chains[number % MARK_CHAINS], memory_order_acquire);
    while (leaf != NULL && UNLIKELY(leaf->number != number))
        leaf = leaf->next;
    return leaf;
}

/* Returns NULL if there is no memory. */
struct mark_leaf *mark_leaf_add(uintptr_t address);

/* Unmarks an object and returns its usable size. Returns 0 for any other address. */
ALWAYS_INLINE size_t object_unmark(const void *block)
{
    struct mark_leaf *leaf = mark_leaf_of((uintptr_t)block);
    size_t offset = (uintptr_t)block % MARK_LEAF_BYTES, bit = offset / OBJECT_STEP_BYTES;
    if (leaf == NULL || LIKELY(!(leaf->bits[bit / 64] >> bit % 64 & 1)))
        return 0;
    leaf->bits[bit / 64] ^= UINT64_C(1) << bit % 64;
    return (size_t)leaf->steps[offset / SMALLEST_POOL_BYTES] * OBJECT_STEP_BYTES;
}

/* Returns false if there is no memory for the mark. */
ALWAYS_INLINE bool object_mark(const void *object, size_t usable_bytes)
{
    struct mark_leaf *leaf = mark_leaf_of((uintptr_t)object);
    if (UNLIKELY(leaf == NULL) && (leaf = mark_leaf_add((uintptr_t)object)) == NULL)
        return false;
    size_t offset = (uintptr_t)object % MARK_LEAF_BYTES, bit = offset / OBJECT_STEP_BYTES;
    leaf->bits[bit / 64] |= UINT64_C(1) << bit % 64;
    leaf->steps[offset / SMALLEST_POOL_BYTES] = (uint8_t)(usable_bytes / OBJECT_STEP_BYTES);
    return true;
}

/* No other thread may be running. */
void object_marks_clear(void);

#endif
