#include "preload/recorder/serve/live_heap.h"

#include <sys/mman.h>

#include "common/model/block_table.h"
#include "common/model/range_map.h"

enum { OF_ALLOCATOR = 1, OF_STACK };

struct open_resize {
    struct scan_resize resize;
    uint64_t address, id;
};

/* A thread that has been created and has not started. Only the shim has its argument. */
struct launch {
    uint64_t token, argument;
};

struct live_heap {
    struct block_table blocks;
    uint64_t count, last_id, last_inherited_id;
    GArray *resizes;  /* struct open_resize, at most one for each thread */
    GArray *launches; /* struct launch */
    /* Only the two kinds above. A stack's owner is its address, which keeps neighbours apart. */
    struct range_map mappings;
};

struct live_heap *live_heap_new(void)
{
    struct live_heap *heap = g_new0(struct live_heap, 1);
    block_table_init(&heap->blocks);
    heap->resizes = g_array_new(FALSE, FALSE, sizeof(struct open_resize));
    heap->launches = g_array_new(FALSE, FALSE, sizeof(struct launch));
    range_map_init(&heap->mappings);
    return heap;
}

struct live_heap *live_heap_copy(const struct live_heap *heap)
{
    if (heap == NULL)
        return NULL;
    struct live_heap *copy = g_memdup2(heap, sizeof *heap);
    block_table_copy(&copy->blocks, &heap->blocks);
    copy->resizes = g_array_copy(heap->resizes);
    copy->launches = g_array_copy(heap->launches);
    range_map_init(&copy->mappings);
    struct range range;
    for (uint64_t at = 0; range_map_find(&heap->mappings, at, UINT64_MAX, &range); at = range.end)
        range_map_set(&copy->mappings, range);
    return copy;
}

struct live_heap *live_heap_fork(const struct live_heap *heap)
{
    struct live_heap *child = live_heap_copy(heap);
    if (child != NULL) {
        child->last_inherited_id = child->last_id;
        g_array_set_size(child->resizes, 0);
        g_array_set_size(child->launches, 0);
    }
    return child;
}

void live_heap_free(struct live_heap *heap)
{
    if (heap == NULL)
        return;
    block_table_clear(&heap->blocks);
    g_array_unref(heap->resizes);
    g_array_unref(heap->launches);
    range_map_clear(&heap->mappings);
    g_free(heap);
}

static void begin_resize(struct live_heap *heap, uint32_t thread, uint64_t address)
{
    const struct block *block = block_table_find(&heap->blocks, address);
    if (block == NULL)
        return;
    struct open_resize open = {
        {(pid_t)thread, block->size_bytes + block->slack_bytes}, address, block->id};
    g_array_append_val(heap->resizes, open);
}

/* Another thread may have got the old address meanwhile. */
static void end_resize(struct live_heap *heap, uint32_t thread, bool released)
{
    for (guint i = heap->resizes->len; i-- > 0;) {
        struct open_resize open = g_array_index(heap->resizes, struct open_resize, i);
        if (open.resize.thread != (pid_t)thread)
            continue;
        const struct block *block = block_table_find(&heap->blocks, open.address);
        if (released && block != NULL && block->id == open.id)
            heap->count -= block_table_take(&heap->blocks, open.address, &(struct block){0});
        g_array_remove_index_fast(heap->resizes, i);
        return;
    }
}

void live_heap_apply(struct live_heap *heap, uint32_t thread, struct trace_heap_event event)
{
    struct block old;
    if (event.tag == TRACE_FREE) {
        heap->count -= block_table_take(&heap->blocks, event.address, &old) ||
                       block_table_take(&heap->blocks,
                                        event.address & ~(uint64_t)TRACE_COLLECTED_OBJECT, &old);
        return;
    }
    /* With only some of its objects known, an arena is scanned as a whole. */
    if (trace_object_weight(event.alignment_log2) > 1)
        return;
    if (event.tag == TRACE_RESIZE_BEGIN)
        begin_resize(heap, thread, event.address);
    else if (event.tag > TRACE_RESIZE_BEGIN)
        end_resize(heap, thread, event.tag != TRACE_RESIZE_FAILED);
    if (event.tag >= TRACE_RESIZE_BEGIN && event.tag != TRACE_RESIZED)
        return;
    struct block block = {.id = ++heap->last_id,
                          .size_bytes = event.size,
                          .slack_bytes = MIN(event.slack, SCAN_MAX_SLACK_BYTES),
                          .stack = event.stack};
    block_table_put(&heap->blocks, event.address, &block, &old);
    heap->count += old.id == 0;
}

