#include "common/model/slab_pages.h"

/* Blocks that fill their pages pin nothing there, but may still keep a slab. */
enum { LIVE_BYTES_PER_WEIGHT = 256 };

bool slab_pages_meet(const struct trace_slab_state *state, struct span range)
{
    for (size_t kind = 0; state != NULL && kind < TRACE_SLAB_PAGES_KINDS; kind++)
        if (spans_meet(state->pages[kind], range))
            return true;
    return false;
}

static uint64_t resident_bytes(const struct trace_snapshot *snapshot, enum trace_slab_pages kind,
                               struct span range)
{
    const GArray *spans = snapshot->slab_state->pages[kind];
    const struct span *all = (const void *)spans->data;
    struct run_cursor runs = run_cursor_at(snapshot, range.start);
    uint64_t bytes = 0;
    for (size_t i = spans_search(spans, range.start); i < spans->len && all[i].start < range.end;
         i++)
        bytes +=
            run_cursor_count(&runs, MAX(all[i].start, range.start), MIN(all[i].end, range.end));
    return bytes;
}

static uint64_t take(uint64_t *left, uint64_t wanted)
{
    wanted = MIN(wanted, *left);
    *left -= wanted;
    return wanted;
}

/* Every block lies in a used slab, so the tables are what no kind covers. */
struct blockless_pages slab_pages_divide(const struct trace_snapshot *snapshot, struct span range,
                                         uint64_t bytes)
{
    struct blockless_pages pages;
    struct run_cursor runs = run_cursor_at(snapshot, range.start);
    uint64_t uncovered = run_cursor_count(&runs, range.start, range.end);
    take(&uncovered, resident_bytes(snapshot, TRACE_SLAB_PAGES_USED, range));
    pages.releasable_bytes =
        take(&bytes, take(&uncovered, resident_bytes(snapshot, TRACE_SLAB_PAGES_FREE, range)));
    pages.cached_bytes =
        take(&bytes, take(&uncovered, resident_bytes(snapshot, TRACE_SLAB_PAGES_CACHED, range)));
    pages.table_bytes = take(&bytes, uncovered);
    pages.pinned_bytes = bytes;
    return pages;
}

static uint64_t weight_of(const struct stack_pins *pins)
{
    return pins->pinned_bytes - pins->pymalloc_bytes +
           (pins->resident_bytes + LIVE_BYTES_PER_WEIGHT - 1) / LIVE_BYTES_PER_WEIGHT;
}

/* Each takes its part of what is left, so they add up exactly. */
void slab_pages_share(struct sweep *sweep, uint64_t pinned_bytes)
{
    uint64_t weight = 0;
    for (size_t i = 0; pinned_bytes > 0 && i < sweep->options.stack_count; i++)
        weight += weight_of(&sweep->pins[i]);
    for (struct stack_pins *pins = sweep->pins; weight > 0; pins++) {
        uint64_t own = weight_of(pins);
        uint64_t part = own == weight
                            ? pinned_bytes
                            : (uint64_t)((double)pinned_bytes * (double)own / (double)weight);
        pins->pinned_bytes += part;
        pinned_bytes -= part;
        weight -= own;
    }
}
