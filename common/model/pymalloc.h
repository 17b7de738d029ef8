/* All that the model knows of pymalloc, CPython's allocator of small objects.
 *
 * It gives an arena back only when no object is left in it, and never a part of one. So the free
 * pages of an arena that holds an object are pinned, and only an empty arena is releasable. */
#ifndef COMMON_MODEL_PYMALLOC_H
#define COMMON_MODEL_PYMALLOC_H

#include "common/model/process.h"
#include "common/model/sweep.h"

/* For a segment that holds blocks, or NULL. */
bool pymalloc_is_arena(const struct process *process, const struct segment *segment);

/* sweep_heap for an arena. Its wholly free pages are shared among stacks by their live bytes. */
struct heap_contents pymalloc_sweep(struct sweep *sweep, uint64_t start, uint64_t end,
                                    uint64_t segment_id);

#endif
