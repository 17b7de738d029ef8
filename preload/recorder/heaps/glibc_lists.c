/* Follows the free lists, and sums up which resident pages they cover. */
#include "preload/recorder/heaps/glibc_heap.h"

enum {
    FIRST_PAGE_BIN = 98, /* chunks in lower ones, the unsorted aside, are smaller than a page */
    FREE_HEADER_WORDS = 6,
    STEPS_PER_CLOCK = 256,
    MAX_ARENA_BYTES = 4096,
};

static bool is_late(const struct glibc_heap *heap, uint64_t step)
{
    return step % STEPS_PER_CLOCK == 0 && heap_source_is_late(heap->source);
}

static bool is_chunk(const struct glibc_heap *heap, uint64_t chunk)
{
    if (chunk != chunk_align(heap, chunk) || chunk >= TRACE_ADDRESS_LIMIT)
        return false;
    uint64_t size = chunk_size(heap, chunk);
    return size >= 4 * heap->word && size < TRACE_ADDRESS_LIMIT && size % CHUNK_ALIGNMENT == 0;
}

/* Chunks that were freed in order take one span. */
static void add_chunk(const struct glibc_heap *heap, uint64_t chunk, GArray *spans)
{
    spans_add(spans, (struct span){chunk, chunk + chunk_size(heap, chunk)});
}

static bool list_bins(const struct glibc_heap *heap, const struct glibc_arena *arena,
                      unsigned first, unsigned end, GArray *spans)
{
    uint64_t pair = 2 * heap->word, step = 0;
    for (unsigned bin = first; bin < end; bin++) {
        uint64_t head = arena->top_field + bin * pair;
        for (uint64_t before = head, chunk;
             (chunk = memory_word(heap->memory, before + pair)) != head; before = chunk) {
            if (is_late(heap, ++step) || !is_chunk(heap, chunk) ||
                memory_word(heap->memory, chunk + pair + heap->word) != before)
                return false;
            add_chunk(heap, chunk, spans);
        }
    }
    return true;
}

/* No version number tells whether links are mixed with a key, so both readings are tried. */
static uint64_t next_link(const struct glibc_heap *heap, uint64_t chunk, uint64_t offset)
{
    uint64_t plain = memory_word(heap->memory, chunk + 2 * heap->word);
    uint64_t unmixed = plain ^ chunk_link_key(heap, chunk);
    if (plain == 0 || unmixed == 0)
        return 0;
    bool plain_fits = is_chunk(heap, plain - offset) &&
                      chunk_size(heap, plain - offset) == chunk_size(heap, chunk);
    return plain_fits && (!is_chunk(heap, unmixed - offset) ||
                          chunk_size(heap, unmixed - offset) != chunk_size(heap, chunk))
               ? plain
               : unmixed;
}

bool glibc_list_chain(const struct glibc_heap *heap, uint64_t *link, uint64_t offset, uint64_t most,
                      GArray *spans)
{
    for (uint64_t step = 1, seen = 0; *link != 0 && step <= most; step++) {
        if (*link == seen || is_late(heap, step) || !is_chunk(heap, *link - offset))
            return false;
        seen = (step & (step - 1)) == 0 ? *link : seen; /* Brent's test for a cycle */
        add_chunk(heap, *link - offset, spans);
        *link = next_link(heap, *link - offset, offset);
    }
    return true;
}

static bool list_fast_bins(const struct glibc_heap *heap, const struct glibc_arena *arena,
                           GArray *spans)
{
    for (struct span bins = glibc_fast_bins(heap, arena); bins.start < bins.end;
         bins.start += heap->word) {
        uint64_t link = memory_word(heap->memory, bins.start);
        if (!glibc_list_chain(heap, &link, 0, UINT64_MAX, spans))
            return false;
    }
    return true;
}

/* A chunk in a fast bin is not yet joined to free neighbours, as a trim would join it. */
static void take_in_neighbours(const struct glibc_heap *heap, uint64_t top, struct span *span)
{
    if (!(chunk_head(heap, span->start) & CHUNK_PREVIOUS_IN_USE))
        span->start -= MIN(memory_word(heap->memory, span->start), span->start);
    if (span->end == top || !is_chunk(heap, span->end))
        return;
    uint64_t after = span->end + chunk_size(heap, span->end);
    if (!(chunk_head(heap, after) & CHUNK_PREVIOUS_IN_USE))
        span->end = after;
}

