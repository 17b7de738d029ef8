#include "analyzer/store/snapshot_rows.h"

#include "analyzer/store/process_rows.h"
#include "common/model/census.h"
#include "common/model/derive.h"

/* One snapshot, analysed. */
struct survey {
    struct rows *rows;
    uint32_t id;
    const struct process *process;
    struct layout layout;
    struct census census;
    bool has_usage; /* the regions' resident bytes are known */
    bool has_pages;
};

void snapshot_rows_init(struct snapshot_rows *writer, struct rows *rows, enum store_detail detail,
                        struct process *process)
{
    *writer = (struct snapshot_rows){.rows = rows, .detail = detail, .process = process};
    history_init(&writer->holes, rows, "_heap_holes", 4, process->id);
    history_init(&writer->pages, rows, "_pages", 6, process->id);
    history_init(&writer->pins, rows, "_page_pins", 4, process->id);
}

void snapshot_rows_close(struct snapshot_rows *writer)
{
    history_close(&writer->holes);
    history_close(&writer->pages);
    history_close(&writer->pins);
}

static void add_hole(struct snapshot_rows *writer, const struct heap_hole *hole, uint64_t resident)
{
    history_add(&writer->holes, writer->snapshot,
                (const uint64_t[]){hole->address, hole->size_bytes, unless_zero(hole->segment_id),
                                   resident});
}

static void on_hole(void *data, const struct heap_hole *hole)
{
    add_hole(data, hole, hole->resident_bytes);
}

static void on_hole_without_pages(void *data, const struct heap_hole *hole)
{
    add_hole(data, hole, UNKNOWN);
}

static void on_pages(void *data, const struct page_span *span)
{
    struct snapshot_rows *writer = data;
    history_add(&writer->pages, writer->snapshot,
                (const uint64_t[]){span->address, span->size_bytes, unless_zero(span->segment_id),
                                   span->resident, span->live_bytes, span->pinned_bytes});
}

static void on_pin(void *data, uint64_t page, uint32_t stack, uint64_t pinned_bytes)
{
    struct snapshot_rows *writer = data;
    history_add(&writer->pins, writer->snapshot,
                (const uint64_t[]){page, stack_key(stack), writer->process->space.page_bytes,
                                   pinned_bytes});
}

static struct sweep_listener listener_for(struct snapshot_rows *writer, bool has_pages)
{
    struct sweep_listener listener = {.data = writer};
    if (writer->detail >= STORE_PAGES && has_pages) {
        listener.pages = on_pages;
        listener.pin = on_pin;
    }
    if (writer->detail >= STORE_BLOCKS)
        listener.hole = has_pages ? on_hole : on_hole_without_pages;
    return listener;
}

static void write_region(const struct survey *survey, const struct piece *piece)
{
    uint32_t flags = piece->region->flags;
    char permissions[] = {
        flags & TRACE_REGION_READ ? 'r' : '-', flags & TRACE_REGION_WRITE ? 'w' : '-',
        flags & TRACE_REGION_EXECUTE ? 'x' : '-', flags & TRACE_REGION_SHARED ? 's' : 'p', '\0'};
    const char *state = is_committed(flags)    ? "committed"
                        : flags & RANGE_ACCESS ? "mapped"
                                               : "reserved";
    const struct segment *segment = piece->segment;
    bool known = survey->has_usage;
    rows_add(survey->rows, "_regions",
             NUMBERS(survey->id, piece->start, piece->end - piece->start,
                     segment != NULL ? segment->id : UNKNOWN,
                     segment != NULL ? unless_zero(segment->stack) : UNKNOWN,
                     known_if(known, piece->usage.resident),
                     known_if(known, piece->usage.anonymous), known_if(known, piece->usage.huge),
                     known_if(known, piece->usage.swap)),
             TEXTS(permissions, state, memory_type_name(piece->type),
                   unless_empty(piece->region->path)));
}

static void write_hole_sizes(const struct survey *survey, const char *scope,
                             const struct hole_sizes *sizes, bool resident_known)
{
    for (size_t log2 = 0; log2 < G_N_ELEMENTS(sizes->by_log2); log2++) {
        const struct hole_totals *holes = &sizes->by_log2[log2];
        if (holes->count > 0)
            rows_add(survey->rows, "_hole_sizes",
                     NUMBERS(survey->id, UINT64_C(1) << log2, holes->count, holes->bytes,
                             holes->largest_bytes, known_if(resident_known, holes->resident_bytes)),
                     TEXTS(scope));
    }
}

static void write_free_space(const struct survey *survey)
{
    struct hole_sizes sizes = {0};
    for (guint i = 0; i < survey->layout.gaps->len; i++) {
        const struct gap *gap = &g_array_index(survey->layout.gaps, struct gap, i);
        rows_add(
            survey->rows, "_gaps",
            NUMBERS(survey->id, gap->start, gap->end - gap->start, UNKNOWN, 0, gap->usable_bytes),
            TEXTS("address_space"));
        hole_sizes_add(&sizes, gap->end - gap->start, 0);
    }
    write_hole_sizes(survey, "address_space", &sizes, true);
}

