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

/* Estimates what arenas hold from a random sample of their objects.
 *
 * What the sample does not fill of an arena is pinned. An arena with few objects often has none in
 * the sample, and is taken to be pinned as those are that have only one or two. */
struct arena_estimate {
    uint64_t rate;         /* how many objects each one stands for */
    uint64_t unseen_bytes; /* resident, in arenas with no object in the sample */
    GArray *lone_stacks;   /* of the objects that are nearly alone in their arenas */
};

void arena_estimate_init(struct arena_estimate *estimate, uint64_t rate);
/* In place of pymalloc_sweep. */
struct heap_contents arena_estimate_add(struct arena_estimate *estimate, struct sweep *sweep,
                                        uint64_t start, uint64_t end, uint64_t segment_id);
/* Shares the unseen arenas among stacks, or gives them to stack 0, and clears the estimate. */
void arena_estimate_finish(struct arena_estimate *estimate, struct sweep *sweep);

/* An estimate of objects' bytes is within this of the truth at least 19 times in 20. */
uint64_t pymalloc_error(uint64_t rate, uint64_t bytes);

/* For memory that is no known arena, and has a block. If that is an object, as in the arenas that
 * a process had before it was attached to, counts its objects as resident and returns true. */
bool pymalloc_pass_objects(struct sweep *sweep, uint64_t rate, uint64_t end);

#endif
