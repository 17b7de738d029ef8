#include "common/model/address_space.h"

#include <linux/mman.h>

#include "common/model/glibc.h"

enum { UNMAPPED_BY_BRK = 1 };

void address_space_init(struct address_space *space, struct segment_registry *registry)
{
    *space = (struct address_space){.registry = registry};
    range_map_init(&space->mapped);
    range_map_init(&space->purged);
    range_map_init(&space->unmapped);
}

static void close_segment(struct address_space *space, struct segment *segment)
{
    if (space->is_sampled)
        segment->refilled_bytes = UNKNOWN;
    if (space->process != 0 && space->registry->closed != NULL)
        space->registry->closed(space->registry->data, space->process, segment);
    g_free(segment);
}

void address_space_clear(struct address_space *space)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) segments = g_ptr_array_new();
    struct range range;
    if (space->brk != NULL && g_hash_table_add(seen, space->brk))
        g_ptr_array_add(segments, space->brk);
    for (uint64_t at = 0; range_map_find(&space->mapped, at, UINT64_MAX, &range); at = range.end) {
        if (g_hash_table_add(seen, range.owner))
            g_ptr_array_add(segments, range.owner);
    }
    for (guint i = 0; i < segments->len; i++)
        close_segment(space, segments->pdata[i]);
    range_map_clear(&space->mapped);
    range_map_clear(&space->purged);
    range_map_clear(&space->unmapped);
}

struct segment *address_space_new_segment(struct address_space *space, uint64_t address,
                                          enum memory_type type, enum segment_origin origin)
{
    struct segment *segment = g_new(struct segment, 1);
    *segment = (struct segment){
        .id = ++space->registry->last_id,
        .address = address,
        .created_ns = space->time_ns,
        .released_ns = UNKNOWN,
        .epoch = space->epoch,
        .type = type,
        .origin = origin,
    };
    return segment;
}

static void add_range(struct address_space *space, struct range range)
{
    struct segment *segment = range.owner;
    uint64_t bytes = range.end - range.start;
    segment->mapped_bytes += bytes;
    space->mapped_bytes += bytes;
    if (is_committed(range.flags)) {
        range.flags |= RANGE_WAS_COMMITTED;
        segment->committed_bytes += bytes;
        space->committed_bytes += bytes;
    }
    segment->size_bytes = MAX(segment->size_bytes, segment->mapped_bytes);
    segment->peak_committed_bytes = MAX(segment->peak_committed_bytes, segment->committed_bytes);
    space->peak_mapped_bytes = MAX(space->peak_mapped_bytes, space->mapped_bytes);
    space->peak_committed_bytes = MAX(space->peak_committed_bytes, space->committed_bytes);
    range_map_set(&space->mapped, range);
    space->generation++;
}

/* Takes a range out of the totals. The caller replaces it in the map, or removes it. */
static void subtract_range(struct address_space *space, const struct range *range)
{
    struct segment *segment = range->owner;
    uint64_t bytes = range->end - range->start;
    INVARIANT(bytes <= segment->mapped_bytes && segment->mapped_bytes <= space->mapped_bytes);
    segment->mapped_bytes -= bytes;
    space->mapped_bytes -= bytes;
    if (is_committed(range->flags)) {
        segment->committed_bytes -= bytes;
        space->committed_bytes -= bytes;
    }
    space->generation++;
}

static void release_segment(struct address_space *space, struct segment *segment)
{
    if (glibc_raises_threshold(segment))
        space->largest_freed_chunk = MAX(space->largest_freed_chunk, segment->size_bytes);
    INVARIANT(segment->committed_bytes == 0);
    segment->released_ns = space->time_ns;
    close_segment(space, segment);
}

/* Unmaps a range. `spared` is not released even if nothing of it is left. */
static void remove_range(struct address_space *space, uint64_t start, uint64_t end,
                         const struct segment *spared)
{
    struct range range;
    for (uint64_t at = start; range_map_find(&space->mapped, at, end, &range); at = range.end) {
        struct segment *segment = range.owner;
        subtract_range(space, &range);
        range_map_remove(&space->mapped, range.start, range.end);
        range_map_remove(&space->purged, range.start, range.end);
        range_map_set(&space->unmapped,
                      (struct range){range.start, range.end, NULL,
                                     segment == space->brk ? UNMAPPED_BY_BRK : 0});
        space->known_heap.end = 0;
        if (segment->mapped_bytes == 0 && segment != spared && segment != space->brk)
            release_segment(space, segment);
    }
}

void address_space_unmap(struct address_space *space, uint64_t start, uint64_t end)
{
    remove_range(space, start, end, NULL);
}

void address_space_map(struct address_space *space, struct range range)
{
    remove_range(space, range.start, range.end, range.owner);
    range_map_remove(&space->unmapped, range.start, range.end);
    add_range(space, range);
}

