#include "analyzer/store/process_rows.h"
#include "common/model/pymalloc.h"
#include "common/model/sample.h"
#include "common/trace/slab_state.h"

void snapshot_rows_init(struct process_rows *writer)
{
    history_init(&writer->holes, writer->rows, "_heap_holes", 4, writer->process->id);
    history_init(&writer->pages, writer->rows, "_pages", 6, writer->process->id);
    history_init(&writer->pins, writer->rows, "_page_pins", 4, writer->process->id);
    writer->memo = sweep_memo_new();
}

void snapshot_rows_close(struct process_rows *writer)
{
    history_close(&writer->holes);
    history_close(&writer->pages);
    history_close(&writer->pins);
    sweep_memo_free(writer->memo);
}

static void on_section(void *data, uint64_t key, bool repeated)
{
    struct process_rows *writer = data;
    history_section(&writer->holes, key, repeated);
    history_section(&writer->pages, key, repeated);
    history_section(&writer->pins, key, repeated);
}

static void on_hole(void *data, const struct heap_hole *hole)
{
    struct process_rows *writer = data;
    history_add(&writer->holes, writer->snapshot,
                (const uint64_t[]){hole->address, hole->size_bytes, unless_zero(hole->segment_id),
                                   known_if(writer->census->has_pages, hole->resident_bytes)});
}

static void on_pages(void *data, const struct page_span *span)
{
    struct process_rows *writer = data;
    history_add(&writer->pages, writer->snapshot,
                (const uint64_t[]){span->address, span->size_bytes, unless_zero(span->segment_id),
                                   span->resident, span->live_bytes, span->pinned_bytes});
}

static void on_pin(void *data, uint64_t page, uint32_t stack, uint64_t pinned_bytes)
{
    struct process_rows *writer = data;
    history_add(&writer->pins, writer->snapshot,
                (const uint64_t[]){page, stack_key(stack), writer->process->space.page_bytes,
                                   pinned_bytes});
}

static void write_region(const struct process_rows *writer, const struct piece *piece)
{
    uint32_t flags = piece->region->flags;
    char permissions[] = {
        flags & TRACE_REGION_READ ? 'r' : '-', flags & TRACE_REGION_WRITE ? 'w' : '-',
        flags & TRACE_REGION_EXECUTE ? 'x' : '-', flags & TRACE_REGION_SHARED ? 's' : 'p', '\0'};
    const char *state = is_committed(flags)    ? "committed"
                        : flags & RANGE_ACCESS ? "mapped"
                                               : "reserved";
    const struct segment *segment = piece->segment;
    bool known = writer->census->has_usage;
    rows_add(writer->rows, "_regions",
             NUMBERS(writer->snapshot, piece->start, piece->end - piece->start,
                     segment != NULL ? segment->id : UNKNOWN,
                     segment != NULL ? unless_zero(segment->stack) : UNKNOWN,
                     known_if(known, piece->usage.resident),
                     known_if(known, piece->usage.anonymous), known_if(known, piece->usage.huge),
                     known_if(known, piece->usage.swap)),
             TEXTS(permissions, state, memory_type_name(piece->type), unless_empty(piece->path)));
}

static void write_hole_sizes(const struct process_rows *writer, const char *scope,
                             const struct hole_sizes *sizes, bool resident_known)
{
    for (size_t log2 = 0; log2 < G_N_ELEMENTS(sizes->by_log2); log2++) {
        const struct hole_totals *holes = &sizes->by_log2[log2];
        if (holes->count > 0)
            rows_add(writer->rows, "_hole_sizes",
                     NUMBERS(writer->snapshot, UINT64_C(1) << log2, holes->count, holes->bytes,
                             holes->largest_bytes, known_if(resident_known, holes->resident_bytes)),
                     TEXTS(scope));
    }
}

static void write_free_space(const struct process_rows *writer)
{
    struct hole_sizes sizes = {0};
    for (guint i = 0; i < writer->census->layout.gaps->len; i++) {
        const struct gap *gap = &g_array_index(writer->census->layout.gaps, struct gap, i);
        rows_add(writer->rows, "_gaps",
                 NUMBERS(writer->snapshot, gap->start, gap->end - gap->start, UNKNOWN, 0,
                         gap->usable_bytes),
                 TEXTS("address_space"));
        hole_sizes_add(&sizes, gap->end - gap->start, 0);
    }
    write_hole_sizes(writer, "address_space", &sizes, true);
}

/* A stack's guard and the padding in a module are never going to be committed. */
static bool is_reservation(const struct piece *piece)
{
    return !(piece->region->flags & RANGE_ACCESS) &&
           (piece->type == MEMORY_HEAP || piece->type == MEMORY_ANONYMOUS ||
            piece->type == MEMORY_SHARED);
}

