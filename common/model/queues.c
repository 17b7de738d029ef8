#include "common/model/queues.h"

enum { SHORTEST_WAIT_US = 10000 }; /* times in a trace are too coarse to show less */

GHashTable *queues_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

static struct queue *queue_of(GHashTable *queues, const struct block *block)
{
    struct queue *queue = g_hash_table_lookup(queues, GUINT_TO_POINTER(block->stack));

    if (queue == NULL) {
        queue = g_new0(struct queue, 1);
        g_hash_table_insert(queues, GUINT_TO_POINTER(block->stack), queue);
    }
    return queue;
}

void queues_allocate(GHashTable *queues, const struct block *block)
{
    queue_of(queues, block)->newest_size_bytes = block->size_bytes;
}

/* Blocks count as served only once their stack has risen further: a batch is freed in order too,
 * but is gone before the next begins. */
static void settle(struct queue *queue, const struct site *site)
{
    bool rose = site->peak_bytes > queue->peak_bytes;

    if (rose) {
        queue->served_bytes += queue->pending_bytes;
        queue->handed_bytes += queue->pending_handed_bytes;
        queue->skipped_bytes += queue->pending_skipped_bytes;
        queue->peak_bytes = site->peak_bytes;
    }
    if (rose || site->live_bytes < site->peak_bytes / 2)
        queue->pending_bytes = queue->pending_handed_bytes = queue->pending_skipped_bytes = 0;
}

void queues_release(GHashTable *queues, const struct block *block, const struct site *site,
                    uint64_t bytes, uint32_t thread, uint64_t time_ns)
{
    uint64_t wait_us = time_ns / 1000 - MIN(block->time_us, time_ns / 1000);
    if (wait_us < SHORTEST_WAIT_US)
        return;
    struct queue *queue = queue_of(queues, block);
    bool is_oldest = wait_us >= queue->longest_wait_us / 4 * 3;
    /* A growing array also frees ever older blocks, each for one that is half as large again. */
    bool is_outgrown = block->size_bytes <= queue->newest_size_bytes / 10 * 7;

    settle(queue, site);
    queue->first_wait_us = queue->first_wait_us != 0 ? queue->first_wait_us : wait_us;
    queue->longest_wait_us = MAX(queue->longest_wait_us, wait_us);
    if (is_outgrown || site->live_bytes < site->peak_bytes / 2)
        return;
    if (is_oldest) {
        queue->pending_bytes += bytes;
        queue->pending_handed_bytes += thread != block->thread_id ? bytes : 0;
    } else {
        queue->pending_skipped_bytes += bytes;
    }
}
