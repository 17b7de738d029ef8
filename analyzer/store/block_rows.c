#include "analyzer/store/block_rows.h"

/* One process's own blocks at one moment. */
struct block_range {
    uint32_t owner;
    uint64_t first_ordinal, last_block_id, disowned_count;
};

static void write_block(struct block_rows *blocks, uint64_t address, const struct block *block)
{
    uint64_t row = lifetime_row(blocks->process->id, blocks->row_count++);
    rows_add(blocks->rows, "_blocks",
             NUMBERS(row, block->id, address, block->size_bytes, block->slack_bytes,
                     stack_key(block->stack), block->time_us),
             NO_TEXTS);
}

static void on_allocated(void *data, uint32_t thread, uint64_t address, const struct block *block)
{
    struct block_rows *blocks = data;
    rows_add(blocks->rows, "_allocations",
             NUMBERS(block->id, blocks->process->id, thread, address, block->size_bytes,
                     block->slack_bytes, stack_key(block->stack), block->time_us),
             NO_TEXTS);
}

static void on_freed(void *data, uint64_t address, const struct block *block, uint64_t time_ns)
{
    struct block_rows *blocks = data;
    if (block->id <= blocks->process->heap.last_inherited_id) {
        blocks->disowned_count++;
        rows_add(blocks->rows, "_disowned",
                 NUMBERS(blocks->process->id, block->id, blocks->disowned_count), NO_TEXTS);
        return;
    }
    if (block->id <= blocks->last_seen_id)
        write_block(blocks, address, block);
    if (blocks->detail == STORE_ALLOCATIONS)
        rows_add(blocks->rows, "_frees", NUMBERS(block->id, time_ns / 1000), NO_TEXTS);
}

/* From now on, the blocks that are live must get rows. */
static struct block_range see_live_blocks(struct block_rows *blocks)
{
    struct heap *heap = &blocks->process->heap;
    blocks->last_seen_id = *heap->last_block_id;
    heap->listener.last_watched_id = MAX(heap->listener.last_watched_id, blocks->last_seen_id);
    return (struct block_range){blocks->process->id, blocks->row_count, blocks->last_seen_id,
                                blocks->disowned_count};
}

void block_rows_init(struct block_rows *blocks, struct rows *rows, enum store_detail detail,
                     struct process *process, struct block_rows *parent)
{
    *blocks = (struct block_rows){.rows = rows, .detail = detail, .process = process};
    if (detail < STORE_BLOCKS)
        return;
    bool full = detail == STORE_ALLOCATIONS;
    process->heap.listener = (struct block_listener){
        .allocated = full ? on_allocated : NULL,
        .freed = on_freed,
        .last_watched_id = full ? UINT64_MAX : process->heap.last_inherited_id,
        .data = blocks,
    };
    blocks->ancestry = g_array_new(FALSE, FALSE, sizeof(struct block_range));
    if (parent != NULL) {
        struct block_range range = see_live_blocks(parent);
        g_array_append_vals(blocks->ancestry, parent->ancestry->data, parent->ancestry->len);
        g_array_append_val(blocks->ancestry, range);
    }
}

void block_rows_close(struct block_rows *blocks)
{
    if (blocks->detail < STORE_BLOCKS)
        return;
    const struct heap *heap = &blocks->process->heap;
    if (blocks->last_seen_id > heap->last_inherited_id) {
        struct block_cursor cursor;
        block_cursor_init(&cursor, &heap->blocks);
        for (const struct placed_block *at; (at = block_cursor_peek(&cursor)) != NULL;
             cursor.at++) {
            if (at->block->id > heap->last_inherited_id && at->block->id <= blocks->last_seen_id)
                write_block(blocks, at->address, at->block);
        }
        block_cursor_clear(&cursor);
    }
    g_array_unref(blocks->ancestry);
}

static void write_range(struct block_rows *blocks, uint32_t snapshot,
                        const struct block_range *range)
{
    rows_add(blocks->rows, "_block_ranges",
             NUMBERS(snapshot, range->owner, range->owner != blocks->process->id,
                     lifetime_row(range->owner, range->first_ordinal),
                     lifetime_row(range->owner, LAST_ORDINAL), range->last_block_id,
                     range->disowned_count),
             NO_TEXTS);
}

void block_rows_snapshot(struct block_rows *blocks, uint32_t snapshot)
{
    if (blocks->detail < STORE_BLOCKS)
        return;
    for (guint i = 0; i < blocks->ancestry->len; i++)
        write_range(blocks, snapshot, &g_array_index(blocks->ancestry, struct block_range, i));
    struct block_range own = see_live_blocks(blocks);
    write_range(blocks, snapshot, &own);
}
