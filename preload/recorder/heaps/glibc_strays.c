/* Finds the parts of glibc's heap that nothing lists, by what their first page looks like. */
#include "preload/recorder/heaps/glibc_heap.h"

enum { OF_HUGE_PAGES = 1 }; /* from 2.43, a flag in a mapped chunk's first word */

enum { MAX_CHOICES = 1 << 20, MAX_IMPOSTORS = 8 };

/* What looks like a chunk that is mapped on its own. */
struct candidate {
    struct span mapping, block;
    unsigned edges; /* of its two, how many are a region's or another candidate's */
    bool is_impostor;
};

struct search {
    struct glibc_heap *heap;
    GArray *candidates;
    bool looks_inside;      /* those and what is claimed, since an impostor may cover a real one */
    uint64_t unfound_bytes; /* of the main arena */
    uint64_t steps_left;    /* so that starts which lead nowhere cannot multiply the work */
    GArray *parts;          /* struct glibc_extent */
};

static uint64_t page_end(uint64_t address)
{
    return (address + page_bytes() - 1) & -page_bytes();
}

/* Such a chunk starts with its distance from its mapping's start, and reaches the mapping's end, or
 * from glibc 2.43 two words short of that. Returns where its block ends, or 0. */
static uint64_t mapped_block_end(const struct glibc_heap *heap, uint64_t start, uint64_t chunk)
{
    uint64_t end = chunk + chunk_size(heap, chunk), short_bytes = -end % page_bytes();
    if ((chunk_head(heap, chunk) & CHUNK_FLAGS) != CHUNK_MAPPED || end <= chunk + 2 * heap->word ||
        end >= TRACE_ADDRESS_LIMIT ||
        (memory_word(heap->memory, chunk) & ~(uint64_t)OF_HUGE_PAGES) != chunk - start)
        return 0;
    return short_bytes == 0 ? end : short_bytes == 2 * heap->word ? end + heap->word : 0;
}

/* Notes the block of the mapping at `start`, if that is one, and returns its end; else 0. memalign
 * leaves the first header as it was, and writes the real one further on. */
static uint64_t take_mapped_chunk(struct search *search, uint64_t start, uint64_t limit)
{
    const struct glibc_heap *heap = search->heap;
    uint64_t pair = 2 * heap->word, first = chunk_align(heap, start);
    struct span block = {first + pair, mapped_block_end(heap, start, first)};
    if (block.end == 0 || block.end > limit || block.end - start > heap->mapped_bytes)
        return 0;
    struct span mapping = {start, page_end(block.end)};
    for (uint64_t alignment = CHUNK_ALIGNMENT; alignment < block.end - start; alignment *= 2) {
        uint64_t address = (first + pair + 2 * pair + alignment - 1) & -alignment;
        uint64_t end = mapped_block_end(heap, start, address - pair);
        if (page_end(end) == mapping.end) {
            block = (struct span){address, end};
            break;
        }
    }
    g_array_append_vals(search->candidates, &(struct candidate){.mapping = mapping, .block = block},
                        1);
    return mapping.end;
}

/* A part's chunks lead to the arena's top, or to two stubs that end a page. Returns its end, or 0.
 */
static uint64_t take_part(struct search *search, uint64_t start, uint64_t limit)
{
    const struct glibc_heap *heap = search->heap;
    uint64_t first = chunk_align(heap, start), stub = 2 * heap->word, end = 0;
    if (!(chunk_head(heap, first) & CHUNK_PREVIOUS_IN_USE) || memory_word(heap->memory, first) != 0)
        return 0;
    limit = MIN(limit, start + search->unfound_bytes);
    for (uint64_t chunk = first, size; end == 0; chunk += size) {
        size = chunk_size(heap, chunk);
        if ((chunk_head(heap, chunk) & (CHUNK_MAPPED | CHUNK_OF_THREAD_ARENA)) || size < stub ||
            size % stub != 0 || chunk > limit || size > limit - chunk || search->steps_left == 0)
            return 0;
        search->steps_left--;
        if (chunk == glibc_arena(heap, 0)->top ||
            (size == stub && page_end(chunk) - chunk < stub + CHUNK_ALIGNMENT))
            end = page_end(chunk + size);
    }
    if (end > limit || heap->extents->len + search->parts->len >= TRACE_MAX_MALLOC_HEAPS)
        return 0;
    search->unfound_bytes -= end - start;
    g_array_append_vals(search->parts, &(struct glibc_extent){start, first, end, 0}, 1);
    return end;
}

static void search_range(struct search *search, struct span range)
{
    const struct glibc_heap *heap = search->heap;
    uint64_t at = range.start, limit = range.end;
    for (struct span held; memory_next_held(heap->memory, &range, &held);) {
        for (at = MAX(at, held.start); at < held.end;) {
            const struct span *claimed = spans_holding(heap->source->claimed, at);
            if (claimed != NULL && !search->looks_inside) {
                at = claimed->end;
                continue;
            }
            uint64_t end = heap->mapped_chunks > 0 ? take_mapped_chunk(search, at, limit) : 0;
            if (search->looks_inside)
                end = 0;
            if (end == 0 && search->unfound_bytes > 0)
                end = take_part(
                    search, heap->first_break - at < page_bytes() ? heap->first_break : at, limit);
            at = end != 0 ? end : at + page_bytes();
        }
    }
}

