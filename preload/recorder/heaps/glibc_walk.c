#include "preload/recorder/heaps/glibc_walk.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "common/base/error.h"

struct arena_totals {
    uint64_t system_bytes, binned_bytes, top_bytes;
};

struct walker {
    struct glibc_walk *walk;
    const struct glibc_heap *heap;
    GArray *unused; /* struct span: chunks that are marked as in use, but hold no block */
    size_t next_unused;
    struct arena_totals *totals; /* by arena */
};

static uint64_t total_bytes(const GArray *spans)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < spans->len; i++)
        bytes +=
            g_array_index(spans, struct span, i).end - g_array_index(spans, struct span, i).start;
    return bytes;
}

static bool is_unused(struct walker *walker, uint64_t chunk)
{
    for (; walker->next_unused < walker->unused->len; walker->next_unused++) {
        struct span span = g_array_index(walker->unused, struct span, walker->next_unused);
        if (span.end > chunk)
            return span.start <= chunk;
    }
    return false;
}

/* An extent ends with its arena's top, or with a stub of a chunk and then a size of 0. */
static bool walk_extent(struct walker *walker, const struct glibc_extent *extent, GError **error)
{
    const struct glibc_heap *heap = walker->heap;
    uint64_t top = g_array_index(heap->arenas, struct glibc_arena, extent->arena).top;
    struct arena_totals *totals = &walker->totals[extent->arena];
    uint64_t chunk = extent->first_chunk, head = chunk_head(heap, chunk), word = heap->word;
    totals->system_bytes += extent->end - extent->start;
    for (uint64_t size; (size = head & ~(uint64_t)CHUNK_FLAGS) <= extent->end - chunk;
         chunk += size) {
        bool is_last = extent->end - chunk - size < 2 * word + CHUNK_ALIGNMENT;
        if (chunk == top && is_last) {
            totals->top_bytes = size;
            return true;
        }
        if (chunk == top || (head & CHUNK_MAPPED))
            break;
        head = chunk_head(heap, chunk + size);
        if (is_last && head == CHUNK_PREVIOUS_IN_USE)
            return true;
        if (size < 4 * word || size % CHUNK_ALIGNMENT != 0)
            break;
        if (!(head & CHUNK_PREVIOUS_IN_USE))
            totals->binned_bytes += size;
        else if (!is_unused(walker, chunk))
            g_array_append_vals(walker->walk->blocks,
                                &(struct span){chunk + 2 * word, chunk + size + word}, 1);
    }
    return fail(error, "the chunk at 0x%" PRIx64 " has an impossible size", chunk);
}

/* The bins of an arena that is locked may be half changed. */
static bool check_arena(struct walker *walker, uint32_t index, GError **error)
{
    const struct glibc_heap *heap = walker->heap;
    const struct glibc_arena *arena = &g_array_index(heap->arenas, struct glibc_arena, index);
    const struct arena_totals *totals = &walker->totals[index];
    if (totals->system_bytes != arena->system_bytes)
        return fail(error,
                    "arena %u says that it has %" PRIu64 " bytes, but %" PRIu64 " were found",
                    index, arena->system_bytes, totals->system_bytes);
    g_autoptr(GArray) binned = g_array_new(FALSE, FALSE, sizeof(struct span));
    if (!arena->locked && (!glibc_list_bins(heap, arena, 0, ARENA_BINS, binned) ||
                           total_bytes(binned) != totals->binned_bytes))
        return fail(error, "the free lists of arena %u differ from its free chunks", index);
    walker->walk->in_use_bytes += totals->system_bytes - totals->binned_bytes - totals->top_bytes;
    return true;
}

static bool list_unused(struct walker *walker, GError **error)
{
    const struct glibc_heap *heap = walker->heap;
    for (uint32_t i = 0; i < heap->arenas->len; i++)
        if (!glibc_list_fast_bins(heap, &g_array_index(heap->arenas, struct glibc_arena, i),
                                  walker->unused))
            return fail(error, "a fast bin of arena %u is broken", i);
    walker->walk->in_use_bytes -= total_bytes(walker->unused);
    if (!glibc_list_caches(heap, walker->unused))
        return fail(error, "a thread's cache is broken");
    spans_join(walker->unused);
    return true;
}

static bool walk_arenas(struct glibc_walk *walk, GError **error)
{
    const struct glibc_heap *heap = &walk->heap;
    g_autoptr(GArray) unused = g_array_new(FALSE, FALSE, sizeof(struct span));
    g_autofree struct arena_totals *totals = g_new0(struct arena_totals, heap->arenas->len);
    struct walker walker = {walk, heap, unused, 0, totals};
    if (!g_array_index(heap->arenas, struct glibc_arena, 0).contiguous)
        return fail(error,
                    "the main arena has left the brk heap, and does not list its other parts");
    bool sound = list_unused(&walker, error);
    for (size_t i = 0; sound && i < heap->extents->len; i++)
        sound = walk_extent(&walker, &g_array_index(heap->extents, struct glibc_extent, i), error);
    for (uint32_t i = 0; sound && i < heap->arenas->len; i++)
        sound = check_arena(&walker, i, error);
    return sound;
}

/* Such a chunk starts with its distance from its mapping's start, and reaches the mapping's end, or
 * from glibc 2.43 two words short of that. Returns where its block ends, or 0. */