/* A stack's guard and the padding in a module are never going to be committed. */
static bool is_reservation(const struct piece *piece)
{
    return !(piece->region->flags & RANGE_ACCESS) &&
           (piece->type == MEMORY_HEAP || piece->type == MEMORY_ANONYMOUS ||
            piece->type == MEMORY_SHARED);
}

static void write_reservations(const struct survey *survey)
{
    const struct piece *pieces = (const struct piece *)survey->layout.pieces->data;
    size_t count = survey->layout.pieces->len;
    struct hole_sizes sizes = {0};
    for (size_t i = 0; i < count; i++) {
        if (!is_reservation(&pieces[i]))
            continue;
        struct piece hole = pieces[i];
        while (i + 1 < count && is_reservation(&pieces[i + 1]) && pieces[i + 1].start == hole.end &&
               pieces[i + 1].segment == hole.segment) {
            hole.end = pieces[++i].end;
            hole.usage.resident += pieces[i].usage.resident;
        }
        rows_add(survey->rows, "_gaps",
                 NUMBERS(survey->id, hole.start, hole.end - hole.start,
                         hole.segment != NULL ? hole.segment->id : UNKNOWN,
                         known_if(survey->has_usage, hole.usage.resident), UNKNOWN),
                 TEXTS("reservation"));
        hole_sizes_add(&sizes, hole.end - hole.start, hole.usage.resident);
    }
    write_hole_sizes(survey, "reservation", &sizes, survey->has_usage);
}

static void write_heaps(const struct survey *survey)
{
    bool paged = survey->has_pages;
    for (guint i = 0; i < survey->census.heaps->len; i++) {
        const struct heap_summary *heap =
            &g_array_index(survey->census.heaps, struct heap_summary, i);
        const struct heap_contents *contents = &heap->contents;
        rows_add(survey->rows, "_heaps",
                 NUMBERS(survey->id, heap->segment_id, heap->address, heap->size_bytes,
                         known_if(survey->has_usage, heap->resident_bytes),
                         contents->requested_bytes, contents->live_blocks,
                         known_if(paged, contents->pinned_bytes),
                         known_if(paged, contents->releasable_bytes),
                         known_if(paged, heap->arena_top_bytes),
                         known_if(survey->has_usage, heap->huge_page_bytes), contents->holes.count,
                         contents->holes.bytes, contents->holes.largest_bytes,
                         known_if(paged, contents->holes.resident_bytes)),
                 NO_TEXTS);
    }
    write_hole_sizes(survey, "heap", &survey->census.sweep.hole_sizes, paged);
}

static void write_usage(const struct survey *survey)
{
    const struct site *site;
    for (uint32_t stack = 0; (site = site_table_next(&survey->process->heap.sites, &stack));
         stack++) {
        const struct stack_pins *pins = &survey->census.sweep.pins[stack];
        if (site->live_blocks > 0)
            rows_add(survey->rows, "_usage",
                     NUMBERS(survey->id, stack_key(stack), site->live_bytes, site->live_blocks,
                             known_if(survey->has_pages, pins->pinned_bytes),
                             known_if(survey->has_pages, pins->sole_bytes)),
                     NO_TEXTS);
    }
}

/* Returns what it sums to. Pages are read after the totals, so in a busy process that can be more
 * than `resident_bytes`. */
static uint64_t write_ledger(struct survey *survey, uint64_t resident_bytes)
{
    static const char *const names[LEDGER_CATEGORIES] = {
        [LEDGER_LIVE] = "live",     [LEDGER_PADDING] = "padding",
        [LEDGER_PINNED] = "pinned", [LEDGER_RELEASABLE] = "releasable",
        [LEDGER_MAPPED] = "mapped", [LEDGER_STATIC] = "static",
        [LEDGER_STACK] = "stack",   [LEDGER_FILE] = "file",
        [LEDGER_SHARED] = "shared", [LEDGER_OTHER] = "other",
    };
    if (resident_bytes == UNKNOWN)
        return UNKNOWN;
    uint64_t *ledger = survey->census.ledger, placed_bytes = 0;
    for (size_t i = 0; i < LEDGER_OTHER; i++)
        placed_bytes += ledger[i];
    resident_bytes = MAX(resident_bytes, placed_bytes);
    ledger[LEDGER_OTHER] = resident_bytes - placed_bytes;
    for (size_t i = 0; i < LEDGER_CATEGORIES; i++)
        rows_add(survey->rows, "_ledger", NUMBERS(survey->id, ledger[i]), TEXTS(names[i]));
    return resident_bytes;
}

/* A sample that is newer than the last residency seen gives a better total. */
static struct trace_sample derived_totals(const struct survey *survey)
{
    const struct timeline *timeline = &survey->process->timeline;
    struct trace_sample totals = snapshot_totals(survey->layout.snapshot, &survey->layout);
    if (!survey->process->sampled_since_map)
        return totals;
    if (!survey->has_usage)
        return timeline->latest.sample;
    totals.resident_bytes = MAX(totals.resident_bytes, timeline->latest.sample.resident_bytes);
    totals.resident_bytes = MIN(totals.resident_bytes, totals.virtual_bytes);
    return totals;
}

