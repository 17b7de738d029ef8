#include "preload/recorder/heaps/heap_capture.h"

#include "common/base/error.h"
#include "common/base/units.h"
#include "common/scan/copy.h"
#include "preload/recorder/heaps/python_holders.h"
#include "preload/recorder/snapshot/thread_descriptors.h"

enum { FIXED_BYTES = 16 << 20 }; /* for reading the process and writing the trace */

bool heap_capture_prepare(struct heap_capture *capture, const struct map *map, GError **error)
{
    if (capture->for_scan) {
        capture->memory = scan_copy_prepare(capture->proc, map, capture->pointer_bytes, 0, error);
        if (capture->memory == NULL)
            return false;
    }
    int64_t spare_bytes = spare_memory_bytes();
    capture->room_bytes = (uint64_t)MAX(spare_bytes - FIXED_BYTES, 0);
    return capture->room_bytes > 0 ||
           fail(error, "the walk needs %s of memory and can have %s; free some, or raise the limit",
                human_size(FIXED_BYTES).text, human_size(spare_bytes).text);
}

static void clear_instant(struct heap_capture *capture)
{
    g_clear_pointer(&capture->walks, g_ptr_array_unref);
    g_clear_pointer(&capture->walk, heap_walk_free);
    g_clear_pointer(&capture->objects, heap_walk_free);
    g_clear_pointer(&capture->arenas, g_array_unref);
    g_clear_pointer(&capture->python, python_free);
    if (capture->threads != NULL)
        snapshot_clear(&capture->snapshot);
    g_clear_pointer(&capture->threads, g_array_unref);
}

static struct heap_source source_of(const struct heap_capture *capture)
{
    return (struct heap_source){.memory = capture->memory,
                                .map = capture->snapshot.map,
                                .runs = capture->snapshot.runs,
                                .threads = capture->threads,
                                .room_bytes = capture->room_bytes};
}

/* Both pymalloc's pools and glibc's mapped blocks are found by a search, in which neither reads
 * what the other is known to have. */
static void begin_walks(struct heap_capture *capture)
{
    struct heap_source source = source_of(capture);
    if (capture->with_python)
        capture->python = python_find(capture->memory, capture->snapshot.map, capture->proc);
    if (capture->python != NULL) {
        g_autoptr(GArray) heaps = glibc_listed_heaps(&source);
        source.claimed = heaps;
        capture->arenas = spans_new();
        capture->objects =
            pymalloc_walk(&source, capture->python->layout->pool_bytes, capture->arenas);
    }
    source.claimed = capture->arenas;
    capture->walks = walks_begin(&source, capture->allocator, capture->searches);
}

static void add_objects(struct heap_capture *capture)
{
    if (capture->objects->outcome == WALK_SOUND)
        heap_walk_merge(capture->walk, capture->objects);
    else
        heap_walk_fail(capture->walk, capture->objects->outcome, "%s", capture->objects->doubt);
}

static void walk_in_place(struct heap_capture *capture)
{
    const struct map *map = capture->snapshot.map;
    g_autoptr(GArray) ranges = spans_new();
    for (const struct region *at = map->regions; at < map->regions + map->count; at++)
        if (at->bytes[REGION_ANONYMOUS] + at->bytes[REGION_SWAP] > 0 ||
            (region_may_be_heap(at) && (at->flags & TRACE_REGION_FILE)))
            spans_add(ranges, (struct span){at->start, at->end});
    memory_free(capture->memory);
    capture->memory =
        memory_stopped(capture->proc, capture->pointer_bytes, map, ranges,
                       g_array_index(capture->threads, struct thread_registers, 0).id);
    begin_walks(capture);
    memory_resumed(capture->memory);
}

bool heap_capture_take(GArray *threads, void *context, GError **error)
{
    struct heap_capture *capture = context;
    int64_t began_us = g_get_monotonic_time();
    clear_instant(capture);
    capture->threads = g_array_ref(threads);
    snapshot_take_untraced(&capture->snapshot, capture->proc, NULL, threads);
    capture->snapshot.flags |= TRACE_SNAPSHOT_SETTLED | TRACE_SNAPSHOT_EXACT;
    if (capture->snapshot.map == NULL)
        return fail(error, "the process has exited or run another program; try again");
    bool taken = true;
    if (capture->for_scan)
        taken =
            scan_copy_take(capture->memory, capture->proc, capture->snapshot.map, threads, error);
    else
        walk_in_place(capture);
    capture->stopped_ns += (g_get_monotonic_time() - began_us) * 1000;
    return taken;
}

