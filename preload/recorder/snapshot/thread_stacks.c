#include "preload/recorder/snapshot/thread_stacks.h"

#include "common/model/range_map.h"
#include "common/system/registers.h"
#include "common/system/spans.h"
#include "preload/recorder/snapshot/landmarks.h"
#include "preload/recorder/snapshot/thread_descriptors.h"
#include "preload/wire/arch/cpu.h"
#include "schema/trace_format.h"

enum {
    MAX_GUARD_BYTES = 1 << 20,
    MAX_TOP_BYTES = CPU_LOCALS_ARE_ABOVE ? 16 << 20 : DESCRIPTOR_BYTES, /* from a descriptor up */
};

/* Stacks never overlap: the one that was found first stays. */
static void add_stack(struct range_map *stacks, struct span stack)
{
    if (stack.start < stack.end && range_map_overlap(stacks, stack.start, stack.end) == 0)
        range_map_set(stacks,
                      (struct range){stack.start, stack.end, GSIZE_TO_POINTER(stack.end), 0});
}

/* A descriptor lies at the top of its stack, and holds that stack's start, its size and the size of
 * its guard. One that the program supplied has no guard of glibc's, and may lie in a block. A JVM
 * asks for none, and makes its own. */
static void add_named_stack(struct range_map *stacks, struct memory *memory, const struct map *map,
                            uint64_t descriptor)
{
    uint64_t word = memory_pointer_bytes(memory), page = page_bytes();
    for (uint64_t at = descriptor; at - descriptor < DESCRIPTOR_BYTES; at += word) {
        uint64_t start = memory_word(memory, at), end = start + memory_word(memory, at + word);
        if (start == 0 || start % page != 0 || start >= descriptor ||
            end - descriptor - 1 >= MAX_TOP_BYTES)
            continue;
        const struct region *lowest = map_find(map, start);
        if (memory_word(memory, at + 2 * word) != 0 ||
            (lowest != NULL && (region_is_anonymous(lowest, 0) || lowest->no_huge_pages)))
            add_stack(stacks, (struct span){start, (end + page - 1) & -page});
        return;
    }
}

static bool is_guard_of(const struct region *guard, const struct region *stack)
{
    return region_is_anonymous(guard, 0) && guard->no_huge_pages && guard->end == stack->start &&
           guard->end - guard->start <= MAX_GUARD_BYTES;
}

/* Each stack reaches from its guard to the next. */
static void split_at_guards(struct range_map *stacks, int pagemap, const struct region *region)
{
    g_autoptr(GArray) guards = spans_new();
    guards_read(pagemap, (struct span){region->start, region->end}, guards);
    const struct span *guard = (const struct span *)guards->data;
    for (guint i = 0; i < guards->len; i++)
        add_stack(stacks, (struct span){guard[i].start,
                                        i + 1 < guards->len ? guard[i + 1].start : region->end});
}

/* For coroutines, and where memory cannot be read. From Linux 6.7, MAP_STACK rules out huge pages.
 * The guard is a region of its own, or pages that are marked with MADV_GUARD_INSTALL. */
static void add_flagged_stacks(struct range_map *stacks, int pagemap, const struct map *map)
{
    for (const struct region *at = map->regions; at < map->regions + map->count; at++) {
        if (!region_is_anonymous(at, TRACE_REGION_READ | TRACE_REGION_WRITE) || !at->no_huge_pages)
            continue;
        if (at > map->regions && is_guard_of(at - 1, at))
            add_stack(stacks, (struct span){at[-1].start, at->end});
        else
            split_at_guards(stacks, pagemap, at);
    }
}

GArray *find_thread_stacks(struct memory *memory, int pagemap, const struct map *map,
                           const GArray *threads)
{
    struct range_map stacks;
    range_map_init(&stacks);
    g_autoptr(GHashTable) descriptors = find_thread_descriptors(memory, map, threads);
    GHashTableIter each;
    g_hash_table_iter_init(&each, descriptors);
    for (void *descriptor; g_hash_table_iter_next(&each, &descriptor, NULL);)
        add_named_stack(&stacks, memory, map, GPOINTER_TO_SIZE(descriptor));
    add_flagged_stacks(&stacks, pagemap, map);

    GArray *found = spans_new();
    struct range range;
    for (uint64_t at = 0; range_map_find(&stacks, at, UINT64_MAX, &range); at = range.end)
        g_array_append_vals(found, &(struct span){range.start, range.end}, 1);
    range_map_clear(&stacks);
    return found;
}