static void write_totals(struct survey *survey, const struct snapshot_facts *facts)
{
    static const char *const kinds[] = {
        [TRACE_SNAPSHOT_MARK] = "mark", [TRACE_SNAPSHOT_FAILURE] = "failure",
        [TRACE_SNAPSHOT_PEAK] = "peak", [TRACE_SNAPSHOT_PERIODIC] = "periodic",
        [TRACE_SNAPSHOT_END] = "end",
    };
    const struct layout *layout = &survey->layout;
    const struct trace_snapshot *snapshot = facts->taken != NULL ? facts->taken : layout->snapshot;
    const struct trace_limits *limits = &snapshot->limits;
    const struct region_usage *usage = &layout->program.usage;
    const struct heap *heap = &survey->process->heap;
    struct trace_sample totals =
        facts->taken != NULL ? snapshot_totals(snapshot, layout) : derived_totals(survey);
    totals.resident_bytes = write_ledger(survey, totals.resident_bytes);

    bool derived = facts->taken == NULL || !(snapshot->flags & TRACE_SNAPSHOT_HAS_REGIONS);
    bool mapped = survey->has_usage, visible = survey->process->blocks_visible;
    rows_add(
        survey->rows, "_snapshots",
        NUMBERS(survey->id, survey->process->id, survey->process->last_seen_ns,
                !derived && (snapshot->flags & TRACE_SNAPSHOT_EXACT), derived, totals.virtual_bytes,
                known_if(mapped, layout->program.reserved_bytes), totals.private_bytes,
                totals.resident_bytes, known_if(visible, heap->live_bytes),
                known_if(visible, heap->live_bytes + heap->live_slack_bytes),
                known_if(visible, heap->live_blocks), known_if(mapped, layout->largest_free_bytes),
                known_if(mapped, layout->free_bytes),
                known_if(visible, survey->census.largest_hole_bytes),
                known_if(mapped, layout->tracer.virtual_bytes),
                known_if(mapped, layout->tracer.private_bytes),
                known_if(mapped, layout->tracer.usage.resident), known_if(mapped, usage->anonymous),
                known_if(mapped, usage->pss), known_if(mapped, usage->private_dirty),
                known_if(!derived && facts->has_living_parent, survey->census.copied_bytes),
                known_if(mapped, usage->huge), known_if(mapped, usage->lazy_free),
                known_if(mapped, usage->swap),
                known_if(survey->has_pages && visible, survey->census.arena_top_bytes),
                limits->cgroup_bytes, limits->cgroup_limit, limits->address_limit,
                limits->data_limit, unless_zero(snapshot->mappings), limits->max_map_count),
        TEXTS(kinds[snapshot->kind],
              snapshot->kind == TRACE_SNAPSHOT_MARK ? snapshot->label : NULL));
}

static void write_row_ranges(struct snapshot_rows *writer)
{
    uint64_t first_hole = history_end_snapshot(&writer->holes);
    uint64_t first_page = history_end_snapshot(&writer->pages);
    uint64_t first_pin = history_end_snapshot(&writer->pins);
    rows_add(writer->rows, "_row_ranges",
             NUMBERS(writer->snapshot, first_hole, first_page, first_pin,
                     lifetime_row(writer->process->id, LAST_ORDINAL)),
             NO_TEXTS);
}

void snapshot_rows_write(struct snapshot_rows *writer, const struct snapshot_facts *facts)
{
    struct process *process = writer->process;
    bool has_map = facts->taken != NULL && (facts->taken->flags & TRACE_SNAPSHOT_HAS_REGIONS);
    struct trace_snapshot *derived =
        has_map ? NULL : snapshot_derive(&process->space, process->last_map);
    const struct trace_snapshot *map = has_map ? facts->taken : derived;
    struct survey survey = {
        .rows = writer->rows,
        .id = writer->snapshot = facts->id,
        .process = process,
        .has_usage = map->flags & TRACE_SNAPSHOT_HAS_REGIONS,
        .has_pages = map->flags & TRACE_SNAPSHOT_HAS_PAGES,
    };
    struct sweep_listener listener = listener_for(writer, survey.has_pages);
    layout_init(&survey.layout, map, &process->space, &process->image.windows);
    census_take(&survey.census, &survey.layout, process, facts->stack_count, &listener);

    write_row_ranges(writer);
    for (guint i = 0; i < survey.layout.pieces->len; i++)
        write_region(&survey, &g_array_index(survey.layout.pieces, struct piece, i));
    if (survey.has_usage)
        write_free_space(&survey);
    write_reservations(&survey);
    write_heaps(&survey);
    write_usage(&survey);
    write_totals(&survey, facts);

    census_clear(&survey.census);
    layout_clear(&survey.layout);
    snapshot_unref(derived);
}
