#include "preload/shim/hooks/object_marks.h"

#include <string.h>

#include "preload/shim/events/memory.h"

struct mark_leaf *_Atomic mark_chains[MARK_CHAINS];

/* Two interpreters may each add a leaf for the same addresses. The later one then goes unused. */
static __attribute__((noinline)) struct mark_leaf *add_leaf(uintptr_t address)
{
    struct mark_leaf *leaf = tracer_map(sizeof *leaf), *other;
    if (leaf == NULL)
        return NULL;
    leaf->number = address / MARK_LEAF_BYTES;
    struct mark_leaf *_Atomic *chain = &mark_chains[leaf->number % MARK_CHAINS];
    do {
        leaf->next = atomic_load(chain);
        other = mark_leaf_of(address);
    } while (other == NULL && !atomic_compare_exchange_weak(chain, &leaf->next, leaf));
    return other != NULL ? other : leaf;
}

bool object_mark(const void *object, size_t usable_bytes)
{
    struct mark_leaf *leaf = mark_leaf_of((uintptr_t)object);
    if (UNLIKELY(leaf == NULL) && (leaf = add_leaf((uintptr_t)object)) == NULL)
        return false;
    size_t offset = (uintptr_t)object % MARK_LEAF_BYTES, bit = offset / OBJECT_STEP_BYTES;
    leaf->bits[bit / 64] |= UINT64_C(1) << bit % 64;
    leaf->steps[offset / SMALLEST_POOL_BYTES] = (uint8_t)(usable_bytes / OBJECT_STEP_BYTES);
    return true;
}

void object_marks_clear(void)
{
    for (size_t i = 0; i < MARK_CHAINS; i++) {
        for (struct mark_leaf *leaf = mark_chains[i]; leaf != NULL; leaf = leaf->next)
            memset(leaf->bits, 0, sizeof leaf->bits);
    }
}
