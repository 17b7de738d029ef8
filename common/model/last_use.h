/* What last used the bytes of a heap that hold no data now: which stack's block, and how it went.
 *
 * It follows one address in every LAST_USE_STRIDE, so its sums are estimates, and most events cost
 * one test. No size class or page shares a factor with the stride.
 */
#ifndef COMMON_MODEL_LAST_USE_H
#define COMMON_MODEL_LAST_USE_H

#include "common/model/block_table.h"
#include "common/model/checkpoint_sink.h"
#include "common/model/layout.h"

enum { LAST_USE_STRIDE = 40507 };

struct last_use {
    GHashTable *groups, *threads;
    struct last_use_thread *thread;  /* whose events are being applied */
    uint64_t header_bytes;           /* before each block; set by the owner */
    uint64_t live_bytes, peak_bytes; /* with padding, and without blocks mapped on their own */
};

/* One stack's share of the resident bytes of heaps. */
struct waste {
    uint32_t stack;
    uint64_t padding_bytes, freed_bytes;
    uint64_t shrunk_bytes; /* of both: cut off by a resize */
    /* Of the free bytes; schema/views/waste.sql says what each is. */
    uint64_t aligned_bytes, remote_bytes, free_only_bytes, purged_bytes, cached_bytes;
    uint64_t caching_threads;
};

void last_use_init(struct last_use *uses);
/* Makes an empty one a forked child's copy of `parent`. */
void last_use_inherit(struct last_use *uses, const struct last_use *parent);
void last_use_clear(struct last_use *uses);

/* The next `count` events are this thread's. */
void last_use_enter_thread(struct last_use *uses, uint32_t thread, size_t count);
void last_use_end_thread(struct last_use *uses, uint32_t thread);

/* Whether the two calls below have anything to do for a block. */
static inline bool last_use_follows(const struct last_use *uses, uint64_t address,
                                    const struct block *block)
{
    uint64_t length = uses->header_bytes + block->size_bytes + block->slack_bytes;
    return (address - uses->header_bytes) % LAST_USE_STRIDE + length >= LAST_USE_STRIDE;
}

void last_use_allocate(struct last_use *uses, uint64_t address, const struct block *block,
                       unsigned alignment_log2);
/* `has_allocated` is of the thread that frees it. */
void last_use_free(struct last_use *uses, uint64_t address, const struct block *block,
                   bool has_allocated);
/* After both, for a resize that left the block at its address. */
void last_use_resize(struct last_use *uses, uint64_t address, const struct block *old,
                     uint64_t new_bytes);

/* As rows of CHECKPOINT_USE and CHECKPOINT_USE_THREAD; and back from one of the former. */
void last_use_save(const struct last_use *uses, const struct checkpoint_sink *sink);
void last_use_restore_point(struct last_use *uses, const uint64_t *row);

/* A new array of struct waste, for a layout whose heaps and resident pages are known. */
GPtrArray *last_use_waste(const struct last_use *uses, const struct layout *layout,
                          const struct address_space *space, const char *allocator);

#endif
