/* Follows the free lists, and sums up which resident pages they cover. */
#include "common/model/page_runs.h"
#include "common/system/clock.h"
#include "preload/recorder/heaps/glibc_heap.h"

enum {
    FIRST_PAGE_BIN = 98, /* chunks in lower ones, the unsorted aside, are smaller than a page */
    FREE_HEADER_WORDS = 6,
    STEPS_PER_CLOCK = 256,
    LINK_KEY_SHIFT = 12,
    MAX_ARENA_BYTES = 4096,
};

static bool is_late(const struct glibc_heap *heap, uint64_t step)
{
    return step % STEPS_PER_CLOCK == 0 && heap->deadline_ns != 0 &&
           cpu_time_ns(CLOCK_THREAD_CPUTIME_ID) > heap->deadline_ns;
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void spans_join(GArray *spans)
{
    g_array_sort(spans, compare_spans);
    struct span *all = (void *)spans->data;
    guint count = 0;
    for (size_t i = 0; i < spans->len; i++) {
        if (count > 0 && all[i].start <= all[count - 1].end)
            all[count - 1].end = MAX(all[count - 1].end, all[i].end);
        else
            all[count++] = all[i];
    }
    g_array_set_size(spans, count);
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
    struct span span = {chunk, chunk + chunk_size(heap, chunk)};
    struct span *last = spans->len > 0 ? &g_array_index(spans, struct span, spans->len - 1) : NULL;
    if (last != NULL && (last->end == span.start || last->start == span.end))
        *last = (struct span){MIN(last->start, span.start), MAX(last->end, span.end)};
    else
        g_array_append_val(spans, span);
}

bool glibc_list_bins(const struct glibc_heap *heap, const struct glibc_arena *arena, unsigned first,
                     unsigned end, GArray *spans)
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

/* Since 2.32, and in some older builds, a link is mixed with its own address. */
static uint64_t next_link(const struct glibc_heap *heap, uint64_t chunk, uint64_t offset)
{
    uint64_t place = chunk + 2 * heap->word, plain = memory_word(heap->memory, place);
    uint64_t unmixed = plain ^ (place >> LINK_KEY_SHIFT);
    if (plain == 0 || unmixed == 0)
        return 0;
    bool plain_fits = is_chunk(heap, plain - offset) &&
                      chunk_size(heap, plain - offset) == chunk_size(heap, chunk);
    return plain_fits && (!is_chunk(heap, unmixed - offset) ||
                          chunk_size(heap, unmixed - offset) != chunk_size(heap, chunk))
               ? plain
               : unmixed;
}

bool glibc_list_chain(const struct glibc_heap *heap, uint64_t link, uint64_t offset, GArray *spans)
{
    for (uint64_t step = 1, seen = 0; link != 0; step++) {
        if (link == seen || is_late(heap, step) || !is_chunk(heap, link - offset))
            return false;
        seen = (step & (step - 1)) == 0 ? link : seen; /* Brent's test for a cycle */
        add_chunk(heap, link - offset, spans);
        link = next_link(heap, link - offset, offset);
    }
    return true;
}

bool glibc_list_fast_bins(const struct glibc_heap *heap, const struct glibc_arena *arena,
                          GArray *spans)
{
    /* They follow a lock, flags and a boolean. */
    for (uint64_t at = arena->top_field - heap->word; at >= arena->address + 3 * sizeof(int);
         at -= heap->word)
        if (!glibc_list_chain(heap, memory_word(heap->memory, at), 0, spans))
            return false;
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
    if (is_late(heap, 0) || !glibc_list_fast_bins(heap, arena, spans))
        return false;
    spans_join(spans);
    for (size_t i = 0; i < spans->len; i++) {
        if (is_late(heap, i + 1))
            return false;
        take_in_neighbours(heap, arena->top, &g_array_index(spans, struct span, i));
    }
    return glibc_list_bins(heap, arena, 0, 1, spans) &&
           glibc_list_bins(heap, arena, FIRST_PAGE_BIN, ARENA_BINS, spans);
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

static uint64_t whole_resident_pages(const GArray *runs, uint64_t start, uint64_t end)
{
    struct trace_snapshot pages = {.runs = (void *)runs->data, .run_count = runs->len};
    start = (start + page_bytes() - 1) & -page_bytes();
    struct run_cursor cursor = run_cursor_at(&pages, start);
    return run_cursor_count(&cursor, start, end & -page_bytes());
}

/* `spans` are its arena's; `*next` is the first that no lower extent has taken. */
static void sum_up(const struct glibc_heap *heap, const GArray *spans, size_t *next,
                   const GArray *runs, struct trace_malloc_heap *summary)
{
    for (; *next < spans->len; ++*next) {
        struct span span = g_array_index(spans, struct span, *next);
        if (span.start >= summary->end)
            break;
        if (span.start < summary->start)
            continue;
        if (span.end >= summary->top && summary->top < summary->end) {
            summary->top = MIN(span.start, summary->top);
            continue;
        }
        span.end = MIN(span.end, summary->end);
        summary->free_bytes += whole_resident_pages(runs, span.start, span.end);
        summary->trim_bytes +=
            whole_resident_pages(runs, span.start + FREE_HEADER_WORDS * heap->word, span.end);
    }
}

static void describe_arena(const struct glibc_heap *heap, uint32_t index, const GArray *runs,
                           struct trace_malloc_state *state)
{
    struct glibc_arena *arena = &g_array_index(heap->arenas, struct glibc_arena, index);
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    bool listed = (index > 0 || arena->contiguous) && list_free_if_still(heap, arena, spans);
    g_array_set_size(spans, listed ? spans->len : 0);
    spans_join(spans);
    size_t next = 0;
    for (size_t i = 0; i < heap->extents->len; i++) {
        const struct glibc_extent *extent = &g_array_index(heap->extents, struct glibc_extent, i);
        if (extent->arena != index)
            continue;
        bool has_top = arena->top >= extent->first_chunk && arena->top < extent->end;
        state->heaps[i] = (struct trace_malloc_heap){
            .start = extent->start,
            .top = has_top ? arena->top : extent->end,
            .end = extent->end,
            .arena = index,
            .threads = (uint32_t)arena->threads,
            .lists_read = listed,
        };
        sum_up(heap, spans, &next, runs, &state->heaps[i]);
    }
}

struct trace_malloc_state *glibc_heap_state(struct glibc_heap *heap, const GArray *runs,
                                            int64_t budget_ns)
{
    struct trace_malloc_state *state =
        g_malloc0(sizeof *state + heap->extents->len * sizeof *state->heaps);
    state->settings = heap->settings;
    state->cache_bytes = heap->cache_bytes;
    state->cache_chunks = heap->cache_chunks;
    state->in_use_bytes = UNKNOWN;
    state->heap_count = heap->extents->len;
    heap->deadline_ns = budget_ns != 0 ? cpu_time_ns(CLOCK_THREAD_CPUTIME_ID) + budget_ns : 0;
    for (uint32_t i = 0; i < heap->arenas->len; i++)
        describe_arena(heap, i, runs, state);
    return state;
}

void glibc_heap_observe(struct snapshot *snapshot, const struct proc *proc,
                        const struct trace_process *image, enum trace_snapshot_kind kind)
{
    /* A thread waits for a mark or the end, but those are what the user looks at. */
    int64_t budget_ms = kind == TRACE_SNAPSHOT_MARK ? 250 : kind == TRACE_SNAPSHOT_END ? 25 : 5;
    if (kind == TRACE_SNAPSHOT_BASELINE || proc->mem < 0 ||
        strcmp(image->allocator, "glibc") != 0 || !(snapshot->flags & TRACE_SNAPSHOT_HAS_PAGES))
        return;
    g_autoptr(Memory) memory = memory_live(proc->mem, proc->pagemap, image->pointer_bytes);
    g_auto(GlibcHeap) heap = {0};
    if (glibc_heap_find(&heap, memory, snapshot->map, NULL))
        snapshot->malloc_state = glibc_heap_state(&heap, snapshot->runs, budget_ms * 1000000);
}
