/* Where the kernel puts a mapping that has no hint.
 *
 * It searches downwards from mmap_base and, failing that, upwards from a third of the address
 * space. A mapping must fit inside one of those two windows. */
#ifndef SCHEMA_FREE_SPACE_H
#define SCHEMA_FREE_SPACE_H

#include <stdint.h>

struct mmap_windows {
    uint64_t floor;         /* the lowest address that can be mapped */
    uint64_t mmap_base;     /* ends the first window; equals floor in the legacy layout */
    uint64_t fallback_base; /* starts the second window */
    uint64_t top;           /* ends it, and the address space */
};

enum { STACK_GUARD_GAP_BYTES = 1 << 20 };

#endif
