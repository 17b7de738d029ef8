#include "common/model/layout.h"
#include "common/model/page_runs.h"

struct trace_snapshot *snapshot_copy(const struct trace_snapshot *snapshot)
{
    struct trace_snapshot *copy = g_rc_box_new(struct trace_snapshot);
    *copy = *snapshot;
    copy->label = "";
    copy->malloc_state = NULL;
    copy->slab_state = NULL;
    copy->regions = g_memdup2(snapshot->regions, snapshot->region_count * sizeof *copy->regions);
    copy->runs = g_memdup2(snapshot->runs, snapshot->run_count * sizeof *copy->runs);
    return copy;
}

struct trace_snapshot *snapshot_ref(struct trace_snapshot *snapshot)
{
    return snapshot != NULL ? g_rc_box_acquire(snapshot) : NULL;
}

static void free_arrays(void *snapshot)
{
    g_free((void *)((struct trace_snapshot *)snapshot)->regions);
    g_free((void *)((struct trace_snapshot *)snapshot)->runs);
}

void snapshot_unref(struct trace_snapshot *snapshot)
{
    if (snapshot != NULL)
        g_rc_box_release_full(snapshot, free_arrays);
}

struct derivation {
    const struct address_space *space;
    const struct trace_snapshot *last;
    size_t next_region; /* of `last`: the first that has not been passed */
    GArray *regions, *runs;
};

/* Moves past the old regions that end by `end`, keeping the tracer's that start from `start`. */
static void pass_old_regions(struct derivation *work, uint64_t start, uint64_t end)
{
    for (; work->next_region < work->last->region_count; work->next_region++) {
        const struct trace_region *old = &work->last->regions[work->next_region];
        if (old->end > end)
            break;
        if ((old->flags & TRACE_REGION_TRACER) && old->start >= start)
            g_array_append_vals(work->regions, old, 1);
    }
}

static void carry_over_runs(struct derivation *work, uint64_t start, uint64_t end)
{
    struct run_cursor cursor = run_cursor_at(work->last, start);
    for (struct page_run run = {start, end}; run.start < end;
         run = (struct page_run){run.end, end}) {
        if (run_cursor_stretch(&cursor, run.start, &run.end))
            g_array_append_val(work->runs, run);
    }
}

static void carry_over(struct derivation *work, struct trace_region *region)
{
    for (size_t i = work->next_region; i < work->last->region_count; i++) {
        const struct trace_region *old = &work->last->regions[i];
        if (old->start >= region->end)
            break;
        uint64_t start = MAX(old->start, region->start), end = MIN(old->end, region->end);
        struct region_usage share = region_share(work->last, old, start, end);
        region_usage_add(&region->usage, &share);
        region->flags |= old->flags & (TRACE_REGION_FILE | TRACE_REGION_GROWS_DOWN);
        carry_over_runs(work, start, end);
    }
}

static void add_region(struct derivation *work, const struct range *range)
{
    const struct segment *segment = range->owner;
    struct trace_region region = {
        .start = range->start,
        .end = range->end,
        .flags = range->flags & RANGE_PERMISSIONS,
        .path = segment->path != NULL ? segment->path : "",
    };
    if (segment->type == MEMORY_FILE)
        region.flags |= TRACE_REGION_FILE;
    if (segment->epoch < work->space->epoch && (range->flags & RANGE_ACCESS))
        carry_over(work, &region);
    g_array_append_val(work->regions, region);
}

/* How many mappings the kernel would make of these regions, give or take a constant. */
static uint64_t estimate_mappings(const struct trace_snapshot *snapshot)
{
    uint64_t count = 0;
    for (size_t i = 0; i < snapshot->region_count; i++) {
        const struct trace_region *region = &snapshot->regions[i];
        count += i == 0 || region[-1].end != region->start || region[-1].flags != region->flags ||
                 (region->flags & (TRACE_REGION_FILE | TRACE_REGION_SHARED));
    }
    return count;
}

struct trace_snapshot *snapshot_derive(const struct address_space *space,
                                       const struct trace_snapshot *last)
{
    struct trace_snapshot nothing = {0};
    memset(&nothing.limits, 0xff, sizeof nothing.limits);
    struct derivation work = {
        .space = space,
        .last = last != NULL ? last : &nothing,
        .regions = g_array_new(FALSE, FALSE, sizeof(struct trace_region)),
        .runs = g_array_new(FALSE, FALSE, sizeof(struct page_run)),
    };
    uint64_t at = 0;
    for (struct range range; range_map_find(&space->mapped, at, UINT64_MAX, &range);
         at = range.end) {
        pass_old_regions(&work, at, range.start);
        add_region(&work, &range);
    }
    pass_old_regions(&work, at, UINT64_MAX);

    struct trace_snapshot *snapshot = g_rc_box_new(struct trace_snapshot);
    *snapshot = (struct trace_snapshot){
        .kind = TRACE_SNAPSHOT_END,
        .flags = work.last->flags & (TRACE_SNAPSHOT_HAS_REGIONS | TRACE_SNAPSHOT_HAS_PAGES),
        .label = "",
        .kernel = {UNKNOWN, UNKNOWN, UNKNOWN},
        .limits = work.last->limits,
        .region_count = work.regions->len,
        .run_count = work.runs->len,
    };
    snapshot->limits.cgroup_bytes = UNKNOWN;
    snapshot->regions = (struct trace_region *)g_array_free(work.regions, FALSE);
    snapshot->runs = (struct page_run *)g_array_free(work.runs, FALSE);
    uint64_t mappings = work.last->mappings + estimate_mappings(snapshot);
    uint64_t before = estimate_mappings(work.last);
    snapshot->mappings = mappings > before ? mappings - before : 0;
    return snapshot;
}
