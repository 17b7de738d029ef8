#include "common/model/layout.h"

#include "common/model/page_runs.h"

static void add_piece(struct layout *layout, const struct address_space *space,
                      const struct trace_region *region, enum memory_type type,
                      const struct range *range)
{
    struct segment *segment = range->owner;
    struct piece piece = {
        .start = range->start,
        .end = range->end,
        .region = region,
        .segment = segment,
        .path = region_path(space, region, segment),
        .type = region_type(region, type, segment),
        .inherited = range->flags & RANGE_INHERITED,
    };
    if (layout->pieces->len > 0) {
        struct piece *before =
            &g_array_index(layout->pieces, struct piece, layout->pieces->len - 1);
        if (before->region == region && before->segment == segment &&
            before->inherited == piece.inherited) {
            before->end = piece.end;
            return;
        }
    }
    g_array_append_val(layout->pieces, piece);
}

static void split_region(struct layout *layout, const struct address_space *space,
                         const struct trace_region *region, enum memory_type type)
{
    guint first = layout->pieces->len;
    struct range range;
    for (uint64_t at = region->start; at < region->end; at = range.end) {
        if (type == MEMORY_TRACER || !range_map_find(&space->mapped, at, region->end, &range))
            range = (struct range){at, region->end, NULL, 0};
        else if (range.start > at)
            range = (struct range){at, range.start, NULL, 0};
        add_piece(layout, space, region, type, &range);
    }
    uint64_t unplaced_bytes = region->usage.resident;
    for (guint i = first; i < layout->pieces->len; i++) {
        struct piece *piece = &g_array_index(layout->pieces, struct piece, i);
        piece->usage = region_share(layout->snapshot, region, piece->start, piece->end);
        unplaced_bytes -= MIN(piece->usage.resident, unplaced_bytes);
    }
    layout->unplaced_bytes += unplaced_bytes;
}

static void count_region(struct footprint *footprint, const struct trace_region *region)
{
    uint64_t size = region->end - region->start;
    footprint->virtual_bytes += size;
    footprint->reserved_bytes += region->flags & RANGE_ACCESS ? 0 : size;
    footprint->private_bytes += is_private_data(region->flags) ? size : 0;
    region_usage_add(&footprint->usage, &region->usage);
}

uint64_t gap_usable_bytes(const struct mmap_windows *windows, uint64_t start, uint64_t end,
                          bool below_stack)
{
    end -= below_stack ? MIN(end, STACK_GUARD_GAP_BYTES) : 0;
    return MAX(range_overlap(start, end, windows->floor, windows->mmap_base),
               range_overlap(start, end, windows->fallback_base, windows->top));
}

static void add_gap(struct layout *layout, const struct mmap_windows *windows, uint64_t start,
                    uint64_t end, bool below_stack)
{
    struct gap gap = {MAX(start, windows->floor), MIN(end, windows->top), 0};
    if (gap.start >= gap.end)
        return;
    gap.usable_bytes = gap_usable_bytes(windows, start, end, below_stack);
    layout->free_bytes += gap.end - gap.start;
    layout->largest_free_bytes = MAX(layout->largest_free_bytes, gap.usable_bytes);
    g_array_append_val(layout->gaps, gap);
}

void layout_init(struct layout *layout, const struct trace_snapshot *taken,
                 const struct trace_snapshot *last, const struct address_space *space,
                 const struct mmap_windows *windows)
{
    bool has_map = taken != NULL && (taken->flags & TRACE_SNAPSHOT_HAS_REGIONS);
    struct trace_snapshot *derived = has_map ? NULL : snapshot_derive(space, last);
    const struct trace_snapshot *snapshot = has_map ? taken : derived;
    *layout = (struct layout){
        .snapshot = snapshot,
        .derived = derived,
        .pieces = g_array_new(FALSE, FALSE, sizeof(struct piece)),
        .gaps = g_array_new(FALSE, FALSE, sizeof(struct gap)),
    };
    g_autofree enum memory_type *types = classify_regions(snapshot);
    uint64_t at = 0;
    for (size_t i = 0; i < snapshot->region_count; i++) {
        const struct trace_region *region = &snapshot->regions[i];
        add_gap(layout, windows, at, region->start, region->flags & TRACE_REGION_GROWS_DOWN);
        split_region(layout, space, region, types[i]);
        count_region(types[i] == MEMORY_TRACER ? &layout->tracer : &layout->program, region);
        at = region->end;
    }
    add_gap(layout, windows, at, windows->top, false);
}

void layout_clear(struct layout *layout)
{
    g_array_unref(layout->pieces);
    g_array_unref(layout->gaps);
    snapshot_unref(layout->derived);
}
