#include "preload/shim/hooks/object_marks.h"

#include <string.h>

#include "preload/shim/events/memory.h"

struct mark_leaf *_Atomic mark_chains[MARK_CHAINS];

/* Two interpreters may each add a leaf for the same addresses. The later one then goes unused. */
struct mark_leaf *mark_leaf_add(uintptr_t address)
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

void object_marks_clear(void)
{
    for (size_t i = 0; i < MARK_CHAINS; i++) {
        for (struct mark_leaf *leaf = mark_chains[i]; leaf != NULL; leaf = leaf->next)
            memset(leaf->bits, 0, sizeof leaf->bits);
    }
}
