#include "preload/recorder/snapshot/snapshot.h"

#include "common/model/address_space.h"
#include "common/system/limits.h"
#include "common/system/spans.h"
#include "preload/recorder/snapshot/landmarks.h"
#include "preload/recorder/snapshot/thread_stacks.h"

/* Ends the piece at the next edge of a span, and gives it `flag` if it lies in one. */
static void cut(struct region *piece, const GArray *spans, size_t *next, uint32_t flag)
{
    for (; spans != NULL && *next < spans->len; ++*next) {
        const struct span *span = &g_array_index(spans, struct span, *next);
        if (span->end <= piece->start)
            continue;
        piece->end = MIN(piece->end, span->start <= piece->start ? span->end : span->start);
        if (span->start <= piece->start)
            piece->flags |= flag;
        break;
    }
}

struct region region_piece(const struct region *region, uint64_t start, const GArray *tracer_spans,
                           size_t *next)
{
    struct region piece = *region;
    piece.start = start;
    cut(&piece, tracer_spans, next, TRACE_REGION_TRACER);
    return piece;
}

/* Sorted spans at whose edges regions are split, each with the first that may still matter. */
struct cuts {
    const GArray *tracer, *bss, *stacks;
    size_t next_tracer, next_bss, next_stack;
};

/* Who knows which pages are resident: an earlier pass, a core, or else the kernel. */
struct pages {
    const GArray *known;
    struct memory *core;
    int pagemap;
};

static void copy_runs(const GArray *known, struct span range, GArray *runs)
{
    const struct span *all = (const void *)known->data;
    for (size_t i = spans_search(known, range.start); i < known->len && all[i].start < range.end;
         i++)
        spans_add(runs, (struct span){MAX(all[i].start, range.start), MIN(all[i].end, range.end)});
}

static bool read_pages(struct pages pages, struct span range, GArray *runs)
{
    if (pages.known != NULL) {
        copy_runs(pages.known, range, runs);
        return true;
    }
    if (pages.core == NULL)
        return residency_read(pages.pagemap, range, runs);
    for (struct span held; memory_next_held(pages.core, &range, &held);)
        spans_add(runs, held);
    return true;
}

/* Returns the resident bytes. The runs of the tracer's memory are not kept. */
static uint64_t find_runs(struct snapshot *snapshot, struct pages pages, const struct region *whole,
                          const struct region *piece)
{
    struct span range = {piece->start, piece->end};
    g_autoptr(GArray) runs = spans_new();
    if (whole->bytes[REGION_RSS] == whole->end - whole->start)
        g_array_append_val(runs, range);
    else if (!read_pages(pages, range, runs))
        snapshot->flags &= ~(uint32_t)TRACE_SNAPSHOT_HAS_PAGES;
    if (!(piece->flags & TRACE_REGION_TRACER))
        g_array_append_vals(snapshot->runs, runs->data, runs->len);
    return spans_bytes(runs);
}

static void count(struct memory_totals *totals, const struct region *region)
{
    uint64_t size = region->end - region->start;
    totals->virtual_bytes += size;
    if (is_private_data(region->flags))
        totals->private_bytes += size;
    totals->resident_bytes += region->bytes[REGION_RSS];
}

/* Where a region is split, each figure is shared out by resident pages; the last piece gets what is
 * left, so that the pieces add up to the kernel's figure. */
static void add_pieces(struct snapshot *snapshot, struct pages pages, const struct region *region,
                       struct cuts *cuts)
{
    struct region left = *region;
    bool has_pages = region->bytes[REGION_RSS] > 0 && !(region->flags & TRACE_REGION_TRACER) &&
                     (region->bytes[REGION_ANONYMOUS] > 0 || (region->flags & TRACE_REGION_SHARED));
    while (left.start < left.end) {
        struct region piece = region_piece(&left, left.start, cuts->tracer, &cuts->next_tracer);
        cut(&piece, cuts->bss, &cuts->next_bss, TRACE_REGION_BSS);
        cut(&piece, cuts->stacks, &cuts->next_stack, TRACE_REGION_STACK);
        uint64_t resident = has_pages ? find_runs(snapshot, pages, region, &piece) : 0;
        uint64_t resident_left = left.bytes[REGION_RSS];
        for (int i = 0; i < REGION_FIGURES && piece.end < left.end; i++) {
            double share = resident < resident_left
                               ? (double)left.bytes[i] / (double)resident_left * (double)resident
                               : (double)left.bytes[i];
            piece.bytes[i] = resident > 0 ? (uint64_t)share : 0;
            left.bytes[i] -= piece.bytes[i];
        }
        if (piece.flags & TRACE_REGION_TRACER)
            count(&snapshot->tracer, &piece);
        struct trace_region added = {.start = piece.start,
                                     .end = piece.end,
                                     .file_offset = piece.offset,
                                     .flags = piece.flags,
                                     .path = piece.path};
        _Static_assert(sizeof added.usage == sizeof piece.bytes, "both hold the same figures");
        memcpy(&added.usage, piece.bytes, sizeof added.usage);
        g_array_append_val(snapshot->regions, added);
        left.start = piece.end;
    }
}

static void start(struct snapshot *snapshot, struct map *map)
{
    *snapshot = (struct snapshot){
        .map = map,
        .regions = g_array_new(FALSE, FALSE, sizeof(struct trace_region)),
        .runs = spans_new(),
    };
}