void address_space_protect(struct address_space *space, uint64_t start, uint64_t end,
                           unsigned access)
{
    struct range range;
    for (uint64_t at = start; range_map_find(&space->mapped, at, end, &range); at = range.end) {
        if ((range.flags & RANGE_ACCESS) == access)
            continue;
        bool decommitted =
            (range.flags & (RANGE_ACCESS | RANGE_WAS_COMMITTED)) == RANGE_WAS_COMMITTED;
        subtract_range(space, &range);
        range.flags = (range.flags & ~RANGE_ACCESS) | access;
        if (decommitted && is_committed(range.flags))
            ((struct segment *)range.owner)->recommitted_bytes += range.end - range.start;
        add_range(space, range);
    }
}

static struct segment *inherit_segment(struct address_space *space, GHashTable *copies,
                                       const struct segment *original)
{
    struct segment *copy = g_hash_table_lookup(copies, original);
    if (copy != NULL)
        return copy;
    copy = address_space_new_segment(space, original->address, original->type, original->origin);
    copy->epoch = original->epoch;
    copy->path = original->path;
    copy->stack = original->stack;
    copy->holds_blocks = original->holds_blocks;
    copy->is_arena = original->is_arena;
    copy->inherited = true;
    g_hash_table_insert(copies, (void *)original, copy);
    return copy;
}

void address_space_inherit(struct address_space *space, const struct address_space *parent)
{
    g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL);
    struct range range;
    space->page_bytes = parent->page_bytes;
    space->time_ns = parent->time_ns;
    space->epoch = parent->epoch;
    space->largest_freed_chunk = parent->largest_freed_chunk;
    for (uint64_t at = 0; range_map_find(&parent->mapped, at, UINT64_MAX, &range); at = range.end) {
        range.owner = inherit_segment(space, copies, range.owner);
        range.flags |= RANGE_INHERITED;
        add_range(space, range);
    }
    if (parent->brk != NULL)
        space->brk = inherit_segment(space, copies, parent->brk);
}

/* Whether one segment maps every byte of the range. */
static bool is_inside_one_segment(const struct address_space *space, uint64_t start, uint64_t end)
{
    const void *owner = NULL;
    struct range range;
    uint64_t at = start;
    for (; range_map_find(&space->mapped, at, end, &range); at = range.end) {
        if (range.start != at || (owner != NULL && range.owner != owner))
            return false;
        owner = range.owner;
    }
    return at == end;
}

/* Fresh pages take the place of the old ones, which may have been shared or inherited. */
static void replace_pages(struct address_space *space, uint64_t start, uint64_t end, unsigned flags)
{
    struct range range;
    for (uint64_t at = start; range_map_find(&space->mapped, at, end, &range); at = range.end) {
        subtract_range(space, &range);
        range.flags &= ~(TRACE_REGION_SHARED | RANGE_INHERITED);
        range.flags |= flags & TRACE_REGION_SHARED;
        range.flags &= flags | ~RANGE_ACCESS;
        add_range(space, range);
    }
    address_space_protect(space, start, end, flags & RANGE_ACCESS);
}

static enum memory_type type_of_mapping(const struct trace_mapping *call, bool shared)
{
    if (call->origin == TRACE_ORIGIN_ALLOCATOR && (call->flags & MAP_ANONYMOUS))
        return MEMORY_HEAP;
    if (shared && ((call->flags & MAP_ANONYMOUS) || (call->prot & PROT_WRITE)))
        return MEMORY_SHARED;
    if (!(call->flags & MAP_ANONYMOUS))
        return MEMORY_FILE;
    return call->flags & (MAP_STACK | MAP_GROWSDOWN) ? MEMORY_STACK : MEMORY_ANONYMOUS;
}

static void credit_call(struct segment *segment, const struct trace_mapping *call)
{
    bool by_allocator = call->origin == TRACE_ORIGIN_ALLOCATOR;
    segment->origin = by_allocator ? SEGMENT_BY_ALLOCATOR : SEGMENT_BY_PROGRAM;
    segment->stack = call->stack;
}

static struct segment *segment_for_call(struct address_space *space,
                                        const struct trace_mapping *call, uint64_t address,
                                        enum memory_type type)
{
    struct segment *segment = address_space_new_segment(space, address, type, SEGMENT_BY_UNKNOWN);
    credit_call(segment, call);
    if (call->origin == TRACE_ORIGIN_PYMALLOC && type == MEMORY_ANONYMOUS &&
        !space->ignores_pymalloc) {
        segment->origin = SEGMENT_BY_PYMALLOC;
        segment->type = MEMORY_HEAP;
        segment->holds_blocks = true;
    }
    return segment;
}

static void apply_mmap(struct address_space *space, const struct trace_mapping *call)
{
    uint64_t start = call->address, end = start + call->size;
    bool shared = (call->flags & MAP_TYPE) != MAP_PRIVATE && (call->flags & MAP_SHARED);
    unsigned flags = (call->prot & RANGE_ACCESS) | (shared ? TRACE_REGION_SHARED : 0);
    if (start == end)
        return;
    if ((call->flags & MAP_FIXED) && (call->flags & MAP_ANONYMOUS) &&
        is_inside_one_segment(space, start, end)) {
        replace_pages(space, start, end, flags);
        return;
    }
    struct segment *segment = segment_for_call(space, call, start, type_of_mapping(call, shared));
    segment->is_arena = segment->type == MEMORY_HEAP && !(flags & RANGE_ACCESS);
    segment->reused_bytes = range_map_overlap(&space->unmapped, start, end);
    address_space_map(space, (struct range){start, end, segment, flags});
}

