#include "analyzer/store/process_rows.h"

/* One process's own blocks at one moment. */
struct block_range {
    uint32_t owner;
    uint64_t first_ordinal, last_block_id, disowned_count;
};

static void write_block(struct process_rows *writer, uint64_t address, const struct block *block)
{
    uint64_t row = lifetime_row(writer->process->id, writer->block_count++);
    rows_add(writer->rows, "_blocks",
             NUMBERS(row, block->id, address, block->size_bytes, block->slack_bytes,
                     stack_key(block->stack), block->time_us, unless_zero(block->thread_id),
                     heap_weight(&writer->process->heap, address, block)),
             NO_TEXTS);
}

static void on_applied(void *data, uint32_t thread, const struct trace_heap_event *event,
                       const struct block *old G_GNUC_UNUSED, uint64_t new_id)
{
    struct process_rows *writer = data;
    if (new_id != 0)
        rows_add(writer->rows, "_allocations",
                 NUMBERS(new_id, writer->process->id, thread, event->address, event->size,
                         MIN(event->slack, UINT32_MAX), stack_key(event->stack),
                         event->time_ns / 1000),
                 NO_TEXTS);
}

static void on_freed(void *data, uint64_t address, const struct block *block, uint64_t time_ns)
{
    struct process_rows *writer = data;
    if (block->id <= writer->process->heap.last_inherited_id) {
        writer->disowned_count++;
        rows_add(writer->rows, "_disowned",
                 NUMBERS(writer->process->id, block->id, writer->disowned_count), NO_TEXTS);
        return;
    }
    if (block->id <= writer->last_seen_id)
        write_block(writer, address, block);
    if (writer->detail == STORE_ALLOCATIONS)
        rows_add(writer->rows, "_frees", NUMBERS(block->id, time_ns / 1000), NO_TEXTS);
}

/* From now on, the blocks that are live must get rows. */
static struct block_range see_live_blocks(struct process_rows *writer)
{
    struct heap *heap = &writer->process->heap;
    writer->last_seen_id = *heap->last_block_id;
    heap->listener.last_watched_id = MAX(heap->listener.last_watched_id, writer->last_seen_id);
    return (struct block_range){writer->process->id, writer->block_count, writer->last_seen_id,
                                writer->disowned_count};
}

void block_rows_init(struct process_rows *writer, struct process_rows *parent)
{
    if (writer->detail < STORE_BLOCKS)
        return;
    bool full = writer->detail == STORE_ALLOCATIONS;
    struct process *process = writer->process;
    process->heap.listener = (struct block_listener){
        .applied = full ? on_applied : NULL,
        .freed = on_freed,
        .last_watched_id = full ? UINT64_MAX : process->heap.last_inherited_id,
        .data = writer,
    };
    writer->ancestry = g_array_new(FALSE, FALSE, sizeof(struct block_range));
    if (parent != NULL) {
        struct block_range range = see_live_blocks(parent);
        g_array_append_vals(writer->ancestry, parent->ancestry->data, parent->ancestry->len);
        g_array_append_val(writer->ancestry, range);
    }
}

void block_rows_close(struct process_rows *writer)
{
    if (writer->detail < STORE_BLOCKS)
        return;
    const struct heap *heap = &writer->process->heap;
    if (writer->last_seen_id > heap->last_inherited_id) {
        struct block_cursor cursor;
        block_cursor_init(&cursor, &heap->blocks);
        for (const struct placed_block *at; (at = block_cursor_peek(&cursor)) != NULL;
             cursor.at++) {
            if (at->block->id > heap->last_inherited_id && at->block->id <= writer->last_seen_id)
                write_block(writer, at->address, at->block);
        }
        block_cursor_clear(&cursor);
    }
    g_array_unref(writer->ancestry);
}

static void write_range(struct process_rows *writer, const struct block_range *range)
{
    rows_add(writer->rows, "_block_ranges",
             NUMBERS(writer->snapshot, range->owner, range->owner != writer->process->id,
                     lifetime_row(range->owner, range->first_ordinal),
                     lifetime_row(range->owner, LAST_ORDINAL), range->last_block_id,
                     range->disowned_count),
             NO_TEXTS);
}

void write_block_ranges(struct process_rows *writer)
{
    if (writer->detail < STORE_BLOCKS)
        return;
    for (guint i = 0; i < writer->ancestry->len; i++)
        write_range(writer, &g_array_index(writer->ancestry, struct block_range, i));
    struct block_range own = see_live_blocks(writer);
    write_range(writer, &own);
}
