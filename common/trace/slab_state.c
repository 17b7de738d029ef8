#include "common/trace/slab_state.h"

#include "common/trace/snapshot_parts.h"

enum { SPANS_PER_RECORD = 16 << 10 };

struct trace_slab_state *slab_state_empty(void)
{
    struct trace_slab_state *state = g_new0(struct trace_slab_state, 1);
    state->classes = g_array_new(FALSE, FALSE, sizeof(struct trace_size_class));
    for (size_t kind = 0; kind < TRACE_SLAB_PAGES_KINDS; kind++)
        state->pages[kind] = spans_new();
    return state;
}

void slab_state_free(struct trace_slab_state *state)
{
    if (state == NULL)
        return;
    g_array_unref(state->classes);
    for (size_t kind = 0; kind < TRACE_SLAB_PAGES_KINDS; kind++)
        g_array_unref(state->pages[kind]);
    g_free(state);
}

static void put_pages(struct writer *writer, uint64_t kind, const GArray *spans)
{
    uint64_t at = 0;
    for (size_t i = 0, count = MIN(spans->len, TRACE_MAX_PAGE_RUNS); i < count; i++) {
        struct span span = g_array_index(spans, struct span, i);
        if (i % SPANS_PER_RECORD == 0)
            PUT_NUMBERS(writer->body, kind);
        PUT_NUMBERS(writer->body, span.start - at, span.end - span.start);
        at = span.end;
        if ((i + 1) % SPANS_PER_RECORD == 0 || i + 1 == count)
            writer_end(writer, TRACE_SLAB_PAGES);
    }
}

void put_slab_state(struct writer *writer, const struct trace_slab_state *state)
{
    PUT_NUMBERS(writer->body, state->allocated_bytes, state->active_bytes, state->dirty_bytes,
                state->purge_bytes, state->cache_bytes, state->caches, state->classes->len);
    for (size_t i = 0; i < state->classes->len; i++) {
        const struct trace_size_class *class =
            &g_array_index(state->classes, struct trace_size_class, i);
        PUT_NUMBERS(writer->body, class->size_bytes, class->slabs, class->slab_bytes,
                    class->resident_bytes, class->slots, class->blocks, class->live_bytes,
                    class->cached_blocks);
    }
    writer_end(writer, TRACE_SLAB_STATE);
    for (size_t kind = 0; kind < TRACE_SLAB_PAGES_KINDS; kind++)
        put_pages(writer, kind, state->pages[kind]);
}

static void take_class(struct fields *fields, GArray *classes)
{
    struct trace_size_class class;
    class.size_bytes = take_extent(fields);
    class.slabs = take_extent(fields);
    class.slab_bytes = take_extent(fields);
    class.resident_bytes = take_extent(fields);
    class.slots = take_extent(fields);
    class.blocks = take_extent(fields);
    class.live_bytes = take_extent(fields);
    class.cached_blocks = take_extent(fields);
    g_array_append_val(classes, class);
}

struct trace_slab_state *take_slab_state(struct fields *fields)
{
    struct trace_slab_state *state = slab_state_empty();
    state->allocated_bytes = take_extent(fields);
    state->active_bytes = take_extent(fields);
    state->dirty_bytes = take_extent(fields);
    state->purge_bytes = take_extent(fields);
    state->cache_bytes = take_extent(fields);
    state->caches = take_extent(fields);
    for (uint64_t count = take_at_most(fields, TRACE_MAX_SIZE_CLASSES); count > 0; count--)
        take_class(fields, state->classes);
    return state;
}

/* A kind of a later release is passed over. */
void take_slab_pages(struct fields *fields, struct trace_slab_state *state)
{
    uint64_t kind = take_number(fields);
    if (!fields_require(fields, state != NULL, "it has slabs' pages with no state") ||
        state == NULL || kind >= TRACE_SLAB_PAGES_KINDS)
        return;
    GArray *spans = state->pages[kind];
    struct span span =
        spans->len > 0 ? g_array_index(spans, struct span, spans->len - 1) : (struct span){0};
    while (fields->at < fields->end &&
           fields_require(fields, spans->len < TRACE_MAX_PAGE_RUNS, "it has too many slabs")) {
        span.start = span.end + take_at_most(fields, TRACE_ADDRESS_LIMIT - span.end);
        span.end = span.start + take_at_most(fields, TRACE_ADDRESS_LIMIT - span.start);
        g_array_append_val(spans, span);
    }
}
