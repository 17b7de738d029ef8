#include "common/model/glibc.h"

/* Where its size is not known: a library's .bss merges with whatever anonymous mapping lies above
 * it. */
enum { MAX_LIBRARY_BSS_BYTES = 16 << 20 };

static bool is_shared_memory(const struct trace_region *region)
{
    static const char *const prefixes[] = {"/memfd:", "/dev/shm/", "/dev/zero", "/SYSV", "[anon"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        if (g_str_has_prefix(region->path, prefixes[i]))
            return true;
    }
    return (region->flags & TRACE_REGION_WRITE) || !(region->flags & TRACE_REGION_FILE);
}

static bool is_brk_heap(const struct trace_region *region)
{
    return strcmp(region->path, "[heap]") == 0;
}

/* The kernel gives the heap's name to any mapping that lies across an empty heap. */
const char *region_path(const struct address_space *space, const struct trace_region *region,
                        const struct segment *segment)
{
    return is_brk_heap(region) && segment != NULL && segment != space->brk ? "" : region->path;
}

/* A call that maps a file does not say which, so there the kernel knows better. */
enum memory_type region_type(const struct trace_region *region, enum memory_type classified,
                             const struct segment *segment)
{
    if (segment == NULL)
        return classified;
    bool may_be_file = segment->type == MEMORY_FILE || segment->type == MEMORY_SHARED;
    return may_be_file && (region->flags & TRACE_REGION_FILE) ? classified : segment->type;
}

static bool is_main_stack(const struct trace_region *region)
{
    return g_str_has_prefix(region->path, "[stack");
}

/* glibc names its mappings if glibc.mem.decorate_maps is set. */
static enum memory_type type_by_name(const char *path)
{
    if (g_str_has_prefix(path, "[anon: glibc: malloc"))
        return MEMORY_HEAP;
    return g_str_has_prefix(path, "[anon: glibc: pthread") ? MEMORY_STACK : MEMORY_ANONYMOUS;
}

static enum memory_type classify_alone(const struct trace_region *region)
{
    if (region->flags & TRACE_REGION_TRACER)
        return MEMORY_TRACER;
    if ((region->flags & TRACE_REGION_SHARED) && is_shared_memory(region))
        return MEMORY_SHARED;
    if (region->flags & TRACE_REGION_FILE)
        return MEMORY_FILE;
    if (region->flags & TRACE_REGION_BSS)
        return MEMORY_MODULE;
    if (is_brk_heap(region))
        return MEMORY_HEAP;
    if (is_main_stack(region) || (region->flags & TRACE_REGION_STACK))
        return MEMORY_STACK;
    if (region->path[0] == '[' && !g_str_has_prefix(region->path, "[anon"))
        return MEMORY_KERNEL;
    return MEMORY_ANONYMOUS;
}

/* A run of regions of one file is a module if any is code. Its .bss comes straight after. */
static void mark_modules(const struct trace_snapshot *snapshot, enum memory_type *types)
{
    const struct trace_region *regions = snapshot->regions;
    size_t count = snapshot->region_count;
    bool is_first = true, guesses_bss = !(snapshot->flags & TRACE_SNAPSHOT_HAS_BSS);
    for (size_t first = 0, end; first < count; first = end) {
        bool has_code = false;
        for (end = first;
             end < count && types[end] == MEMORY_FILE && regions[end].path == regions[first].path;
             end++)
            has_code |= regions[end].flags & TRACE_REGION_EXECUTE;
        if (!has_code) {
            end = MAX(end, first + 1);
            continue;
        }
        for (size_t i = first; i < end; i++)
            types[i] = MEMORY_MODULE;
        const struct trace_region *last = &regions[end - 1], *next = &regions[end];
        if (guesses_bss && end < count && types[end] == MEMORY_ANONYMOUS &&
            next->start == last->end && is_committed(next->flags) && is_committed(last->flags) &&
            (is_first || next->end - next->start <= MAX_LIBRARY_BSS_BYTES))
            types[end] = MEMORY_MODULE;
        is_first = false;
    }
}

enum memory_type *classify_regions(const struct trace_snapshot *snapshot)
{
    enum memory_type *types = g_new(enum memory_type, snapshot->region_count);
    for (size_t i = 0; i < snapshot->region_count; i++)
        types[i] = classify_alone(&snapshot->regions[i]);
    mark_modules(snapshot, types);
    for (size_t i = 1; i < snapshot->region_count; i++) {
        const struct trace_region *low = &snapshot->regions[i - 1], *high = low + 1;
        if (types[i - 1] == MEMORY_ANONYMOUS && types[i] == MEMORY_ANONYMOUS &&
            low->end == high->start)
            types[i - 1] = types[i] = glibc_type_by_shape(low, high);
    }
    for (size_t i = 0; i < snapshot->region_count; i++) {
        if (types[i] == MEMORY_ANONYMOUS)
            types[i] = type_by_name(snapshot->regions[i].path);
    }
    return types;
}

struct pass {
    struct address_space *space;
    const struct trace_region *region;
    enum memory_type type;
    struct range found; /* the last range that this pass added */
};

