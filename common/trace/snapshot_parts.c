#include "common/trace/snapshot_parts.h"

#include "common/trace/malloc_state.h"

enum { RUNS_PER_RECORD = 16 << 10 };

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
    g_free(parts->malloc_state);
    slab_state_free(parts->slab_state);
}

static void put_heading(GByteArray *out, const struct trace_snapshot *snapshot)
{
    const struct trace_sample *kernel = &snapshot->kernel;
    const struct trace_limits *limits = &snapshot->limits;
    PUT_NUMBERS(out, snapshot->kind, snapshot->flags);
    put_text(out, snapshot->label);
    PUT_NUMBERS(out, kernel->virtual_bytes + 1, kernel->private_bytes + 1,
                kernel->resident_bytes + 1, limits->cgroup_bytes + 1, limits->cgroup_limit + 1,
                limits->address_limit + 1, limits->data_limit + 1, limits->max_map_count + 1,
                limits->overcommit_mode + 1, limits->ram_and_swap + 1, limits->commit_limit + 1,
                limits->committed + 1, snapshot->mappings, snapshot->skipped_marks);
}

void take_snapshot(struct fields *fields, struct snapshot_parts *parts, uint64_t page_bytes)
{
    struct trace_snapshot *snapshot = &parts->snapshot;
    snapshot->kind = take_at_most(fields, TRACE_SNAPSHOT_BEFORE_RELEASE);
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
    snapshot->skipped_marks = take_u32(fields);

    parts->open = true;
    parts->page_bytes = page_bytes;
    g_array_set_size(parts->regions, 0);
    g_array_set_size(parts->runs, 0);
    g_clear_pointer(&parts->malloc_state, g_free);
    g_clear_pointer(&parts->slab_state, slab_state_free);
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

static void put_region(struct writer *writer, const struct trace_region *region)
{
    const struct region_usage *usage = &region->usage;
    PUT_NUMBERS(writer->body, region->start, region->end - region->start, region->flags,
                region->file_offset);
    put_text(writer->body, g_hash_table_lookup(writer->paths, region->path));
    PUT_NUMBERS(writer->body, usage->resident, usage->pss, usage->anonymous, usage->private_dirty,
                usage->lazy_free, usage->huge, usage->swap);
    writer_end(writer, TRACE_REGION);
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

/* Writes the region's runs, which start at `next`, and returns the index after them. */
static size_t put_pages(struct writer *writer, const struct trace_snapshot *snapshot,
                        const struct trace_region *region, size_t next)
{
    uint64_t page = g_array_index(writer->state.page_bytes, uint32_t, writer->process);
    INVARIANT(region->start < region->end && (region->start | region->end) % page == 0);
    INVARIANT(region == snapshot->regions || region[-1].end <= region->start);
    for (uint64_t at = region->start;
         next < snapshot->run_count && snapshot->runs[next].end <= region->end;) {
        const struct page_run *run = &snapshot->runs[next++];
        INVARIANT(at <= run->start && run->start < run->end);
        PUT_NUMBERS(writer->body, (run->start - at) / page, (run->end - run->start) / page);
        at = run->end;
        if (next % RUNS_PER_RECORD == 0)
            writer_end(writer, TRACE_PAGES);
    }
    if (writer->body->len > 0)
        writer_end(writer, TRACE_PAGES);
    return next;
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

void take_allocator_state(struct fields *fields, struct snapshot_parts *parts)
{
    g_free(parts->malloc_state);
    parts->malloc_state = take_malloc_state(fields);
}

/* Notes cannot stand among a snapshot's records, so every limit is tried first. */
static void fit_to_limits(struct writer *writer, struct trace_snapshot *snapshot)
{
    if (!writer_allows(writer, snapshot->region_count <= TRACE_MAX_REGIONS,
                       "regions in a snapshot, so some snapshots have no map"))
        snapshot->region_count = 0;
    if (!writer_allows(writer, snapshot->run_count <= TRACE_MAX_PAGE_RUNS,
                       "resident ranges in a snapshot, so some snapshots have no pages")) {
        snapshot->run_count = 0;
        snapshot->flags &= ~(uint32_t)TRACE_SNAPSHOT_HAS_PAGES;
    }
    for (size_t i = 0; i < snapshot->region_count; i++) {
        const char *path = snapshot->regions[i].path;
        if (!g_hash_table_contains(writer->paths, path) && reserve_names(writer, strlen(path) + 1))
            g_hash_table_add(writer->paths, g_strdup(path));
    }
}

uint32_t put_snapshot(struct writer *writer, struct trace_snapshot snapshot)
{
    if (!writer_allows(writer, writer->snapshots < TRACE_MAX_SNAPSHOTS,
                       "snapshots, so later ones and their marks are missing"))
        return 0;
    uint64_t resident =
        snapshot.kernel.resident_bytes != UNKNOWN ? snapshot.kernel.resident_bytes : 0;
    for (size_t i = 0; i < snapshot.region_count; i++)
        if (snapshot.regions[i].flags & TRACE_REGION_TRACER)
            resident -= snapshot.regions[i].usage.resident;
    fit_to_limits(writer, &snapshot);
    PUT_NUMBERS(writer->index, writer->snapshots + 1, writer->process, snapshot.kind,
                writer->time_us * 1000, resident);
    put_heading(writer->body, &snapshot);
    writer_end(writer, TRACE_SNAPSHOT);
    for (size_t i = 0, next_run = 0; i < snapshot.region_count; i++) {
        put_region(writer, &snapshot.regions[i]);
        next_run = put_pages(writer, &snapshot, &snapshot.regions[i], next_run);
    }
    if (snapshot.malloc_state != NULL) {
        put_malloc_state(writer->body, snapshot.malloc_state);
        writer_end(writer, TRACE_ALLOCATOR_STATE);
    }
    if (snapshot.slab_state != NULL)
        put_slab_state(writer, snapshot.slab_state);
    writer_end(writer, TRACE_SNAPSHOT_DONE);
    return ++writer->snapshots;
}

struct trace_snapshot snapshot_parts_finish(struct snapshot_parts *parts)
{
    struct trace_snapshot snapshot = parts->snapshot;
    snapshot.regions = (const struct trace_region *)parts->regions->data;
    snapshot.region_count = parts->regions->len;
    snapshot.runs = (const struct page_run *)parts->runs->data;
    snapshot.run_count = parts->runs->len;
    snapshot.malloc_state = parts->malloc_state;
    snapshot.slab_state = parts->slab_state;
    if (snapshot.region_count == 0)
        snapshot.flags &= ~(uint32_t)(TRACE_SNAPSHOT_HAS_REGIONS | TRACE_SNAPSHOT_HAS_PAGES);
    parts->open = false;
    return snapshot;
}