static uint64_t mapped_block_end(const struct glibc_heap *heap, uint64_t start, uint64_t chunk)
{
    uint64_t end = chunk + chunk_size(heap, chunk), short_bytes = -end % page_bytes();
    if ((chunk_head(heap, chunk) & CHUNK_FLAGS) != CHUNK_MAPPED || end <= chunk + 2 * heap->word ||
        end >= TRACE_ADDRESS_LIMIT || memory_word(heap->memory, chunk) != chunk - start)
        return 0;
    return short_bytes == 0 ? end : short_bytes == 2 * heap->word ? end + heap->word : 0;
}

/* Adds the block of the mapping at `start`, if that is one, and returns the page after it. memalign
 * leaves the first header as it was, and writes the real one further on. */
static uint64_t take_mapping(struct glibc_walk *walk, uint64_t start)
{
    const struct glibc_heap *heap = &walk->heap;
    uint64_t pair = 2 * heap->word, first = chunk_align(heap, start);
    struct span block = {first + pair, mapped_block_end(heap, start, first)};
    if (block.end == 0 || block.end - start > heap->mapped_bytes)
        return start + page_bytes();
    for (uint64_t alignment = CHUNK_ALIGNMENT; alignment < block.end - start; alignment *= 2) {
        uint64_t address = (first + pair + 2 * pair + alignment - 1) & -alignment;
        uint64_t end = mapped_block_end(heap, start, address - pair);
        if (end != 0) {
            block = (struct span){address, end};
            break;
        }
    }
    struct span mapping = {start, (block.end + page_bytes() - 1) & -page_bytes()};
    g_array_append_val(walk->blocks, block);
    g_array_append_val(walk->mappings, mapping);
    return mapping.end;
}

/* Nothing lists them, so every anonymous page outside the arenas is tried. */
static void find_mappings(struct glibc_walk *walk, const struct map *map)
{
    const GArray *extents = walk->heap.extents;
    uint64_t at = 0;
    size_t next = 0;
    for (const struct region *region = map->regions; region < map->regions + map->count; region++) {
        if (region->flags & (TRACE_REGION_FILE | TRACE_REGION_SHARED | TRACE_REGION_GROWS_DOWN))
            continue;
        struct memory_piece piece;
        while (memory_next(walk->heap.memory, &(struct span){MAX(at, region->start), region->end},
                           &piece)) {
            while (next < extents->len &&
                   g_array_index(extents, struct glibc_extent, next).end <= piece.start)
                next++;
            const struct glibc_extent *extent =
                next < extents->len ? &g_array_index(extents, struct glibc_extent, next) : NULL;
            at = extent != NULL && extent->start <= piece.start
                     ? (extent->end + page_bytes() - 1) & -page_bytes()
                     : take_mapping(walk, piece.start);
        }
    }
}

/* The last `count` blocks are in order among themselves, as are the others. */
static void merge_last(GArray *blocks, size_t count)
{
    struct span *all = (void *)blocks->data;
    size_t rest = blocks->len - count;
    g_autofree struct span *last = count > 0 ? g_memdup2(all + rest, count * sizeof *all) : NULL;
    while (count > 0) {
        size_t place = rest + count - 1;
        all[place] =
            rest > 0 && all[rest - 1].start > last[count - 1].start ? all[--rest] : last[--count];
    }
}

bool glibc_walk(struct glibc_walk *walk, struct memory *memory, const struct map *map,
                const GArray *threads, GError **error)
{
    *walk = (struct glibc_walk){
        .blocks = g_array_new(FALSE, FALSE, sizeof(struct span)),
        .mappings = g_array_new(FALSE, FALSE, sizeof(struct span)),
    };
    if (!glibc_heap_find(&walk->heap, memory, map, threads))
        return fail(error, "glibc's arenas were not found");
    if (!walk_arenas(walk, error))
        return false;
    if (walk->heap.mapped_bytes > 0)
        find_mappings(walk, map);
    merge_last(walk->blocks, walk->mappings->len);
    walk->in_use_bytes += total_bytes(walk->mappings);
    return total_bytes(walk->mappings) == walk->heap.mapped_bytes ||
           fail(error,
                "glibc has mapped %" PRIu64 " bytes for large blocks, but %" PRIu64 " were found",
                walk->heap.mapped_bytes, total_bytes(walk->mappings));
}

void glibc_walk_clear(struct glibc_walk *walk)
{
    glibc_heap_clear(&walk->heap);
    g_clear_pointer(&walk->blocks, g_array_unref);
    g_clear_pointer(&walk->mappings, g_array_unref);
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

void glibc_walk_write(const struct glibc_walk *walk, struct writer *writer)
{
    const struct glibc_heap *heap = &walk->heap;
    for (size_t i = 0; i < heap->extents->len; i++) {
        const struct glibc_extent *extent = &g_array_index(heap->extents, struct glibc_extent, i);
        if (extent->arena == 0) {
            put_call(writer, TRACE_BRK, extent->start & -page_bytes(), extent->end, 0);
            continue;
        }
        put_call(writer, TRACE_MMAP, extent->start, glibc_reserved_bytes(heap), PROT_NONE);
        put_call(writer, TRACE_MPROTECT, extent->start, extent->end - extent->start,
                 PROT_READ | PROT_WRITE);
    }
    for (size_t i = 0; i < walk->mappings->len; i++) {
        struct span span = g_array_index(walk->mappings, struct span, i);
        put_call(writer, TRACE_MMAP, span.start, span.end - span.start, PROT_READ | PROT_WRITE);
    }
    for (size_t i = 0; i < walk->blocks->len; i++) {
        struct span span = g_array_index(walk->blocks, struct span, i);
        struct trace_heap_event event = {
            .tag = TRACE_MALLOC, .address = span.start, .size = span.end - span.start};
        writer_heap(writer, &event, true);
    }
}