/* Returns whether there is a map. */
static bool read_map(struct snapshot *snapshot, struct proc *proc)
{
    start(snapshot, map_read(proc->smaps));
    if (snapshot->map == NULL && !proc_totals(proc, &snapshot->kernel, NULL))
        snapshot->kernel = (struct memory_totals){UNKNOWN, UNKNOWN, UNKNOWN};
    return snapshot->map != NULL;
}

static void add_regions(struct snapshot *snapshot, struct pages pages, struct cuts cuts)
{
    snapshot->flags = TRACE_SNAPSHOT_HAS_REGIONS | TRACE_SNAPSHOT_HAS_PAGES;
    for (size_t i = 0; i < snapshot->map->count; i++) {
        count(&snapshot->kernel, &snapshot->map->regions[i]);
        add_pieces(snapshot, pages, &snapshot->map->regions[i], &cuts);
    }
}

void snapshot_take(struct snapshot *snapshot, struct proc *proc, const GArray *tracer_spans)
{
    if (read_map(snapshot, proc))
        add_regions(snapshot, (struct pages){.pagemap = proc->pagemap},
                    (struct cuts){.tracer = tracer_spans});
}

void snapshot_take_untraced(struct snapshot *snapshot, struct proc *proc,
                            const GArray *tracer_spans, const GArray *threads)
{
    if (!read_map(snapshot, proc))
        return;
    g_autoptr(GArray) bss = find_module_bss(proc, snapshot->map);
    g_autoptr(Memory) memory =
        memory_live(proc->mem, proc->pagemap, map_pointer_bytes(snapshot->map));
    snapshot->stacks = find_thread_stacks(memory, proc->pagemap, snapshot->map, threads);
    add_regions(snapshot, (struct pages){.pagemap = proc->pagemap},
                (struct cuts){.tracer = tracer_spans, .bss = bss, .stacks = snapshot->stacks});
    snapshot->flags |= TRACE_SNAPSHOT_HAS_BSS;
}

void snapshot_take_dumped(struct snapshot *snapshot, struct map *map, struct memory *memory,
                          const GArray *threads)
{
    start(snapshot, map);
    snapshot->stacks = find_thread_stacks(memory, -1, map, threads);
    add_regions(snapshot, (struct pages){.core = memory},
                (struct cuts){.stacks = snapshot->stacks});
}

void snapshot_mark_tracer(struct snapshot *snapshot, const GArray *tracer_spans)
{
    g_autoptr(GArray) regions = snapshot->regions;
    g_autoptr(GArray) runs = snapshot->runs;
    struct cuts cuts = {.tracer = tracer_spans};
    snapshot->regions = g_array_sized_new(FALSE, FALSE, sizeof(struct trace_region), regions->len);
    snapshot->runs = spans_new();
    snapshot->tracer = (struct memory_totals){0};
    for (size_t i = 0; i < regions->len; i++) {
        const struct trace_region *old = &g_array_index(regions, struct trace_region, i);
        struct region region = {.start = old->start,
                                .end = old->end,
                                .offset = old->file_offset,
                                .flags = old->flags,
                                .path = old->path};
        memcpy(region.bytes, &old->usage, sizeof region.bytes);
        add_pieces(snapshot, (struct pages){.known = runs}, &region, &cuts);
    }
}

static struct trace_limits read_limits(const struct proc *proc, enum trace_snapshot_kind kind,
                                       bool is_brief)
{
    static struct system_memory system;
    if (proc == NULL)
        return (struct trace_limits){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN,
                                     UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN};
    struct limits limits = proc_limits(proc);
    if (!is_brief || system.max_map_count == 0)
        system = system_memory();
    struct cgroup_memory cgroup = NO_CGROUP;
    if (kind != TRACE_SNAPSHOT_BASELINE && !is_brief)
        cgroup = cgroup_memory(proc->folder);
    return (struct trace_limits){
        cgroup.charge_bytes,       cgroup.limit_bytes,        limits.address_bytes,
        limits.data_bytes,         system.max_map_count,      system.overcommit_mode,
        system.ram_and_swap_bytes, system.commit_limit_bytes, system.committed_bytes};
}

void snapshot_write(const struct snapshot *snapshot, struct writer *writer, const struct proc *proc,
                    enum trace_snapshot_kind kind, const char *label)
{
    _Static_assert(sizeof(struct span) == sizeof(struct page_run), "both are a start and an end");
    const struct memory_totals *kernel = &snapshot->kernel;
    struct trace_snapshot whole = {
        .kind = kind,
        .flags = snapshot->flags,
        .label = label,
        .kernel = {kernel->virtual_bytes, kernel->private_bytes, kernel->resident_bytes},
        .limits = read_limits(proc, kind, snapshot->is_brief),
        .mappings = snapshot->map != NULL ? snapshot->map->count : 0,
        .regions = (void *)snapshot->regions->data,
        .region_count = snapshot->regions->len,
        .runs = (void *)snapshot->runs->data,
        .run_count = snapshot->runs->len,
        .malloc_state = snapshot->malloc_state,
        .slab_state = snapshot->slab_state,
    };
    writer_put(writer, &(struct trace_record){.tag = TRACE_SNAPSHOT, .snapshot = whole});
}

void snapshot_clear(struct snapshot *snapshot)
{
    map_free(snapshot->map);
    g_array_unref(snapshot->regions);
    g_array_unref(snapshot->runs);
    g_clear_pointer(&snapshot->stacks, g_array_unref);
    g_free(snapshot->malloc_state);
    slab_state_free(snapshot->slab_state);
}
