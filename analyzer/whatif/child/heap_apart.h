/* The heap that --isolate gives a call site: slabs of equal blocks, each slab returned to the
 * kernel when it empties, and one mapping for each large block. It never uses malloc. One thread
 * at a time may call it. */
#ifndef ANALYZER_WHATIF_CHILD_HEAP_APART_H
#define ANALYZER_WHATIF_CHILD_HEAP_APART_H

#include <stddef.h>

/* Returns NULL when the kernel refuses. */
void *heap_apart_allocate(size_t size_bytes);

/* `size_bytes` is what the block was allocated with. */
void heap_apart_free(void *block, size_t size_bytes);

#endif