/* The free ranges that may hold a whole page, but for the top. */
static bool list_free(const struct glibc_heap *heap, const struct glibc_arena *arena, GArray *spans)
{
    if (is_late(heap, 0) || !list_fast_bins(heap, arena, spans))
        return false;
    spans_join(spans);
    for (size_t i = 0; i < spans->len; i++) {
        if (is_late(heap, i + 1))
            return false;
        take_in_neighbours(heap, arena->top, &g_array_index(spans, struct span, i));
    }
    return list_bins(heap, arena, 0, 1, spans) &&
           list_bins(heap, arena, FIRST_PAGE_BIN, ARENA_BINS, spans);
}

/* Chunks that move between lists meanwhile would be missed, and so taken to be in use. */
static bool list_free_if_still(const struct glibc_heap *heap, struct glibc_arena *arena,
                               GArray *spans)
{
    uint8_t before[MAX_ARENA_BYTES], after[MAX_ARENA_BYTES];
    size_t size = arena->end - arena->address;
    memory_forget(heap->memory);
    memory_read(heap->memory, arena->address, before, size);
    bool listed = list_free(heap, arena, spans);
    memory_forget(heap->memory);
    memory_read(heap->memory, arena->address, after, size);
    return listed && memcmp(before, after, size) == 0 &&
           memory_word(heap->memory, arena->top_field) == arena->top;
}

static uint64_t whole_resident_pages(const struct glibc_heap *heap, uint64_t start, uint64_t end)
{
    uint64_t page = page_bytes();
    return spans_overlap(heap->source->runs,
                         (struct span){(start + page - 1) & -page, end & -page});
}

void glibc_state_add_free(const struct glibc_heap *heap, struct trace_malloc_heap *summary,
                          struct span span)
{
    if (span.end >= summary->top && summary->top < summary->end) {
        summary->top = MIN(span.start, summary->top);
        return;
    }
    span.end = MIN(span.end, summary->end);
    summary->free_bytes += whole_resident_pages(heap, span.start, span.end);
    summary->trim_bytes +=
        whole_resident_pages(heap, span.start + FREE_HEADER_WORDS * heap->word, span.end);
}

struct trace_malloc_state *glibc_state_new(const struct glibc_heap *heap)
{
    struct trace_malloc_state *state =
        g_malloc0(sizeof *state + heap->extents->len * sizeof *state->heaps);
    state->settings = heap->settings;
    state->cache_bytes = heap->cache_bytes;
    state->cache_chunks = heap->cache_chunks;
    state->in_use_bytes = UNKNOWN;
    state->heap_count = heap->extents->len;
    for (size_t i = 0; i < state->heap_count; i++) {
        const struct glibc_extent *extent = glibc_extent(heap, i);
        const struct glibc_arena *arena = glibc_arena(heap, extent->arena);
        bool has_top = arena->top >= extent->first_chunk && arena->top < extent->end;
        state->heaps[i] = (struct trace_malloc_heap){
            .start = extent->start,
            .top = has_top ? arena->top : extent->end,
            .end = extent->end,
            .arena = extent->arena,
            .threads = (uint32_t)arena->threads,
        };
    }
    return state;
}

static void read_arena(const struct glibc_heap *heap, uint32_t index,
                       struct trace_malloc_state *state)
{
    struct glibc_arena *arena = glibc_arena(heap, index);
    g_autoptr(GArray) spans = spans_new();
    if ((index == 0 && !arena->contiguous) || !list_free_if_still(heap, arena, spans))
        return;
    spans_join(spans);
    const struct span *all = (const void *)spans->data;
    size_t next = 0;
    for (struct trace_malloc_heap *summary = state->heaps;
         summary < state->heaps + state->heap_count; summary++) {
        if (summary->arena != index)
            continue;
        summary->lists_read = true;
        for (; next < spans->len && all[next].start < summary->end; next++)
            if (all[next].start >= summary->start)
                glibc_state_add_free(heap, summary, all[next]);
    }
}

/* Of a main arena that has left the brk heap, only a walk finds more than the first part. */
static void add_first_part(struct glibc_heap *heap)
{
    const struct region *region = map_find(heap->source->map, heap->first_break);
    if (glibc_arena(heap, 0)->contiguous || region == NULL || strcmp(region->path, "[heap]") != 0)
        return;
    struct glibc_extent part = {heap->first_break, chunk_align(heap, heap->first_break),
                                region->end, 0};
    if (heap->extents->len == 0 || glibc_extent(heap, 0)->start >= part.end)
        g_array_prepend_val(heap->extents, part);
}

void glibc_read_state(const struct heap_source *source, struct heap_state *state)
{
    g_auto(GlibcHeap) heap = {0};
    if (glibc_heap_find(&heap, source) != WALK_SOUND)
        return;
    add_first_part(&heap);
    state->malloc_state = glibc_state_new(&heap);
    for (uint32_t i = 0; i < heap.arenas->len; i++)
        read_arena(&heap, i, state->malloc_state);
}
