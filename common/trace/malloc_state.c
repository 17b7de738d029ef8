#include "common/trace/malloc_state.h"

void put_malloc_state(GByteArray *out, const struct trace_malloc_state *state)
{
    const struct malloc_settings *settings = &state->settings;
    PUT_NUMBERS(out, settings->trim_threshold, settings->mmap_threshold, settings->top_pad,
                settings->arena_max, settings->cache_count, state->cache_bytes, state->cache_chunks,
                state->in_use_bytes + 1, state->heap_count);
    for (size_t i = 0; i < state->heap_count; i++) {
        const struct trace_malloc_heap *heap = &state->heaps[i];
        PUT_NUMBERS(out, heap->start, heap->end - heap->start, heap->end - heap->top, heap->arena,
                    heap->threads, heap->lists_read, heap->free_bytes, heap->trim_bytes);
    }
}

static void take_heap(struct fields *fields, struct trace_malloc_heap *heap, uint64_t lowest)
{
    heap->start = take_extent(fields);
    uint64_t size = take_at_most(fields, TRACE_ADDRESS_LIMIT - heap->start);
    heap->end = heap->start + size;
    heap->top = heap->end - take_at_most(fields, size);
    heap->arena = take_at_most(fields, TRACE_MAX_MALLOC_HEAPS);
    heap->threads = take_u32(fields);
    heap->lists_read = take_at_most(fields, 1);
    heap->free_bytes = take_at_most(fields, size);
    heap->trim_bytes = take_at_most(fields, heap->free_bytes);
    fields_require(fields, heap->start >= lowest, "the allocator's heaps are out of order");
}

struct trace_malloc_state *take_malloc_state(struct fields *fields)
{
    struct trace_malloc_state head;
    head.settings.trim_threshold = take_number(fields);
    head.settings.mmap_threshold = take_number(fields);
    head.settings.top_pad = take_number(fields);
    head.settings.arena_max = take_number(fields);
    head.settings.cache_count = take_number(fields);
    head.cache_bytes = take_extent(fields);
    head.cache_chunks = take_extent(fields);
    head.in_use_bytes = take_optional(fields);
    head.heap_count = take_at_most(fields, TRACE_MAX_MALLOC_HEAPS);

    struct trace_malloc_state *state = g_malloc(sizeof head + head.heap_count * sizeof *head.heaps);
    *state = head;
    for (size_t i = 0; i < state->heap_count; i++)
        take_heap(fields, &state->heaps[i], i > 0 ? state->heaps[i - 1].end : 0);
    return state;
}

void put_block_class(GByteArray *out, const struct trace_record *record)
{
    const struct trace_block_class *class = &record->block_class;
    PUT_NUMBERS(out, class->snapshot, class->min_bytes, class->max_bytes, class->blocks,
                class->bytes, class->pinned_bytes);
    put_text(out, class->type);
}

void take_block_class(struct fields *fields, struct trace_record *record, struct codec_state *state)
{
    struct trace_block_class *class = &record->block_class;
    class->snapshot = take_at_most(fields, TRACE_MAX_SNAPSHOTS);
    class->min_bytes = take_extent(fields);
    class->max_bytes = take_extent(fields);
    class->blocks = take_extent(fields);
    class->bytes = take_extent(fields);
    class->pinned_bytes = take_extent(fields);
    class->type = take_text(fields, state->texts[0], '?');
}