static void write_reservations(const struct process_rows *writer)
{
    const struct piece *pieces = (const struct piece *)writer->census->layout.pieces->data;
    size_t count = writer->census->layout.pieces->len;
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
        rows_add(writer->rows, "_gaps",
                 NUMBERS(writer->snapshot, hole.start, hole.end - hole.start,
                         hole.segment != NULL ? hole.segment->id : UNKNOWN,
                         known_if(writer->census->has_usage, hole.usage.resident), UNKNOWN),
                 TEXTS("reservation"));
        hole_sizes_add(&sizes, hole.end - hole.start, hole.usage.resident);
    }
    write_hole_sizes(writer, "reservation", &sizes, writer->census->has_usage);
}

static bool knows_holes(const struct process *process)
{
    return !process_is_sampled(process) && (process->blocks_known || !process->blocks_visible);
}

static void write_heaps(const struct process_rows *writer)
{
    bool paged = writer->census->pages_known, whole = knows_holes(writer->process);
    for (guint i = 0; i < writer->census->heaps->len; i++) {
        const struct heap_summary *heap =
            &g_array_index(writer->census->heaps, struct heap_summary, i);
        const struct heap_contents *contents = &heap->contents;
        const struct trace_malloc_heap *stated = heap->stated;
        rows_add(writer->rows, "_heaps",
                 NUMBERS(writer->snapshot, heap->segment_id, heap->address, heap->size_bytes,
                         known_if(writer->census->has_usage, heap->resident_bytes),
                         contents->requested_bytes, contents->live_blocks,
                         known_if(paged, contents->pinned_bytes),
                         known_if(paged, contents->releasable_bytes),
                         known_if(paged, heap->arena_top_bytes),
                         known_if(writer->census->has_usage, heap->huge_page_bytes),
                         known_if(whole, contents->holes.count),
                         known_if(whole, contents->holes.bytes),
                         known_if(whole, contents->holes.largest_bytes),
                         known_if(paged && whole, contents->holes.resident_bytes),
                         stated != NULL ? stated->arena : UNKNOWN,
                         stated != NULL ? stated->threads : UNKNOWN,
                         known_if(stated != NULL, heap->top_bytes),
                         known_if(stated != NULL, heap->cached_bytes),
                         known_if(stated != NULL, heap->trim_bytes),
                         known_if(stated != NULL, heap->estimated_bytes)),
                 NO_TEXTS);
    }
    if (whole)
        write_hole_sizes(writer, "heap", &writer->census->sweep.hole_sizes, paged);
}

static void write_slab_state(const struct process_rows *writer)
{
    const struct trace_slab_state *state = writer->census->slab_state;
    if (state == NULL)
        return;
    rows_add(writer->rows, "_slab_state",
             NUMBERS(writer->snapshot, state->allocated_bytes, state->active_bytes,
                     state->dirty_bytes, state->purge_bytes, state->cache_bytes, state->caches),
             NO_TEXTS);
    for (guint i = 0; i < state->classes->len; i++) {
        const struct trace_size_class *class =
            &g_array_index(state->classes, struct trace_size_class, i);
        rows_add(writer->rows, "_size_classes",
                 NUMBERS(writer->snapshot, class->size_bytes, class->slabs, class->slab_bytes,
                         class->resident_bytes, class->slots, class->blocks, class->live_bytes,
                         class->cached_blocks),
                 NO_TEXTS);
    }
}

static void write_malloc_state(const struct process_rows *writer)
{
    const struct trace_malloc_state *state = writer->census->malloc_state;
    if (state == NULL)
        return;
    const struct malloc_settings *settings = &state->settings;
    rows_add(writer->rows, "_malloc_state",
             NUMBERS(writer->snapshot, state->cache_bytes, state->in_use_bytes,
                     MIN(settings->trim_threshold, INT64_MAX), settings->mmap_threshold,
                     settings->top_pad, unless_zero(settings->arena_max), settings->cache_count),
             NO_TEXTS);
}

static uint64_t error_of(const struct process *process, uint64_t bytes, bool has_objects)
{
    const struct trace_process *image = &process->image;
    if (process_is_sampled(process))
        return sample_error(image->sample_rate, image->page_bytes, bytes);
    return has_objects ? pymalloc_error(process->heap.object_rate, bytes) : 0;
}

/* Whether the recorder looked for blank pages. */
static bool is_surveyed(const struct process_rows *writer)
{
    return writer->process->held.busy_ns != UNKNOWN && writer->census->layout.derived == NULL;
}

