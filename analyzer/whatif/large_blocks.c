#include "analyzer/whatif/large_blocks.h"

#include "common/model/page_runs.h"

enum {
    /* Faster than any program faults pages in. Recorded times are coarse, hence the allowance. */
    FILL_BYTES_PER_NS = 16,
    FILL_ALLOWANCE_BYTES = 4 << 20,
    /* A snapshot that the program did not wait for may catch a younger block half filled. */
    SETTLED_AGE_NS = 10 * 1000 * 1000,
};

struct large_block {
    uint64_t id, address, size_bytes, born_ns;
    uint64_t touched_bytes;
    uint32_t slot, stack;
    bool observed; /* a snapshot has seen it, settled or not */
    bool seen;
};

struct fullness {
    double size_bytes, resident_bytes;
};

struct large_blocks {
    struct script_writer *writer;
    uint64_t peak_resident_bytes;
    GHashTable *live;     /* of large_block, by its first field */
    GHashTable *fullness; /* stack -> struct fullness */
};

struct large_blocks *large_blocks_new(uint64_t peak_resident_bytes)
{
    struct large_blocks *blocks = g_new0(struct large_blocks, 1);
    blocks->peak_resident_bytes = peak_resident_bytes;
    blocks->live = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    blocks->fullness = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return blocks;
}

void large_blocks_free(struct large_blocks *blocks)
{
    g_hash_table_unref(blocks->live);
    g_hash_table_unref(blocks->fullness);
    g_free(blocks);
}

/* Every block passes through here once, as it ends or the script does. */
static void conclude(struct large_blocks *blocks, struct large_block *block, uint64_t time_ns)
{
    void *stack = GUINT_TO_POINTER(block->stack);
    struct fullness *like = g_hash_table_lookup(blocks->fullness, stack);
    if (block->seen) {
        if (like == NULL)
            g_hash_table_insert(blocks->fullness, stack, like = g_new0(struct fullness, 1));
        like->size_bytes += (double)block->size_bytes;
        like->resident_bytes += (double)block->touched_bytes;
        return;
    }
    double bytes = (double)block->size_bytes;
    if (like != NULL)
        bytes *= like->resident_bytes / like->size_bytes;
    bytes = MIN(bytes, (double)blocks->peak_resident_bytes);
    bytes =
        MIN(bytes, FILL_ALLOWANCE_BYTES + (double)(time_ns - block->born_ns) * FILL_BYTES_PER_NS);
    uint64_t guess = MIN((uint64_t)bytes, block->size_bytes);
    if (guess > block->touched_bytes) {
        uint64_t from = block->observed ? 0 : block->touched_bytes;
        SCRIPT_STEP(blocks->writer, STEP_TOUCH, block->slot, from, guess - from);
        block->touched_bytes = guess;
    }
}

void large_blocks_finish(struct large_blocks *blocks, uint64_t time_ns)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, blocks->live);
    for (void *block; g_hash_table_iter_next(&each, &block, NULL);)
        conclude(blocks, block, time_ns);
}

void large_blocks_restart(struct large_blocks *blocks, struct script_writer *writer)
{
    g_hash_table_remove_all(blocks->live);
    blocks->writer = writer;
}

void large_blocks_apply(struct large_blocks *blocks, const struct trace_heap_event *event,
                        const struct block *old, uint64_t new_id, uint32_t slot)
{
    struct large_block *ended = NULL;
    if (old != NULL && old->size_bytes >= SCRIPT_LARGE_BYTES &&
        g_hash_table_steal_extended(blocks->live, &(uint64_t){old->id}, NULL, (void **)&ended))
        conclude(blocks, ended, event->time_ns);
    if (new_id != 0 && event->size >= SCRIPT_LARGE_BYTES) {
        struct large_block block = {
            .id = new_id,
            .address = event->address,
            .size_bytes = event->size,
            .born_ns = ended != NULL ? ended->born_ns : event->time_ns,
            .touched_bytes = ended != NULL ? MIN(ended->touched_bytes, event->size) : 0,
            .slot = slot,
            .stack = event->stack,
        };
        g_hash_table_add(blocks->live, g_memdup2(&block, sizeof block));
    }
    g_free(ended);
}

/* Returns the block's resident bytes, and has the replay write to them unless `writer` is NULL. */
static uint64_t touch_resident(const struct large_block *block,
                               const struct trace_snapshot *snapshot, uint64_t page_bytes,
                               struct script_writer *writer)
{
    uint64_t end = block->address + block->size_bytes, total = 0;
    const struct page_run *run = snapshot->runs + run_cursor_at(snapshot, block->address).next;
    for (; run < snapshot->runs + snapshot->run_count && run->start < end; run++) {
        uint64_t first = MAX(run->start, block->address), bytes = end - first;
        /* Its last page may be resident only for the sake of the next block. */
        if (bytes < page_bytes)
            break;
        /* The replay's block is aligned differently: write to as many pages, not as many bytes. */
        if (run->end < end)
            bytes = (run->end - first - 1) / page_bytes * page_bytes + 1;
        SCRIPT_STEP(writer, STEP_TOUCH, block->slot, first - block->address, bytes);
        total += bytes;
    }
    return total;
}

void large_blocks_observe(struct large_blocks *blocks, const struct trace_record *record,
                          uint64_t page_bytes)
{
    const struct trace_snapshot *snapshot = &record->snapshot;
    if (!(snapshot->flags & TRACE_SNAPSHOT_HAS_PAGES) || snapshot->run_count == 0)
        return;
    bool waited = snapshot->kind == TRACE_SNAPSHOT_MARK || snapshot->kind == TRACE_SNAPSHOT_END ||
                  snapshot->kind == TRACE_SNAPSHOT_FAILURE;
    GHashTableIter each;
    g_hash_table_iter_init(&each, blocks->live);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);) {
        struct large_block *block = key;
        if (!block->observed ||
            touch_resident(block, snapshot, page_bytes, NULL) > block->touched_bytes)
            block->touched_bytes = touch_resident(block, snapshot, page_bytes, blocks->writer);
        block->observed = true;
        block->seen |= waited || record->time_ns - block->born_ns >= SETTLED_AGE_NS;
    }
}