void heap_capture_take_core(struct heap_capture *capture, struct core *core)
{
    capture->memory = g_steal_pointer(&core->memory);
    capture->threads = g_array_ref(core->threads);
    capture->room_bytes = (uint64_t)spare_memory_bytes();
    snapshot_take_dumped(&capture->snapshot, g_steal_pointer(&core->map), capture->memory,
                         capture->threads);
    capture->snapshot.flags |= TRACE_SNAPSHOT_SETTLED | TRACE_SNAPSHOT_EXACT;
}

bool heap_capture_walk(struct heap_capture *capture, GError **error)
{
    if (capture->walks == NULL)
        begin_walks(capture);
    struct heap_source source = source_of(capture);
    capture->walk = walks_finish(&source, g_steal_pointer(&capture->walks), capture->allocator,
                                 capture->searches);
    if (capture->objects != NULL)
        add_objects(capture);
    if (capture->walk->outcome != WALK_SOUND)
        return fail(error, "%s", capture->walk->doubt);
    heap_state_move(&capture->walk->state, &capture->snapshot);
    return true;
}

static GArray *blocks_to_scan(const struct heap_walk *walk)
{
    GArray *blocks =
        g_array_sized_new(FALSE, FALSE, sizeof(struct scan_block), (guint)walk->blocks.count);
    struct block_reader reader = {.list = &walk->blocks};
    for (struct span span; block_reader_next(&reader, &span);) {
        struct scan_block block = {.address = span.start, .size_bytes = span.end - span.start};
        g_array_append_val(blocks, block);
    }
    return blocks;
}

static GArray *allocator_spans(const struct heap_walk *walk)
{
    GArray *spans = spans_new();
    for (size_t i = 0; i < walk->mappings->len; i++) {
        const struct heap_mapping *mapping = &g_array_index(walk->mappings, struct heap_mapping, i);
        spans_add(spans, (struct span){mapping->start, MAX(mapping->end, mapping->reserved_end)});
    }
    return spans;
}

static void withhold_lost(struct scan_result *result)
{
    for (size_t i = 0; i < G_N_ELEMENTS(result->lost); i++)
        g_array_set_size(result->lost[i], 0);
    for (size_t i = 0; i < result->groups->len; i++) {
        struct trace_scan_group *group = &g_array_index(result->groups, struct trace_scan_group, i);
        if (group->kind == TRACE_HOLDER_LOST || group->kind == TRACE_HOLDER_INDIRECT) {
            group->kind = TRACE_HOLDER_MAPPING;
            group->holder = "nothing that is in the core";
        }
    }
}

void heap_capture_scan(const struct heap_capture *capture, bool lacks_memory, struct writer *writer,
                       uint32_t snapshot)
{
    int64_t began_us = g_get_monotonic_time();
    const struct map *map = capture->snapshot.map;
    g_autoptr(GArray) blocks = blocks_to_scan(capture->walk);
    g_autoptr(GArray) excluded = allocator_spans(capture->walk);
    if (capture->arenas != NULL)
        g_array_append_vals(excluded, capture->arenas->data, capture->arenas->len);
    g_autoptr(GArray) modules = scan_modules_open(map, capture->proc);
    g_autoptr(GArray) pointers = capture->proc != NULL ? scan_kernel_pointers(capture->proc) : NULL;
    struct scan_input input = {
        .pointers = pointers,
        .memory = capture->memory,
        .map = map,
        .threading = &glibc_threading,
        .threads = capture->threads,
        .blocks = blocks,
        .excluded = excluded,
        .stacks = capture->snapshot.stacks,
        .modules = modules,
    };
    struct scan_result *result = python_scan(capture->python, &input);
    if (lacks_memory)
        withhold_lost(result);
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