static void apply_mremap(struct address_space *space, const struct trace_mapping *call)
{
    uint64_t old_end = call->address + call->size;
    struct range old, range = {call->new_address, call->new_address + call->new_size, NULL, 0};
    if (call->new_size == 0)
        return;
    if (!range_map_find(&space->mapped, call->address, call->address + 1, &old)) {
        /* Nobody saw it mapped; the next snapshot finds it. */
        address_space_unmap(space, call->address, old_end);
        address_space_unmap(space, range.start, range.end);
        return;
    }
    struct segment *segment = range.owner = old.owner;
    range.flags = old.flags & ~RANGE_INHERITED;
    if (call->new_address == call->address) {
        remove_range(space, range.end, old_end, segment);
        range.start = old_end;
    } else if (call->size == 0) {
        /* A second view of shared pages. */
        range.owner = segment_for_call(space, call, range.start, segment->type);
    } else if (!(call->flags & MREMAP_DONTUNMAP)) {
        remove_range(space, call->address, old_end, segment);
        if (segment->mapped_bytes == 0)
            segment->address = range.start;
    }
    if (range.start < range.end)
        address_space_map(space, range);
}

static void apply_madvise(struct address_space *space, uint64_t start, uint64_t end)
{
    struct range range;
    for (uint64_t at = start; range_map_find(&space->mapped, at, end, &range); at = range.end) {
        ((struct segment *)range.owner)->purged_bytes += range.end - range.start;
        range.flags = 0;
        range_map_set(&space->purged, range);
    }
}

static uint64_t page_end(const struct address_space *space, uint64_t address)
{
    return (address + space->page_bytes - 1) & -space->page_bytes;
}

static void apply_brk(struct address_space *space, const struct trace_mapping *call)
{
    uint64_t old_end = page_end(space, call->address), new_end = page_end(space, call->size);
    if (old_end == 0 || new_end == 0)
        return;
    if (new_end <= old_end) {
        address_space_unmap(space, new_end, old_end);
        return;
    }
    if (space->brk == NULL)
        space->brk = segment_for_call(space, call, old_end, MEMORY_HEAP);
    if (space->brk->origin == SEGMENT_BY_UNKNOWN)
        credit_call(space->brk, call); /* it began before tracing did */
    struct range range;
    for (uint64_t at = old_end; range_map_find(&space->unmapped, at, new_end, &range);
         at = range.end) {
        if (range.flags == UNMAPPED_BY_BRK)
            space->brk->recommitted_bytes += range.end - range.start;
    }
    address_space_map(space, (struct range){old_end, new_end, space->brk, PROT_READ | PROT_WRITE});
}

void address_space_apply(struct address_space *space, enum trace_tag tag,
                         const struct trace_mapping *call)
{
    /* Rounding costs nothing, and lets the rest of the model rely on whole pages. */
    struct trace_mapping whole = *call;
    whole.address &= -space->page_bytes;
    whole.new_address &= -space->page_bytes;
    whole.size = page_end(space, call->size);
    whole.new_size = page_end(space, call->new_size);
    uint64_t start = whole.address, end = start + whole.size;

    if (tag == TRACE_MMAP)
        apply_mmap(space, &whole);
    else if (tag == TRACE_MUNMAP)
        address_space_unmap(space, start, end);
    else if (tag == TRACE_MPROTECT)
        address_space_protect(space, start, end, call->prot & RANGE_ACCESS);
    else if (tag == TRACE_MADVISE)
        apply_madvise(space, start, end);
    else if (tag == TRACE_MREMAP)
        apply_mremap(space, &whole);
    else
        apply_brk(space, call);
}

static void refill(struct address_space *space, uint64_t start, uint64_t end)
{
    struct range range;
    for (uint64_t at = start; range_map_find(&space->purged, at, end, &range); at = range.end) {
        ((struct segment *)range.owner)->refilled_bytes += range.end - range.start;
        range_map_remove(&space->purged, range.start, range.end);
    }
}

void address_space_note_block(struct address_space *space, uint64_t address, uint64_t size_bytes)
{
    if (!range_map_is_empty(&space->purged))
        refill(space, address & -space->page_bytes, page_end(space, address + size_bytes));
    if (address >= space->known_heap.start && address < space->known_heap.end)
        return;
    struct range range;
    if (!range_map_find(&space->mapped, address, UINT64_MAX, &range) || range.start != address)
        return;
    struct segment *segment = range.owner;
    segment->holds_blocks = true;
    if (segment->type == MEMORY_ANONYMOUS)
        segment->type = MEMORY_HEAP;
    space->known_heap = range;
}