static bool was_seen_mapped(const struct segment *segment)
{
    return segment->origin == SEGMENT_BY_PROGRAM || segment->origin == SEGMENT_BY_ALLOCATOR ||
           segment->origin == SEGMENT_BY_PYMALLOC;
}

/* Whether the segment was unmapped unseen, and the region mapped in its place. */
static bool is_stale(const struct pass *pass, const struct segment *segment)
{
    bool is_file = pass->region->flags & TRACE_REGION_FILE;
    if (was_seen_mapped(segment))
        return pass->type == MEMORY_MODULE && is_file && segment->type == MEMORY_ANONYMOUS;
    /* A deleted file gains a suffix. */
    if (is_file)
        return segment->path == NULL || !g_str_has_prefix(pass->region->path, segment->path);
    return segment->type == MEMORY_FILE;
}

static void describe(const struct pass *pass, struct segment *segment)
{
    const char *path = region_path(pass->space, pass->region, segment);
    if (segment->path == NULL && path[0] != '\0')
        segment->path = path;
    segment->type = region_type(pass->region, pass->type, segment);
}

/* The segment that a range which nobody saw mapped carries on, if any. */
static struct segment *segment_to_extend(const struct pass *pass, uint64_t start, uint64_t end)
{
    const struct trace_region *region = pass->region;
    struct range above;
    if (is_brk_heap(region))
        return pass->space->brk;
    if ((region->flags & TRACE_REGION_GROWS_DOWN || pass->type == MEMORY_STACK) &&
        range_map_find(&pass->space->mapped, end, region->end, &above))
        return ((struct segment *)above.owner)->type == MEMORY_STACK ? above.owner : NULL;

    struct segment *before = pass->found.owner;
    if (before == NULL || before->type != pass->type || start != region->start)
        return NULL;
    if (region->flags & TRACE_REGION_FILE)
        return before->path == region->path &&
                       (pass->type == MEMORY_MODULE || pass->found.end == start)
                   ? before
                   : NULL;
    if (pass->found.end != start)
        return NULL;
    /* A .bss, the reserved end of an arena, or a stack above its guard. */
    bool accessible = region->flags & RANGE_ACCESS;
    return pass->type == MEMORY_MODULE || (pass->type == MEMORY_HEAP && !accessible) ||
                   (pass->type == MEMORY_STACK && accessible && !(pass->found.flags & RANGE_ACCESS))
               ? before
               : NULL;
}

static enum segment_origin origin_of(enum memory_type type, const struct trace_region *region)
{
    if (type == MEMORY_MODULE)
        return SEGMENT_BY_LOADER;
    if (type == MEMORY_KERNEL || is_main_stack(region))
        return SEGMENT_BY_KERNEL;
    return SEGMENT_BY_UNKNOWN;
}

static void discover(struct pass *pass, uint64_t start, uint64_t end)
{
    const struct trace_region *region = pass->region;
    struct segment *segment = segment_to_extend(pass, start, end);
    if (segment == NULL) {
        bool stray = pass->type == MEMORY_MODULE && !(region->flags & TRACE_REGION_FILE);
        enum memory_type type = stray ? MEMORY_ANONYMOUS : pass->type;
        segment = address_space_new_segment(pass->space, start, type, origin_of(type, region));
        if (is_brk_heap(region))
            pass->space->brk = segment;
    }
    segment->address = MIN(segment->address, start);
    describe(pass, segment);
    pass->found = (struct range){start, end, segment, region->flags & RANGE_PERMISSIONS};
    address_space_map(pass->space, pass->found);
}

static void reconcile_region(struct pass *pass)
{
    const struct trace_region *region = pass->region;
    const struct range_map *mapped = &pass->space->mapped;
    struct range range;
    for (uint64_t at = region->start; range_map_find(mapped, at, region->end, &range);
         at = range.end) {
        bool sharing_differs = (range.flags ^ region->flags) & TRACE_REGION_SHARED;
        if (!sharing_differs && !is_stale(pass, range.owner)) {
            describe(pass, range.owner);
            continue;
        }
        address_space_unmap(pass->space, range.start, range.end);
    }
    address_space_protect(pass->space, region->start, region->end, region->flags & RANGE_ACCESS);
    for (uint64_t at = region->start; at < region->end; at = range.end) {
        if (!range_map_find(mapped, at, region->end, &range))
            range.start = range.end = region->end;
        if (at < range.start)
            discover(pass, at, range.start);
    }
}

void reconcile(struct address_space *space, const struct trace_snapshot *snapshot)
{
    g_autofree enum memory_type *types = classify_regions(snapshot);
    uint64_t at = 0;
    /* Unmapping comes first, so that the peaks never count old and new together. */
    for (size_t i = 0; i < snapshot->region_count; i++) {
        if (types[i] == MEMORY_TRACER)
            continue;
        address_space_unmap(space, at, snapshot->regions[i].start);
        at = snapshot->regions[i].end;
    }
    address_space_unmap(space, at, UINT64_MAX);

    struct pass pass = {.space = space};
    for (size_t i = 0; i < snapshot->region_count; i++) {
        pass.region = &snapshot->regions[i];
        pass.type = types[i];
        if (pass.type != MEMORY_TRACER)
            reconcile_region(&pass);
    }
}