static uint64_t blank_bytes(const struct process_rows *writer)
{
    const GArray *pages = writer->process->held.blank;
    uint64_t bytes = 0;
    for (guint i = 0; i < pages->len; i++)
        bytes += g_array_index(pages, struct trace_blank_page, i).weight_bytes;
    return known_if(is_surveyed(writer), bytes);
}

static void write_site_usage(const struct process_rows *writer, uint32_t stack,
                             const struct site *site, GHashTable *large_totals)
{
    const struct large_total *large = g_hash_table_lookup(large_totals, GUINT_TO_POINTER(stack));
    const struct stack_pins *pins = &writer->census->sweep.pins[stack];
    bool paged = writer->census->pages_known;
    if (site->live_blocks == 0 && (pins->pymalloc_bytes == 0 || !paged))
        return;
    rows_add(writer->rows, "_usage",
             NUMBERS(writer->snapshot, stack_key(stack), site->live_bytes, site->live_blocks,
                     known_if(paged, pins->pinned_bytes), known_if(paged, pins->sole_bytes),
                     known_if(paged, MIN(pins->resident_bytes, site->live_bytes)),
                     known_if(paged, pins->pymalloc_bytes),
                     error_of(writer->process, site->live_bytes, site->has_objects),
                     error_of(writer->process, pins->pinned_bytes, site->has_objects),
                     large != NULL ? large->largest_bytes : UNKNOWN,
                     known_if(is_surveyed(writer),
                              large != NULL ? MIN(large->blank_bytes, pins->resident_bytes) : 0),
                     site->live_bytes - MIN(site->surviving_bytes, site->live_bytes),
                     site->allocated_bytes -
                         MIN(site->live_bytes - site->inherited_bytes, site->allocated_bytes)),
             NO_TEXTS);
}

/* The empty stack may pin arenas although it has no block. */
static void write_usage(const struct process_rows *writer)
{
    const struct heap *heap = &writer->process->heap;
    const struct site_table *sites = &heap->sites;
    g_autoptr(GHashTable) large = large_set_totals(
        heap->large, &heap->blocks, writer->process->held.blank, writer->process->space.page_bytes);
    uint32_t stack = 0;
    const struct site *site = site_table_next(sites, &stack);
    if (site != NULL && stack != 0)
        write_site_usage(writer, 0, &(struct site){0}, large);
    for (; (site = site_table_next(sites, &stack)) != NULL; stack++)
        write_site_usage(writer, stack, site, large);
}

static void write_waste(const struct process_rows *writer)
{
    const struct process *process = writer->process;
    g_autoptr(GPtrArray) rows = last_use_waste(&process->heap.last_use, &writer->census->layout,
                                               &process->space, process->image.allocator);
    for (guint i = 0; i < rows->len; i++) {
        const struct waste *waste = rows->pdata[i];
        rows_add(writer->rows, "_waste",
                 NUMBERS(writer->snapshot, stack_key(waste->stack), waste->padding_bytes,
                         waste->freed_bytes, waste->shrunk_bytes, waste->aligned_bytes,
                         waste->remote_bytes, waste->purged_bytes, waste->cached_bytes,
                         waste->caching_threads, waste->free_only_bytes),
                 NO_TEXTS);
    }
}

static void write_ledger(const struct process_rows *writer)
{
    static const char *const names[LEDGER_CATEGORIES] = {
        [LEDGER_LIVE] = "live",       [LEDGER_PADDING] = "padding",
        [LEDGER_PINNED] = "pinned",   [LEDGER_RELEASABLE] = "releasable",
        [LEDGER_MAPPED] = "mapped",   [LEDGER_STATIC] = "static",
        [LEDGER_STACK] = "stack",     [LEDGER_FILE] = "file",
        [LEDGER_SHARED] = "shared",   [LEDGER_OTHER] = "other",
        [LEDGER_UNKNOWN] = "unknown", [LEDGER_CACHED] = "cached",
    };
    for (size_t i = 0; i < writer->census->category_count; i++)
        rows_add(writer->rows, "_ledger",
                 NUMBERS(writer->snapshot, writer->census->ledger[i], writer->census->errors[i]),
                 TEXTS(names[i]));
}

