/* How to trace an allocator that is linked into the executable, where no symbol can be rebound.
 *
 * The recorder reads the executable and makes this plan. The shim puts a jump to its hook at each
 * entry point, and the instructions that the jump covers in a page nearby. Either every entry is
 * patched or none: blocks whose release goes unseen would be called leaks.
 *
 * Addresses are the file's own, before the load bias. The layout is the same in 32-bit processes.
 */
#ifndef PRELOAD_WIRE_LINKED_H
#define PRELOAD_WIRE_LINKED_H

#include "preload/wire/arch/cpu.h"

enum { MAX_LINKED_ENTRIES = 224, MAX_LINKED_SPANS = 1024, LINKED_NAME_BYTES = 48 };
enum { LINKED_PAGE_MAP_BITS = 18 }; /* in each of the two levels of jemalloc's map of pages */

enum linked_outcome {
    LINKED_NONE,         /* the executable has no allocator that is known */
    LINKED_WHOLE,        /* its entry points can all be patched */
    LINKED_EXPORTED,     /* so can those that a stripped file exports; it may have others */
    LINKED_STRIPPED,     /* from here on, nothing is patched */
    LINKED_UNMOVABLE,    /* the start of `obstacle` cannot make way for a jump */
    LINKED_BYPASSED,     /* `obstacle` goes past the entry points */
    LINKED_CHANGED,      /* in memory, it is not as in the file */
    LINKED_NARROW,       /* the program is 32-bit */
    LINKED_REFUSED,      /* the process may not change its code, or has no room near it */
    LINKED_BESIDE_OTHER, /* malloc is neither this allocator's nor glibc's */
};

struct linked_summary {
    uint32_t outcome;
    uint32_t has_malloc; /* the executable exports malloc; else glibc's works beside it */
    char family[16];
    char variable[LINKED_NAME_BYTES]; /* what jemalloc reads in place of MALLOC_CONF, or "" */
    char obstacle[LINKED_NAME_BYTES];
};

struct linked_entry {
    char name[LINKED_NAME_BYTES]; /* as in entry_points.h */
    struct moved_code moved;
    uint32_t address; /* of the jump */
    uint8_t before[CPU_MAX_PROLOGUE_BYTES];
    uint32_t before_bytes;
};

struct linked_span {
    uint32_t start, end;
};

struct linked_plan {
    struct linked_summary summary;
    uint32_t usable_size, visit_heap, is_in_heap; /* functions to call; 0 where missing */
    /* Where the linker dropped the first: the root of jemalloc's map of pages, and its sizes. */
    uint32_t page_map, class_sizes, class_count;
    uint32_t sees_loader; /* the exported malloc and free are entries, not wrappers of some */
    uint32_t entry_count, span_count;
    struct linked_entry entries[MAX_LINKED_ENTRIES];
    struct linked_span spans[MAX_LINKED_SPANS]; /* the code that they reach, lowest first */
};

static inline bool linked_is_traced(const struct linked_summary *summary)
{
    return summary->outcome == LINKED_WHOLE || summary->outcome == LINKED_EXPORTED;
}

static inline bool linked_plan_covers(const struct linked_plan *plan, uintptr_t address)
{
    size_t low = 0, high = plan->span_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (plan->spans[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < plan->span_count && plan->spans[low].start <= address;
}

#endif
