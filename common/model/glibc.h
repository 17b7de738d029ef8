/* All that the model knows of glibc's allocator and threads. */
#ifndef COMMON_MODEL_GLIBC_H
#define COMMON_MODEL_GLIBC_H

#include "common/model/process.h"
#include "common/model/sweep.h"

/* To serve one block it may ask for this much more: two heaps of an arena. */
enum { GLIBC_MAX_OVERHEAD_BYTES = 128 << 20 };

/* What two adjacent anonymous regions are, where their shape says so; else MEMORY_ANONYMOUS. */
enum memory_type glibc_type_by_shape(const struct trace_region *low,
                                     const struct trace_region *high);
/* Whether releasing the segment raises the mmap threshold to its size. */
bool glibc_raises_threshold(const struct segment *segment);

/* The lowest heap of `state` that overlaps the range, or NULL. `state` may be NULL. */
const struct trace_malloc_heap *glibc_stated_heap(const struct trace_malloc_state *state,
                                                  uint64_t start, uint64_t end);

/* Both are 0 under another allocator. The header lies before each block. An arena's top is the
 * releasable end of its last heap, which malloc_trim leaves alone; this is the guess for a
 * snapshot that lacks the allocator's state. */
uint64_t glibc_header_bytes(const struct process *process);
uint64_t glibc_arena_top_bytes(const struct process *process, const struct segment *segment,
                               const struct heap_contents *contents);

#endif
