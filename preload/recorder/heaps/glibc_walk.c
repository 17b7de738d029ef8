/* Finds every block of a glibc heap in one pass upwards, which is as fast as copying it.
 *
 * Following a list costs a system call for each link, so the long ones are not followed while the
 * process is stopped. The bins are checked by a sum, and the links of long fast bins are noted in
 * passing, to be followed when the walk is finished.
 */
#include <inttypes.h>

#include "preload/recorder/heaps/glibc_heap.h"

enum {
    SHORT_BIN_CHUNKS = 64,
    MAX_FAST_BYTES = 160,
    CHUNKS_PER_ROOM_CHECK = 1 << 14,
    FOLLOWED = 1, /* in place of a link */
};

struct arena_totals {
    uint64_t system_bytes;
    uint64_t link_sum;   /* 0 if each forward link in its bins has a backward one */
    uint32_t long_sizes; /* a bit for the size of each long fast bin */
};

struct link {
    uint64_t chunk, next;
};

struct glibc_notes {
    struct glibc_heap heap;
    struct arena_totals *totals; /* by arena */
    GArray *cached;              /* struct span: threads' caches, and the chunks in them */
    GArray *fast;                /* struct span: the first chunks of each fast bin */
    GArray *long_bins;           /* uint64_t: the next chunk of each bin that has more */
    GArray *links;               /* struct link: of all chunks that may be in those */
    bool links_have_key;
    struct block_list mapped; /* blocks on their own */
    uint64_t mapped_bytes;
    uint64_t unfree_bytes; /* of the extents, less their tops and the chunks in bins */
};

static void free_notes(void *pointer)
{
    struct glibc_notes *notes = pointer;
    glibc_heap_clear(&notes->heap);
    g_free(notes->totals);
    g_array_unref(notes->cached);
    g_array_unref(notes->fast);
    g_array_unref(notes->long_bins);
    g_array_unref(notes->links);
    block_list_clear(&notes->mapped);
    g_free(notes);
}

/* While the heap is still */

static bool start_fast_bins(struct glibc_notes *notes, uint32_t index)
{
    const struct glibc_heap *heap = &notes->heap;
    for (struct span bins = glibc_fast_bins(heap, glibc_arena(heap, index)); bins.start < bins.end;
         bins.start += heap->word) {
        uint64_t last = memory_word(heap->memory, bins.start);
        if (!glibc_list_chain(heap, &last, 0, SHORT_BIN_CHUNKS - 1, notes->fast))
            return false;
        uint64_t next = last, size = chunk_size(heap, last);
        if (!glibc_list_chain(heap, &next, 0, 1, notes->fast) ||
            (next != 0 && size > MAX_FAST_BYTES))
            return false;
        if (next == 0)
            continue;
        notes->links_have_key = memory_word(heap->memory, last + 2 * heap->word) != next;
        notes->totals[index].long_sizes |= 1U << (size / CHUNK_ALIGNMENT);
        g_array_append_val(notes->long_bins, next);
    }
    return true;
}

static void note_link(struct glibc_notes *notes, uint64_t chunk)
{
    const struct glibc_heap *heap = &notes->heap;
    struct link link = {chunk, memory_word(heap->memory, chunk + 2 * heap->word)};
    link.next ^= notes->links_have_key ? chunk_link_key(heap, chunk) : 0;
    if (link.next == 0 ||
        (link.next == chunk_align(heap, link.next) && link.next >= glibc_extent(heap, 0)->start &&
         link.next < glibc_extent(heap, heap->extents->len - 1)->end))
        g_array_append_val(notes->links, link);
}

