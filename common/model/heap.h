/* One process image's blocks and their totals, as its heap events left them.
 *
 * A block being resized stays live until the resize ends, or until another block takes its address.
 * A new block at the address of a live one replaces it: a child's copy of its parent may be a
 * little behind the real fork.
 */
#ifndef COMMON_MODEL_HEAP_H
#define COMMON_MODEL_HEAP_H

#include "common/model/address_space.h"
#include "common/model/block_table.h"
#include "common/model/large_set.h"
#include "common/model/last_use.h"
#include "common/model/queues.h"
#include "common/model/site_table.h"

/* Hears of single blocks. All zero hears nothing. */
struct block_listener {
    /* After each event: the block that it freed or resized, or NULL; and the new one's id, or 0. */
    void (*applied)(void *data, uint32_t thread, const struct trace_heap_event *event,
                    const struct block *old, uint64_t new_id);
    /* As a block stops being live, for whatever reason. */
    void (*freed)(void *data, uint64_t address, const struct block *block, uint64_t time_ns);
    uint64_t last_watched_id; /* `freed` is called only for blocks up to this one */
    void *data;
};

struct heap {
    uint64_t *last_block_id; /* shared by the heaps of one recording */
    struct block_table blocks;
    struct site_table sites;
    struct last_use last_use;
    GTree *large;       /* as in large_set.h */
    GHashTable *queues; /* as in queues.h */
    struct block_listener listener;
    struct sampling sampling;   /* with a rate, the totals are estimates; set by the owner */
    uint32_t object_rate;       /* what each of pymalloc's objects stands for; 0 before the first */
    uint64_t last_inherited_id; /* blocks up to this one came from the parent */
    uint64_t live_bytes, live_slack_bytes, live_blocks, peak_live_bytes;
    uint64_t unmatched_frees;
    GHashTable *threads; /* by id, until they end */
};

static inline uint64_t heap_weight(const struct heap *heap, uint64_t address,
                                   const struct block *block)
{
    if (G_UNLIKELY(block->is_object))
        return heap->object_rate;
    return sampling_weight(&heap->sampling, address, block->size_bytes + block->slack_bytes);
}

void heap_init(struct heap *heap, uint64_t *last_block_id);
/* Makes an empty heap a forked child's copy of `parent`. */
void heap_inherit(struct heap *heap, const struct heap *parent);
void heap_clear(struct heap *heap);

void heap_apply(struct heap *heap, struct address_space *space, uint32_t thread,
                const struct trace_heap_batch *batch);
void heap_apply_draw(struct heap *heap, const struct trace_draw *draw);
void heap_end_thread(struct heap *heap, uint32_t thread);

/* As rows of CHECKPOINT_HEAP_THREAD. Restoring one needs its blocks to be there. */
void heap_save_threads(const struct heap *heap, const struct checkpoint_sink *sink);
void heap_restore_thread(struct heap *heap, const uint64_t *row);

#endif
