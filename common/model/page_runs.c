#include "common/model/page_runs.h"

#include <glib.h>

struct run_cursor run_cursor_at(const struct trace_snapshot *snapshot, uint64_t address)
{
    size_t low = 0, high = snapshot->run_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (snapshot->runs[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return (struct run_cursor){snapshot->runs, low, snapshot->run_count};
}

static uint64_t scaled(uint64_t bytes, uint64_t part, uint64_t whole)
{
    return part >= whole ? (part > 0 ? bytes : 0)
                         : (uint64_t)((double)bytes * (double)part / (double)whole + 0.5);
}

struct region_usage region_share(const struct trace_snapshot *snapshot,
                                 const struct trace_region *region, uint64_t start, uint64_t end)
{
    const struct region_usage *all = &region->usage;
    uint64_t size = end - start, region_size = region->end - region->start;
    if (size == region_size)
        return *all;

    struct region_usage part = {.resident = scaled(all->resident, size, region_size)};
    if ((snapshot->flags & TRACE_SNAPSHOT_HAS_PAGES) && !(region->flags & TRACE_REGION_FILE)) {
        struct run_cursor cursor = run_cursor_at(snapshot, start);
        part.resident = run_cursor_count(&cursor, start, end);
        part.resident = MIN(part.resident, all->resident);
    }
    part.resident = MIN(part.resident, size);
    part.pss = scaled(all->pss, part.resident, all->resident);
    part.anonymous = scaled(all->anonymous, part.resident, all->resident);
    part.anonymous = MIN(part.anonymous, part.resident);
    part.private_dirty = scaled(all->private_dirty, part.resident, all->resident);
    part.lazy_free = scaled(all->lazy_free, part.resident, all->resident);
    part.huge = scaled(all->huge, part.resident, all->resident);
    part.swap = scaled(all->swap, size - part.resident, region_size - all->resident);
    return part;
}

void region_usage_add(struct region_usage *total, const struct region_usage *part)
{
    total->resident += part->resident;
    total->pss += part->pss;
    total->anonymous += part->anonymous;
    total->private_dirty += part->private_dirty;
    total->lazy_free += part->lazy_free;
    total->huge += part->huge;
    total->swap += part->swap;
}
