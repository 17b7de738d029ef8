/* Tells which stacks' blocks wait in a queue: the oldest are freed first, while the stack's live
 * bytes go on to new highs. It sees the blocks that last_use.h follows, so its sums are estimates.
 */
#ifndef COMMON_MODEL_QUEUES_H
#define COMMON_MODEL_QUEUES_H

#include "common/model/block_table.h"
#include "common/model/site_table.h"

struct queue {
    uint64_t served_bytes, handed_bytes; /* schema/views/queues.sql says what each is */
    uint64_t first_wait_us, longest_wait_us;
    /* The rest is private. */
    uint64_t skipped_bytes;                                              /* freed out of turn */
    uint64_t pending_bytes, pending_handed_bytes, pending_skipped_bytes; /* since the last high */
    uint64_t peak_bytes, newest_size_bytes;
};

/* A new table of struct queue, by stack. */
GHashTable *queues_new(void);

void queues_allocate(GHashTable *queues, const struct block *block);
/* `site` is its stack's, and `bytes` what the block stands for. */
void queues_release(GHashTable *queues, const struct block *block, const struct site *site,
                    uint64_t bytes, uint32_t thread, uint64_t time_ns);

/* Blocks that are replaced at random grow older too, but most of them go out of turn. */
static inline bool queue_is_served_in_turn(const struct queue *queue)
{
    return queue->served_bytes > queue->skipped_bytes;
}

#endif
