#include "preload/recorder/heaps/heap_capture.h"

#include "common/base/error.h"
#include "common/scan/scan.h"

static GArray *ranges_of(const struct heap_capture *capture, const struct map *map)
{
    if (capture->for_scan)
        return scan_ranges(map);
    GArray *ranges = g_array_new(FALSE, FALSE, sizeof(struct span));
    for (const struct region *at = map->regions; at < map->regions + map->count; at++)
        if (at->bytes[REGION_ANONYMOUS] > 0)
            g_array_append_vals(ranges, &(struct span){at->start, at->end}, 1);
    return ranges;
}

static struct memory *live_memory(const struct heap_capture *capture)
{
    return memory_live(capture->proc->mem, capture->proc->pagemap, capture->pointer_bytes);
}

bool heap_capture_prepare(struct heap_capture *capture, const struct map *map, GError **error)
{
    if (!scan_check_room(map, 0, error))
        return false;
    g_autoptr(GArray) ranges = ranges_of(capture, map);
    g_autoptr(Memory) live = live_memory(capture);
    capture->memory = memory_prepare_copy(live, ranges);
    return true;
}

static void clear_instant(struct heap_capture *capture)
{
    glibc_walk_clear(&capture->walk);
    if (capture->threads != NULL)
        snapshot_clear(&capture->snapshot);
    g_clear_pointer(&capture->threads, g_array_unref);
}

bool heap_capture_copy(GArray *threads, void *context, GError **error)
{
    struct heap_capture *capture = context;
    int64_t began_us = g_get_monotonic_time();
    clear_instant(capture);
    capture->threads = g_array_ref(threads);
    snapshot_take_untraced(&capture->snapshot, capture->proc);
    capture->snapshot.flags |= TRACE_SNAPSHOT_SETTLED | TRACE_SNAPSHOT_EXACT;
    if (capture->snapshot.map == NULL)
        return fail(error, "the process has exited or run another program; try again");
    g_autoptr(GArray) ranges = ranges_of(capture, capture->snapshot.map);
    g_autoptr(Memory) live = live_memory(capture);
    bool copied = memory_copy(capture->memory, live, ranges,
                              g_array_index(threads, struct thread_registers, 0).id);
    capture->stopped_ns += (g_get_monotonic_time() - began_us) * 1000;
    return copied || fail(error, "there is no memory for a copy of the process's; free some");
}

void heap_capture_take_core(struct heap_capture *capture, struct core *core)
{
    struct snapshot *snapshot = &capture->snapshot;
    capture->memory = g_steal_pointer(&core->memory);
    capture->threads = g_array_ref(core->threads);
    *snapshot = (struct snapshot){
        .map = g_steal_pointer(&core->map),
        .regions = g_array_new(FALSE, FALSE, sizeof(struct trace_region)),
        .runs = g_array_new(FALSE, FALSE, sizeof(struct page_run)),
        .flags = TRACE_SNAPSHOT_HAS_REGIONS | TRACE_SNAPSHOT_HAS_PAGES | TRACE_SNAPSHOT_SETTLED |
                 TRACE_SNAPSHOT_EXACT,
    };
    for (size_t i = 0; i < snapshot->map->count; i++) {
        const struct region *at = &snapshot->map->regions[i];
        struct trace_region region = {at->start, at->end, at->offset, at->flags, at->path, {0}};
        memcpy(&region.usage, at->bytes, sizeof region.usage);
        g_array_append_val(snapshot->regions, region);
        snapshot->kernel.resident_bytes += region.usage.resident;
        struct memory_piece piece;
        for (struct span rest = {at->start, at->end}; memory_next(capture->memory, &rest, &piece);)
            g_array_append_vals(snapshot->runs, &(struct page_run){piece.start, piece.end}, 1);
    }
}

bool heap_capture_walk(struct heap_capture *capture, GError **error)
{
    struct snapshot *snapshot = &capture->snapshot;
    if (!glibc_walk(&capture->walk, capture->memory, snapshot->map, capture->threads, error))
        return false;
    snapshot->malloc_state = glibc_heap_state(&capture->walk.heap, snapshot->runs, 0);
    snapshot->malloc_state->in_use_bytes = capture->walk.in_use_bytes;
    return true;
}

static GArray *allocator_spans(const struct glibc_walk *walk)
{
    GArray *spans = g_array_copy(walk->mappings);
    for (size_t i = 0; i < walk->heap.extents->len; i++) {
        const struct glibc_extent *extent =
            &g_array_index(walk->heap.extents, struct glibc_extent, i);
        uint64_t end =
            extent->arena == 0 ? extent->end : extent->start + glibc_reserved_bytes(&walk->heap);
        g_array_append_vals(spans, &(struct span){extent->start, end}, 1);
    }
    return spans;
}

/* glibc puts a guard below a thread's stack, and the thread's descriptor in its last page. */
static GArray *thread_stacks(const struct map *map, const GArray *threads)
{
    GArray *stacks = g_array_new(FALSE, FALSE, sizeof(struct span));
    for (size_t i = 0; i < threads->len; i++) {
        uint64_t descriptor = g_array_index(threads, struct thread_registers, i).thread_pointer;
        const struct region *at = map_find(map, descriptor);
        if (at != NULL && at > map->regions && at[-1].end == at->start && at[-1].flags == 0 &&
            at->end - descriptor <= page_bytes())
            g_array_append_vals(stacks, &(struct span){at->start, at->end}, 1);
    }
    return stacks;
}

void heap_capture_scan(const struct heap_capture *capture, struct writer *writer, uint32_t snapshot)
{
    int64_t began_us = g_get_monotonic_time();
    const struct map *map = capture->snapshot.map;
    const GArray *found = capture->walk.blocks;
    g_autoptr(GArray) blocks =
        g_array_sized_new(FALSE, FALSE, sizeof(struct scan_block), found->len);
    for (size_t i = 0; i < found->len; i++) {
        struct span span = g_array_index(found, struct span, i);
        struct scan_block block = {.address = span.start, .size_bytes = span.end - span.start};
        g_array_append_val(blocks, block);
    }
    g_autoptr(GArray) excluded = allocator_spans(&capture->walk);
    g_autoptr(GArray) stacks = thread_stacks(map, capture->threads);
    g_autoptr(GArray) modules = scan_modules_open(map, capture->proc);
    struct scan_result *result = scan_run(&(struct scan_input){
        .memory = capture->memory,
        .map = map,
        .threads = capture->threads,
        .blocks = blocks,
        .excluded = excluded,
        .stacks = stacks,
        .modules = modules,
    });
    uint64_t scan_ns = (uint64_t)(g_get_monotonic_time() - began_us) * 1000;
    scan_write(result, writer, snapshot,
               (struct trace_scan_cost){(uint64_t)capture->stopped_ns, scan_ns});
    scan_result_free(result);
}

void heap_capture_clear(struct heap_capture *capture)
{
    clear_instant(capture);
    g_clear_pointer(&capture->memory, memory_free);
}