void live_heap_launch(struct live_heap *heap, uint64_t token, uint64_t argument)
{
    for (guint i = heap->launches->len; i-- > 0;) {
        if (g_array_index(heap->launches, struct launch, i).token == token)
            g_array_remove_index_fast(heap->launches, i);
    }
    if (argument != 0)
        g_array_append_vals(heap->launches, &(struct launch){token, argument}, 1);
}

uint64_t live_heap_count(const struct live_heap *heap)
{
    return heap->count;
}

static void set_mapping(struct live_heap *heap, struct range range)
{
    if (range.flags != 0)
        range_map_set(&heap->mappings, range);
    else
        range_map_remove(&heap->mappings, range.start, range.end);
}

void live_heap_map(struct live_heap *heap, enum trace_tag tag, const struct trace_mapping *call)
{
    unsigned kind = call->origin == TRACE_ORIGIN_ALLOCATOR ? OF_ALLOCATOR : 0;
    struct range range = {call->address, call->address + call->size, NULL, kind};
    if (tag == TRACE_MMAP && (call->flags & MAP_STACK)) {
        range.owner = GSIZE_TO_POINTER(call->address);
        range.flags = OF_STACK;
    } else if (tag == TRACE_MUNMAP) {
        range.flags = 0;
    } else if (tag == TRACE_MREMAP) {
        range_map_remove(&heap->mappings, range.start, range.end);
        range = (struct range){call->new_address, call->new_address + call->new_size, NULL, kind};
    } else if (tag == TRACE_BRK) {
        range = (struct range){MIN(call->address, call->size), MAX(call->address, call->size), NULL,
                               call->size > call->address ? kind : 0};
    } else if (tag != TRACE_MMAP) {
        return;
    }
    if (range.start < range.end)
        set_mapping(heap, range);
}

static bool is_resizing(const struct live_heap *heap, uint64_t id)
{
    for (guint i = 0; i < heap->resizes->len; i++) {
        if (g_array_index(heap->resizes, struct open_resize, i).id == id)
            return true;
    }
    return false;
}

/* Of two blocks that overlap, the older is gone: it was being resized, or was freed in the moment
 * between a fork's record and the fork. */
static void list_blocks(const struct live_heap *heap, GArray *blocks)
{
    struct block_cursor cursor;
    uint64_t last_id = 0, last_end = 0;
    block_cursor_init(&cursor, &heap->blocks);
    for (const struct placed_block *at; (at = block_cursor_peek(&cursor)) != NULL; cursor.at++) {
        const struct block *block = at->block;
        if (at->address < last_end && block->id < last_id)
            continue;
        if (at->address < last_end)
            g_array_set_size(blocks, blocks->len - 1);
        struct scan_block listed = {at->address,
                                    block->size_bytes,
                                    block->stack,
                                    block->slack_bytes,
                                    block->id <= heap->last_inherited_id,
                                    is_resizing(heap, block->id)};
        g_array_append_val(blocks, listed);
        last_id = block->id;
        last_end = at->address + block->size_bytes;
    }
    block_cursor_clear(&cursor);
}

void live_heap_describe(const struct live_heap *heap, struct scan_input *input)
{
    list_blocks(heap, input->blocks);
    struct range range;
    for (uint64_t at = 0; range_map_find(&heap->mappings, at, UINT64_MAX, &range); at = range.end)
        g_array_append_vals(range.flags == OF_STACK ? input->stacks : input->excluded,
                            &(struct span){range.start, range.end}, 1);
    for (guint i = 0; i < heap->resizes->len; i++)
        g_array_append_val(input->resizes,
                           g_array_index(heap->resizes, struct open_resize, i).resize);
    for (guint i = 0; i < heap->launches->len; i++) {
        struct scan_pointer pointer = {g_array_index(heap->launches, struct launch, i).argument,
                                       TRACE_HOLDER_THREAD, "a new thread"};
        g_array_append_val(input->pointers, pointer);
    }
}