static uint64_t mix(uint64_t from, uint64_t to)
{
    uint64_t mixed = (from * UINT64_C(0x9e3779b97f4a7c15)) ^ to;
    return (mixed ^ mixed >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
}

static uint64_t link_sum(const struct glibc_heap *heap, uint64_t chunk)
{
    return mix(chunk, memory_word(heap->memory, chunk + 2 * heap->word)) -
           mix(memory_word(heap->memory, chunk + 3 * heap->word), chunk);
}

static bool has_room(const struct glibc_notes *notes, struct heap_walk *walk)
{
    return heap_walk_has_room(notes->heap.source, walk, notes->links->len * sizeof(struct link));
}

/* Adds every chunk that is marked as in use to the blocks, which `finish` then sifts. An extent
 * ends with its arena's top, or with a stub of a chunk and then another or a size of 0. */
static bool walk_extent(struct glibc_notes *notes, const struct glibc_extent *extent,
                        struct heap_walk *walk)
{
    const struct glibc_heap *heap = &notes->heap;
    struct arena_totals *totals = &notes->totals[extent->arena];
    uint64_t top = glibc_arena(heap, extent->arena)->top, word = heap->word;
    uint64_t chunk = extent->first_chunk, head = chunk_head(heap, chunk);
    totals->system_bytes += extent->end - extent->start;
    notes->unfree_bytes += extent->end - extent->start;
    for (uint64_t size; (size = head & ~(uint64_t)CHUNK_FLAGS) <= extent->end - chunk;
         chunk += size) {
        uint64_t rest = extent->end - chunk - size;
        if (chunk == top && rest < 2 * word + CHUNK_ALIGNMENT) {
            notes->unfree_bytes -= size;
            return true;
        }
        if (chunk == top || (head & CHUNK_MAPPED))
            break;
        if (size <= MAX_FAST_BYTES && (totals->long_sizes >> (size / CHUNK_ALIGNMENT) & 1))
            note_link(notes, chunk);
        head = chunk_head(heap, chunk + size);
        if (rest < 2 * word + CHUNK_ALIGNMENT && head == CHUNK_PREVIOUS_IN_USE)
            return true;
        if (size < 4 * word && size > 0 && head == (2 * word | CHUNK_PREVIOUS_IN_USE))
            return rest < 4 * word + CHUNK_ALIGNMENT ||
                   heap_walk_fail(
                       walk, WALK_UNSUPPORTED,
                       "the program has called sbrk itself, in the midst of glibc's heap");
        if (size < 4 * word || size % CHUNK_ALIGNMENT != 0)
            break;
        if (!(head & CHUNK_PREVIOUS_IN_USE)) {
            totals->link_sum += link_sum(heap, chunk);
            notes->unfree_bytes -= size;
            continue;
        }
        block_list_add(&walk->blocks, (struct span){chunk + 2 * word, chunk + size + word});
        if (walk->blocks.count % CHUNKS_PER_ROOM_CHECK == 0 && !has_room(notes, walk))
            return false;
    }
    return heap_walk_fail(walk, WALK_INCONSISTENT,
                          "the chunk at 0x%" PRIx64 " has an impossible size", chunk);
}

/* The bins of an arena that is locked may be half changed. */
static bool check_arena(const struct glibc_notes *notes, uint32_t index, struct heap_walk *walk)
{
    const struct glibc_heap *heap = &notes->heap;
    const struct glibc_arena *arena = glibc_arena(heap, index);
    const struct arena_totals *totals = &notes->totals[index];
    if (totals->system_bytes != arena->system_bytes)
        return heap_walk_fail(walk, WALK_INCONSISTENT,
                              "arena %u says that it has %" PRIu64 " bytes, but %" PRIu64
                              " were found",
                              index, arena->system_bytes, totals->system_bytes);
    uint64_t sum = totals->link_sum;
    for (uint64_t bin = 0; bin < ARENA_BINS; bin++)
        sum += link_sum(heap, arena->top_field + bin * 2 * heap->word);
    return sum == 0 || arena->locked ||
           heap_walk_fail(walk, WALK_INCONSISTENT,
                          "the free lists of arena %u differ from its free chunks", index);
}

/* 2.43 adds two words too many to its total whenever it resizes a mapping, and never takes them
 * off again. Its mapped chunks end that much short of a page, as do its blocks by one word. */
static bool check_mapped(const struct glibc_notes *notes, struct heap_walk *walk)
{
    const struct glibc_heap *heap = &notes->heap;
    struct span first;
    bool may_overcount =
        !block_reader_next(&(struct block_reader){.list = &notes->mapped}, &first) ||
        first.end % page_bytes() != 0;
    if (notes->mapped.count == heap->mapped_chunks &&
        (may_overcount ? notes->mapped_bytes <= heap->mapped_bytes
                       : notes->mapped_bytes == heap->mapped_bytes))
        return true;
    return heap_walk_fail(walk, WALK_INCONSISTENT,
                          "glibc has mapped %" PRIu64 " bytes for %" PRIu64
                          " large blocks, but %" PRIu64 " bytes in %" PRIu64 " were found",
                          heap->mapped_bytes, heap->mapped_chunks, notes->mapped_bytes,
                          notes->mapped.count);
}

/* What is left of a thread arena's reservation follows it in the map. */
static void add_mapping(const struct glibc_heap *heap, const struct glibc_extent *extent,
                        struct heap_walk *walk)
{
    struct heap_mapping mapping = {.start = extent->start, .end = extent->end};
    const struct region *first = map_find(heap->source->map, extent->start);
    if (extent->arena != 0) {
        uint64_t alignment = extent->start & -extent->start;
        uint64_t most = extent->start + MIN(alignment, heap->word == 8 ? 64 << 20 : 1 << 20);
        const struct region *rest = first != NULL ? map_find(heap->source->map, first->end) : NULL;
        bool is_reserved = rest != NULL && rest->flags == 0;
        mapping.reserved_end = MAX(extent->end, is_reserved ? MIN(most, rest->end) : 0);
    } else {
        mapping.is_brk = glibc_arena(heap, 0)->contiguous ||
                         (first != NULL && strcmp(first->path, "[heap]") == 0);
    }
    g_array_append_val(walk->mappings, mapping);
}

static bool find_heap(struct glibc_heap *heap, const struct heap_source *source,
                      struct heap_walk *walk)
{
    enum walk_outcome outcome = glibc_heap_find(heap, source);
    return outcome == WALK_SOUND ||
           heap_walk_fail(walk, outcome, "%s",
                          outcome == WALK_ABSENT ? "no arenas of a shared glibc were found"
                          : outcome == WALK_UNSUPPORTED
                              ? "this glibc's settings are not where 2.28 to 2.43 keep them"
                              : "the mappings of glibc's arenas do not lead to each other");
}

static void walk_heap(const struct heap_source *source, struct heap_walk *walk)
{
    struct glibc_notes *notes = walk->notes = g_new(struct glibc_notes, 1);
    struct glibc_heap *heap = &notes->heap;
    walk->free_notes = free_notes;
    *notes = (struct glibc_notes){.cached = spans_new(),
                                  .fast = spans_new(),
                                  .long_bins = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                                  .links = g_array_new(FALSE, FALSE, sizeof(struct link))};
    if (!find_heap(heap, source, walk))
        return;
    walk->header_bytes = heap->word;
    notes->totals = g_new0(struct arena_totals, heap->arenas->len);
    for (uint32_t i = 0; i < heap->arenas->len; i++)
        if (!start_fast_bins(notes, i))
            heap_walk_fail(walk, WALK_INCONSISTENT, "a fast bin of arena %u is broken", i);
    if (!glibc_list_caches(heap, notes->cached))
        heap_walk_fail(walk, WALK_INCONSISTENT, "a thread's cache is broken");
    notes->mapped_bytes = glibc_find_strays(heap, walk, &notes->mapped);
    for (size_t i = 0; walk->outcome == WALK_SOUND && i < heap->extents->len; i++) {
        walk_extent(notes, glibc_extent(heap, i), walk);
        add_mapping(heap, glibc_extent(heap, i), walk);
    }
    for (uint32_t i = 0; i < heap->arenas->len; i++)
        check_arena(notes, i, walk);
    check_mapped(notes, walk);
}

/* Afterwards */

static int compare_links(const void *left, const void *right)
{
    const struct link *a = left, *b = right;
    return (a->chunk > b->chunk) - (a->chunk < b->chunk);
}

static bool follow_long_bin(GArray *links, uint64_t chunk)
{
    while (chunk != 0) {
        struct link *link = links->len > 0 ? bsearch(&(struct link){chunk, 0}, links->data,
                                                     links->len, sizeof *link, compare_links)
                                           : NULL;
        if (link == NULL || link->next == FOLLOWED)
            return false;
        chunk = link->next;
        link->next = FOLLOWED;
    }
    return true;
}

/* Each list is asked about rising addresses. */
struct sieve {
    const struct glibc_notes *notes;
    struct block_reader marked;
    size_t next_cached, next_fast, next_link;
    struct span block; /* the next that `marked` gave, if `has_block` */
    bool has_block;
};

static bool is_listed(const GArray *spans, size_t *next, uint64_t chunk)
{
    while (*next < spans->len && g_array_index(spans, struct span, *next).end <= chunk)
        ++*next;
    return *next < spans->len && g_array_index(spans, struct span, *next).start <= chunk;
}

static bool is_fast(struct sieve *sieve, uint64_t chunk)
{
    const GArray *links = sieve->notes->links;
    const struct link *all = (const void *)links->data;
    while (sieve->next_link < links->len && all[sieve->next_link].chunk < chunk)
        sieve->next_link++;
    return (sieve->next_link < links->len && all[sieve->next_link].chunk == chunk &&
            all[sieve->next_link].next == FOLLOWED) ||
           is_listed(sieve->notes->fast, &sieve->next_fast, chunk);
}

/* Keeps the program's blocks. Whatever lies between those and the cached chunks is free. */
static void sift_extent(struct sieve *sieve, size_t index, struct heap_walk *walk)
{
    const struct glibc_heap *heap = &sieve->notes->heap;
    const struct glibc_extent *extent = glibc_extent(heap, index);
    struct trace_malloc_state *state = walk->state.malloc_state;
    struct trace_malloc_heap *summary = &state->heaps[index];
    uint64_t free_from = extent->first_chunk;
    summary->lists_read = true;
    for (; sieve->has_block && sieve->block.start < extent->end;
         sieve->has_block = block_reader_next(&sieve->marked, &sieve->block)) {
        struct span chunk = {sieve->block.start - 2 * heap->word, sieve->block.end - heap->word};
        if (is_fast(sieve, chunk.start)) {
            state->in_use_bytes -= chunk.end - chunk.start;
            continue;
        }
        if (chunk.start - free_from >= page_bytes())
            glibc_state_add_free(heap, summary, (struct span){free_from, chunk.start});
        free_from = chunk.end;
        if (!is_listed(sieve->notes->cached, &sieve->next_cached, chunk.start))
            block_list_add(&walk->blocks, sieve->block);
    }
    uint64_t end = summary->top < summary->end ? summary->top : extent->end - 4 * heap->word;
    glibc_state_add_free(heap, summary, (struct span){free_from, MAX(free_from, end)});
}

static void finish_walk(const struct heap_source *source, struct heap_walk *walk)
{
    struct glibc_notes *notes = walk->notes;
    notes->heap.source = source;
    for (size_t i = 0; i < notes->long_bins->len; i++) {
        if (!follow_long_bin(notes->links, g_array_index(notes->long_bins, uint64_t, i))) {
            heap_walk_fail(walk, WALK_INCONSISTENT, "a fast bin is broken");
            return;
        }
    }
    spans_join(notes->cached);
    spans_join(notes->fast);
    struct block_list marked = walk->blocks;
    struct sieve sieve = {.notes = notes, .marked.list = &marked};
    sieve.has_block = block_reader_next(&sieve.marked, &sieve.block);
    walk->blocks = (struct block_list){0};
    walk->state.malloc_state = glibc_state_new(&notes->heap);
    /* mallinfo counts all that is not free: headers, stubs and threads' caches too. */
    walk->state.malloc_state->in_use_bytes = notes->mapped_bytes + notes->unfree_bytes;
    for (size_t i = 0; i < notes->heap.extents->len; i++)
        sift_extent(&sieve, i, walk);
    block_list_clear(&marked);
    block_list_merge(&walk->blocks, &notes->mapped);
    g_clear_pointer(&walk->notes, free_notes);
}

const struct walker glibc_walker = {
    .walk = walk_heap, .finish = finish_walk, .read_state = glibc_read_state};
