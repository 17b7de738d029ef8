#include "preload/recorder/heaps/walker.h"

#include <sys/mman.h>

#include "common/base/units.h"
#include "common/system/clock.h"

bool heap_walk_fail(struct heap_walk *walk, enum walk_outcome outcome, const char *format, ...)
{
    if (walk->outcome != WALK_SOUND)
        return false;
    va_list arguments;
    va_start(arguments, format);
    walk->doubt = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    walk->outcome = outcome;
    return false;
}

/* An array that grows, or is sorted or merged, is there twice for a moment. */
bool heap_walk_has_room(const struct heap_source *source, struct heap_walk *walk,
                        uint64_t other_bytes)
{
    return 2 * (walk->blocks.room_bytes + other_bytes) <= source->room_bytes ||
           heap_walk_fail(walk, WALK_NO_ROOM,
                          "the walk needs more than the %s of memory that it can have",
                          human_size((int64_t)source->room_bytes).text);
}

bool heap_source_is_late(const struct heap_source *source)
{
    return source->deadline_ns != 0 && cpu_time_ns(CLOCK_THREAD_CPUTIME_ID) > source->deadline_ns;
}

/* The kernel shows anonymous memory of MAP_HUGETLB as a file. */
bool region_may_be_heap(const struct region *region)
{
    uint32_t other = TRACE_REGION_SHARED | TRACE_REGION_GROWS_DOWN | TRACE_REGION_TRACER;
    return !(region->flags & other) && (region->flags & TRACE_REGION_WRITE) &&
           (!(region->flags & TRACE_REGION_FILE) ||
            g_str_has_prefix(region->path, "/anon_hugepage"));
}

struct heap_walk *heap_walk_new(const char *allocator)
{
    struct heap_walk *walk = g_new0(struct heap_walk, 1);
    walk->allocator = allocator;
    walk->mappings = g_array_new(FALSE, FALSE, sizeof(struct heap_mapping));
    return walk;
}

void heap_walk_merge(struct heap_walk *walk, struct heap_walk *other)
{
    block_list_merge(&walk->blocks, &other->blocks);
    g_array_append_vals(walk->mappings, other->mappings->data, other->mappings->len);
    g_array_set_size(other->mappings, 0);
}

void heap_walk_free(struct heap_walk *walk)
{
    if (walk == NULL)
        return;
    if (walk->notes != NULL)
        walk->free_notes(walk->notes);
    heap_state_clear(&walk->state);
    block_list_clear(&walk->blocks);
    g_array_unref(walk->mappings);
    g_clear_pointer(&walk->slabs, g_array_unref);
    g_free(walk->doubt);
    g_free(walk);
}

void heap_state_move(struct heap_state *state, struct snapshot *snapshot)
{
    snapshot->malloc_state = g_steal_pointer(&state->malloc_state);
    snapshot->slab_state = g_steal_pointer(&state->slab_state);
}

void heap_state_clear(struct heap_state *state)
{
    g_clear_pointer(&state->malloc_state, g_free);
    g_clear_pointer(&state->slab_state, slab_state_free);
}

static void put_call(struct writer *writer, enum trace_tag tag, uint64_t address, uint64_t size,
                     uint32_t prot)
{
    struct trace_mapping call = {.origin = TRACE_ORIGIN_ALLOCATOR,
                                 .address = address,
                                 .size = size,
                                 .prot = prot,
                                 .flags = MAP_PRIVATE | MAP_ANONYMOUS};
    writer_put(writer, &(struct trace_record){.tag = tag, .mapping = call});
}

static void put_mapping(struct writer *writer, const struct heap_mapping *mapping)
{
    uint64_t start = mapping->start, size = mapping->end - start;
    if (mapping->is_brk) {
        put_call(writer, TRACE_BRK, start & -page_bytes(), mapping->end, 0);
    } else if (mapping->reserved_end != 0) {
        put_call(writer, TRACE_MMAP, start, mapping->reserved_end - start, PROT_NONE);
        put_call(writer, TRACE_MPROTECT, start, size, PROT_READ | PROT_WRITE);
    } else {
        put_call(writer, TRACE_MMAP, start, size, PROT_READ | PROT_WRITE);
    }
}

void heap_walk_write(const struct heap_walk *walk, struct writer *writer)
{
    for (size_t i = 0; i < walk->mappings->len; i++)
        put_mapping(writer, &g_array_index(walk->mappings, struct heap_mapping, i));
    struct block_reader reader = {.list = &walk->blocks};
    for (struct span block; block_reader_next(&reader, &block);) {
        struct trace_heap_event event = {
            .tag = TRACE_MALLOC, .address = block.start, .size = block.end - block.start};
        writer_heap(writer, &event, true);
    }
}