/* What no stray can overlap: the extents, and memory that is not private and anonymous. */
static GArray *find_obstacles(const struct glibc_heap *heap)
{
    const struct map *map = heap->source->map;
    GArray *obstacles = spans_new();
    for (size_t i = 0; i < heap->extents->len; i++)
        spans_add(obstacles, (struct span){glibc_extent(heap, i)->start & -page_bytes(),
                                           page_end(glibc_extent(heap, i)->end)});
    for (const struct region *at = map->regions; at < map->regions + map->count; at++)
        if (!region_may_be_heap(at) && (at->flags & (TRACE_REGION_FILE | TRACE_REGION_GROWS_DOWN)))
            spans_add(obstacles, (struct span){at->start, at->end});
    spans_add(obstacles, (struct span){TRACE_ADDRESS_LIMIT, UINT64_MAX});
    spans_join(obstacles);
    return obstacles;
}

static void search_all(struct search *search)
{
    g_autoptr(GArray) obstacles = find_obstacles(search->heap);
    uint64_t at = 0;
    for (size_t i = 0; i < obstacles->len; i++) {
        struct span obstacle = g_array_index(obstacles, struct span, i);
        search_range(search, (struct span){at, obstacle.start});
        at = obstacle.end;
    }
}

/* A program's own data may look like a header: a Java heap's often does. glibc's count says how
 * many such impostors there are, and its total what they add up to. */
struct elimination {
    GPtrArray *suspects; /* struct candidate, those with the fewest edges first */
    size_t chosen[MAX_IMPOSTORS], best[MAX_IMPOSTORS], count;
    uint64_t excess_bytes, best_bytes, choices_left;
};

static uint64_t mapping_bytes(const struct candidate *candidate)
{
    return candidate->mapping.end - candidate->mapping.start;
}

static bool add_up(const struct glibc_heap *heap, const GArray *candidates)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < candidates->len; i++)
        bytes += mapping_bytes(&g_array_index(candidates, struct candidate, i));
    return candidates->len == heap->mapped_chunks && bytes == (heap->mapped_bytes & -page_bytes());
}

/* Finds those that leave the most without passing the total, which 2.43 overstates. */
static void choose_impostors(struct elimination *work, size_t depth, size_t first, uint64_t bytes)
{
    if (depth == work->count && bytes >= work->excess_bytes && bytes < work->best_bytes) {
        work->best_bytes = bytes;
        memcpy(work->best, work->chosen, sizeof work->best);
    }
    for (size_t i = first; depth < work->count && i < work->suspects->len && work->choices_left > 0;
         i++) {
        work->choices_left--;
        work->chosen[depth] = i;
        choose_impostors(work, depth + 1, i + 1, bytes + mapping_bytes(work->suspects->pdata[i]));
    }
}

static void count_edges(const struct map *map, struct candidate *all, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct span span = all[i].mapping;
        const struct region *low = map_find(map, span.start), *high = map_find(map, span.end - 1);
        all[i].edges = ((low != NULL && low->start == span.start) ||
                        (i > 0 && all[i - 1].mapping.end == span.start)) +
                       ((high != NULL && high->end == span.end) ||
                        (i + 1 < count && all[i + 1].mapping.start == span.end));
    }
}

static void mark_impostors(const struct glibc_heap *heap, GArray *candidates)
{
    struct candidate *all = (void *)candidates->data;
    g_autoptr(GPtrArray) suspects = g_ptr_array_new();
    struct elimination work = {.suspects = suspects,
                               .count = candidates->len - heap->mapped_chunks,
                               .best_bytes = UINT64_MAX,
                               .choices_left = MAX_CHOICES};
    if (candidates->len <= heap->mapped_chunks || work.count > MAX_IMPOSTORS)
        return;
    count_edges(heap->source->map, all, candidates->len);
    uint64_t bytes = 0;
    for (unsigned edges = 0; edges <= 2; edges++) {
        for (size_t i = 0; i < candidates->len; i++) {
            if (all[i].edges == edges) {
                g_ptr_array_add(suspects, &all[i]);
                bytes += mapping_bytes(&all[i]);
            }
        }
    }
    work.excess_bytes = bytes - MIN(heap->mapped_bytes, bytes);
    choose_impostors(&work, 0, 0, 0);
    for (size_t i = 0; i < work.count && work.best_bytes != UINT64_MAX; i++)
        ((struct candidate *)suspects->pdata[work.best[i]])->is_impostor = true;
}

static uint64_t add_mapped_chunks(const GArray *candidates, struct heap_walk *walk,
                                  struct block_list *blocks)
{
    uint64_t bytes = 0, last_end = 0;
    for (size_t i = 0; i < candidates->len; i++) {
        const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
        struct heap_mapping mapping = {.start = candidate->mapping.start,
                                       .end = candidate->mapping.end};
        if (candidate->is_impostor || mapping.start < last_end)
            continue;
        last_end = mapping.end;
        block_list_add(blocks, candidate->block);
        g_array_append_val(walk->mappings, mapping);
        bytes += mapping_bytes(candidate);
    }
    return bytes;
}

uint64_t glibc_find_strays(struct glibc_heap *heap, struct heap_walk *walk,
                           struct block_list *blocks)
{
    const struct glibc_arena *first = glibc_arena(heap, 0);
    uint64_t unfound_bytes = first->contiguous ? 0 : MIN(first->system_bytes, TRACE_ADDRESS_LIMIT);
    if (heap->mapped_chunks == 0 && unfound_bytes == 0)
        return 0;
    g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(struct glibc_extent));
    g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    uint64_t steps = 2 * spans_bytes(heap->source->runs) / CHUNK_ALIGNMENT;
    search_all(&(struct search){heap, candidates, false, unfound_bytes, steps, parts});
    g_array_append_vals(heap->extents, parts->data, parts->len);
    glibc_sort_extents(heap);
    if (!add_up(heap, candidates)) {
        g_array_set_size(candidates, 0);
        search_all(&(struct search){.heap = heap, .candidates = candidates, .looks_inside = true});
        mark_impostors(heap, candidates);
    }
    return add_mapped_chunks(candidates, walk, blocks);
}