static void write_totals(const struct process_rows *writer)
{
    static const char *const kinds[] = {
        [TRACE_SNAPSHOT_MARK] = "mark",
        [TRACE_SNAPSHOT_FAILURE] = "failure",
        [TRACE_SNAPSHOT_PEAK] = "peak",
        [TRACE_SNAPSHOT_PERIODIC] = "periodic",
        [TRACE_SNAPSHOT_END] = "end",
        [TRACE_SNAPSHOT_STEADY] = "steady",
        [TRACE_SNAPSHOT_BEFORE_RELEASE] = "before_release",
    };
    const struct layout *layout = &writer->census->layout;
    const struct trace_snapshot *snapshot = writer->census->snapshot;
    const struct trace_limits *limits = &snapshot->limits;
    const struct region_usage *usage = &layout->program.usage;
    const struct heap *heap = &writer->process->heap;
    struct trace_sample totals = writer->census->totals;
    bool derived = layout->derived != NULL, whole = !process_is_sampled(writer->process);
    bool mapped = writer->census->has_usage, visible = writer->process->blocks_visible;
    rows_add(
        writer->rows, "_snapshots",
        NUMBERS(
            writer->snapshot, writer->process->id, writer->process->last_seen_ns,
            !derived && (snapshot->flags & TRACE_SNAPSHOT_EXACT), derived, totals.virtual_bytes,
            known_if(mapped, layout->program.reserved_bytes), totals.private_bytes,
            totals.resident_bytes, known_if(visible, heap->live_bytes),
            known_if(visible, heap->live_bytes + heap->live_slack_bytes),
            known_if(visible, heap->live_blocks), known_if(mapped, layout->largest_free_bytes),
            known_if(mapped, layout->free_bytes),
            known_if(visible && knows_holes(writer->process), writer->census->largest_hole_bytes),
            known_if(mapped, layout->tracer.virtual_bytes),
            known_if(mapped, layout->tracer.private_bytes),
            known_if(mapped, layout->tracer.usage.resident), known_if(mapped, usage->anonymous),
            known_if(mapped, usage->pss), known_if(mapped, usage->private_dirty),
            known_if(!derived && writer->process->has_living_parent, writer->census->copied_bytes),
            known_if(mapped, usage->huge), known_if(mapped, usage->lazy_free),
            known_if(mapped, usage->swap),
            known_if(writer->census->pages_known, writer->census->arena_top_bytes),
            limits->cgroup_bytes, limits->cgroup_limit, limits->address_limit, limits->data_limit,
            unless_zero(snapshot->mappings), limits->max_map_count,
            derived ? 0 : snapshot->skipped_marks,
            known_if(writer->process->blocks_known && whole, heap->last_use.peak_bytes),
            known_if(visible, error_of(writer->process, heap->live_bytes, true)),
            blank_bytes(writer), known_if(!derived, writer->process->held.busy_ns)),
        TEXTS(kinds[snapshot->kind],
              snapshot->kind == TRACE_SNAPSHOT_MARK ? snapshot->label : NULL));
}

static void write_row_ranges(struct process_rows *writer)
{
    uint64_t first_hole = history_end_snapshot(&writer->holes);
    uint64_t first_page = history_end_snapshot(&writer->pages);
    uint64_t first_pin = history_end_snapshot(&writer->pins);
    rows_add(writer->rows, "_row_ranges",
             NUMBERS(writer->snapshot, first_hole, first_page, first_pin,
                     lifetime_row(writer->process->id, LAST_ORDINAL)),
             NO_TEXTS);
}

static uint64_t malloc_pinned_bytes(const struct process_rows *writer)
{
    const struct sweep *sweep = &writer->census->sweep;
    uint64_t bytes = writer->census->ledger[LEDGER_PINNED];
    for (size_t i = 0; i < writer->process->heap.sites.group_count * SITE_GROUP; i++)
        bytes -= MIN(bytes, sweep->pins[i].pymalloc_bytes);
    return bytes;
}

void write_snapshot(struct process_rows *writer, uint32_t id, const struct trace_snapshot *taken)
{
    struct census *census = writer->census = g_new(struct census, 1);
    writer->snapshot = id;
    census_take(census, writer->process, taken,
                (struct sweep_listener){
                    .hole = writer->detail >= STORE_BLOCKS ? on_hole : NULL,
                    .pages = writer->detail >= STORE_PAGES ? on_pages : NULL,
                    .pin = writer->detail >= STORE_PAGES ? on_pin : NULL,
                    .data = writer,
                    .memo = writer->memo,
                    .section = on_section,
                });
    write_row_ranges(writer);
    for (guint i = 0; i < census->layout.pieces->len; i++)
        write_region(writer, &g_array_index(census->layout.pieces, struct piece, i));
    if (census->has_usage)
        write_free_space(writer);
    write_reservations(writer);
    write_heaps(writer);
    write_malloc_state(writer);
    write_slab_state(writer);
    write_usage(writer);
    if (census->pages_known && !process_is_sampled(writer->process))
        write_waste(writer);
    write_ledger(writer);
    write_totals(writer);
    write_block_ranges(writer);
    write_held(writer);
    writer->pinned_bytes = malloc_pinned_bytes(writer);
    write_pool_figures(writer->rows, writer->process, id);
    census_clear(census);
    g_clear_pointer(&writer->census, g_free);
}
