#include "preload/recorder/heaps/block_list.h"

#include "schema/trace_codec.h"

enum { MAX_RUN_BYTES = 4 * TRACE_MAX_VARINT_BYTES, LEAST_ROOM_BYTES = 4096 };

/* Its distance from the run before, its size and whether it has several blocks, and if so their
 * number and stride. */
static void pack_open_run(struct block_list *list)
{
    const struct block_run *run = &list->open;
    if (list->packed_bytes + MAX_RUN_BYTES > list->room_bytes) {
        list->room_bytes = MAX(list->room_bytes / 2 * 3, LEAST_ROOM_BYTES);
        list->packed = g_realloc(list->packed, list->room_bytes);
    }
    uint8_t *out = list->packed + list->packed_bytes;
    out = trace_put_varint(out, run->start - list->packed_start);
    out = trace_put_varint(out, run->size_bytes << 1 | (run->count > 1));
    if (run->count > 1)
        out = trace_put_varint(trace_put_varint(out, run->count), run->stride);
    list->packed_bytes = (size_t)(out - list->packed);
    list->packed_start = run->start;
}

void block_list_add_run(struct block_list *list, struct block_run run)
{
    if (list->open.count > 0)
        pack_open_run(list);
    list->open = run;
    list->count += run.count;
    list->bytes += run.count * run.size_bytes;
}

void block_list_add(struct block_list *list, struct span block)
{
    struct block_run *run = &list->open;
    uint64_t size = block.end - block.start;
    if (run->count == 1)
        run->stride = block.start - run->start;
    if (run->count == 0 || size != run->size_bytes ||
        block.start != run->start + run->count * run->stride) {
        block_list_add_run(list, (struct block_run){block.start, size, 1, 0});
        return;
    }
    run->count++;
    list->count++;
    list->bytes += size;
}

static uint64_t next_number(struct block_reader *reader)
{
    const uint8_t *packed = reader->list->packed, *end = packed + reader->list->packed_bytes;
    uint64_t number = 0;
    reader->next_byte =
        (size_t)(trace_get_varint(packed + reader->next_byte, end, &number) - packed);
    return number;
}

static bool next_run(struct block_reader *reader)
{
    const struct block_list *list = reader->list;
    struct block_run *run = &reader->run;
    if (reader->on_open_run)
        return false;
    reader->taken = 0;
    if (reader->next_byte == list->packed_bytes) {
        reader->on_open_run = true;
        *run = list->open;
        return run->count > 0;
    }
    run->start += next_number(reader);
    uint64_t size = next_number(reader);
    run->size_bytes = size >> 1;
    run->count = size & 1 ? next_number(reader) : 1;
    run->stride = size & 1 ? next_number(reader) : 0;
    return true;
}

bool block_reader_next(struct block_reader *reader, struct span *block)
{
    if (reader->taken == reader->run.count && !next_run(reader))
        return false;
    block->start = reader->run.start + reader->taken++ * reader->run.stride;
    block->end = block->start + reader->run.size_bytes;
    return true;
}

void block_list_merge(struct block_list *list, struct block_list *other)
{
    if (other->count == 0)
        return;
    struct block_list merged = {0};
    struct block_reader first = {.list = list}, second = {.list = other};
    struct span a, b;
    bool has_a = block_reader_next(&first, &a), has_b = block_reader_next(&second, &b);
    while (has_a || has_b) {
        if (has_a && (!has_b || a.start < b.start)) {
            block_list_add(&merged, a);
            has_a = block_reader_next(&first, &a);
        } else {
            block_list_add(&merged, b);
            has_b = block_reader_next(&second, &b);
        }
    }
    block_list_clear(list);
    block_list_clear(other);
    *list = merged;
}

void block_list_clear(struct block_list *list)
{
    g_free(list->packed);
    *list = (struct block_list){0};
}
