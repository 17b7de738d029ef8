#include "common/trace/snapshot_parts.h"

#include "common/trace/reader.h"

void snapshot_parts_init(struct snapshot_parts *parts)
{
    *parts = (struct snapshot_parts){
        .label = g_string_new(NULL),
        .regions = g_array_new(FALSE, FALSE, sizeof(struct trace_region)),
        .runs = g_array_new(FALSE, FALSE, sizeof(struct page_run)),
    };
}

void snapshot_parts_clear(struct snapshot_parts *parts)
{
    g_string_free(parts->label, TRUE);
    g_array_unref(parts->regions);
    g_array_unref(parts->runs);
}

void take_snapshot(struct fields *fields, struct snapshot_parts *parts, uint64_t page_bytes)
{
    struct trace_snapshot *snapshot = &parts->snapshot;
    snapshot->kind = take_at_most(fields, TRACE_SNAPSHOT_END);
    snapshot->flags = take_u32(fields);
    snapshot->label = take_text(fields, parts->label, '?');
    snapshot->kernel.virtual_bytes = take_optional(fields);
    snapshot->kernel.private_bytes = take_optional(fields);
    snapshot->kernel.resident_bytes = take_optional(fields);

    struct trace_limits *limits = &snapshot->limits;
    limits->cgroup_bytes = take_optional(fields);
    limits->cgroup_limit = take_optional(fields);
    limits->address_limit = take_optional(fields);
    limits->data_limit = take_optional(fields);
    limits->max_map_count = take_optional(fields);
    limits->overcommit_mode = take_optional(fields);
    limits->ram_and_swap = take_optional(fields);
    limits->commit_limit = take_optional(fields);
    limits->committed = take_optional(fields);
    snapshot->mappings = take_u32(fields);

    parts->open = true;
    parts->page_bytes = page_bytes;
    g_array_set_size(parts->regions, 0);
    g_array_set_size(parts->runs, 0);
}

static const struct trace_region *last_region(const struct snapshot_parts *parts)
{
    guint count = parts->regions->len;
    return count > 0 ? &g_array_index(parts->regions, struct trace_region, count - 1) : NULL;
}

/* The map can change while it is read, so a count may be a little over its region's size. */
static uint64_t take_usage(struct fields *fields, uint64_t size)
{
    uint64_t bytes = take_number(fields);
    return MIN(bytes, size);
}

void take_region(struct fields *fields, struct snapshot_parts *parts, struct definitions *names)
{
    struct trace_region region = {.start = take_extent(fields)};
    uint64_t size = take_at_most(fields, TRACE_ADDRESS_LIMIT - region.start);
    region.end = region.start + size;
    region.flags = take_u32(fields);
    region.file_offset = take_number(fields);
    region.path = take_name(fields, names);
    region.usage.resident = take_usage(fields, size);
    region.usage.pss = take_usage(fields, size);
    region.usage.anonymous = take_usage(fields, region.usage.resident);
    region.usage.private_dirty = take_usage(fields, size);
    region.usage.lazy_free = take_usage(fields, size);
    region.usage.huge = take_usage(fields, size);
    region.usage.swap = take_usage(fields, size);

    const struct trace_region *before = last_region(parts);
    fields_require(fields, size > 0 && (region.start | size) % parts->page_bytes == 0,
                   "a region is not made of whole pages");
    fields_require(fields, before == NULL || before->end <= region.start,
                   "its regions are out of order");
    if (!fields_require(fields, parts->regions->len < TRACE_MAX_REGIONS, "it has too many regions"))
        return;
    g_array_append_val(parts->regions, region);
    parts->next_page = region.start;
}

void take_pages(struct fields *fields, struct snapshot_parts *parts)
{
    const struct trace_region *region = last_region(parts);
    if (!fields_require(fields, region != NULL, "it has pages with no region") || region == NULL)
        return;
    uint64_t page = parts->page_bytes;
    while (fields->at < fields->end && fields->fault == NULL) {
        struct page_run run = {.start = parts->next_page};
        run.start += page * take_at_most(fields, (region->end - run.start) / page);
        run.end = run.start + page * take_at_most(fields, (region->end - run.start) / page);
        parts->next_page = run.end;
        if (run.end > run.start && fields_require(fields, parts->runs->len < TRACE_MAX_PAGE_RUNS,
                                                  "it has too many runs of pages"))
            g_array_append_val(parts->runs, run);
    }
}

struct trace_snapshot snapshot_parts_finish(struct snapshot_parts *parts)
{
    struct trace_snapshot snapshot = parts->snapshot;
    snapshot.regions = (const struct trace_region *)parts->regions->data;
    snapshot.region_count = parts->regions->len;
    snapshot.runs = (const struct page_run *)parts->runs->data;
    snapshot.run_count = parts->runs->len;
    if (snapshot.region_count == 0)
        snapshot.flags &= ~(uint32_t)(TRACE_SNAPSHOT_HAS_REGIONS | TRACE_SNAPSHOT_HAS_PAGES);
    parts->open = false;
    return snapshot;
}
