/* Finds the arenas and the settings. */
#include "preload/recorder/heaps/glibc_heap.h"

enum {
    MAX_DATA_BYTES = 1 << 20, /* libc has 8 KiB */
    MAX_TOP_OFFSET = 96,      /* 8 from 2.43, which has no fast bins */
    BINMAP_BYTES = 16,
    NONCONTIGUOUS = 2,
    MAX_CACHE_BINS = 76,
    MAX_CACHED_BYTES = 8 << 20,
    MAX_ARENA_TEST = 1023,
};

/* The words that follow an arena's binmap. */
enum { NEXT, NEXT_FREE, ATTACHED_THREADS, SYSTEM_BYTES, MAX_SYSTEM_BYTES, TAIL_WORDS };

static uint64_t word_at(const struct glibc_heap *heap, uint64_t base, int index)
{
    return memory_word(heap->memory, base + (uint64_t)index * heap->word);
}

static uint64_t tail_of(const struct glibc_heap *heap, uint64_t top_field)
{
    return top_field + (2 + 2 * ARENA_BINS) * heap->word + BINMAP_BYTES;
}

static void add_arena(struct glibc_heap *heap, uint64_t address, uint64_t top_offset)
{
    uint64_t tail = tail_of(heap, address + top_offset);
    struct {
        uint32_t lock, flags;
    } start;
    memory_read(heap->memory, address, &start, sizeof start);
    struct glibc_arena arena = {
        .address = address,
        .top_field = address + top_offset,
        .end = tail + TAIL_WORDS * heap->word,
        .top = memory_word(heap->memory, address + top_offset),
        .system_bytes = word_at(heap, tail, SYSTEM_BYTES),
        .threads = word_at(heap, tail, ATTACHED_THREADS),
        .locked = start.lock != 0,
        .contiguous = heap->arenas->len == 0 && !(start.flags & NONCONTIGUOUS),
    };
    /* The ring goes from the main arena to the newest. */
    g_array_insert_val(heap->arenas, MIN(heap->arenas->len, 1), arena);
}

/* Follows the ring of arenas, supposing that the main one has its top field there. Each other one
 * lies just after the header of its first extent, which points to it. */
static bool follow_ring(struct glibc_heap *heap, uint64_t top_field, uint64_t top_offset)
{
    uint64_t first = top_field - top_offset, address = first;
    g_array_set_size(heap->arenas, 0);
    do {
        add_arena(heap, address, top_offset);
        address = word_at(heap, tail_of(heap, address + top_offset), NEXT);
    } while (address != first && heap->arenas->len < TRACE_MAX_MALLOC_HEAPS && address != 0 &&
             memory_word(heap->memory, address & -page_bytes()) == address);
    return address == first;
}

/* An empty bin holds two pointers to two words before itself. Only the last is sure to be empty. */
static bool find_arenas(struct glibc_heap *heap, const struct region *data)
{
    uint64_t pair = 2 * heap->word;
    for (uint64_t at = data->start; at < data->end; at += heap->word) {
        if (word_at(heap, at, 0) != at - pair || word_at(heap, at, 1) != at - pair ||
            word_at(heap, at, 2) == at)
            continue;
        for (uint64_t offset = MAX_TOP_OFFSET; offset >= 2 * sizeof(int); offset -= heap->word)
            if (follow_ring(heap, at - ARENA_BINS * pair, offset))
                return true;
    }
    return false;
}

/* Before it lie the bytes mapped now and at most, which 2.43 overcounts by two words for each
 * mremap; after it the bins of a thread's cache, the largest request that those serve, and how many
 * chunks each holds. */
static bool is_sbrk_base(const struct glibc_heap *heap, uint64_t at)
{
    uint64_t base = word_at(heap, at, 0), mapped = word_at(heap, at, -2) | word_at(heap, at, -1);
    uint64_t bins = word_at(heap, at, 1), largest = word_at(heap, at, 2);
    return (base == 0 ? glibc_arena(heap, 0)->system_bytes == 0
                      : map_find(heap->source->map, base) != NULL) &&
           mapped % (2 * heap->word) == 0 && bins > 0 && bins <= MAX_CACHE_BINS &&
           largest <= MAX_CACHED_BYTES && largest >= (bins - 1) * CHUNK_ALIGNMENT &&
           word_at(heap, at, 3) <= UINT16_MAX;
}

/* struct malloc_par is known by its arena_test, a small number, and its sbrk_base. Between them lie
 * arena_max, settings for huge pages that differ by version, four ints of which the first counts
 * the mapped chunks, and two words. */
static bool find_settings(struct glibc_heap *heap, const struct region *data)
{
    static const struct {
        int words;
        bool has_flags; /* one int more, which is among those words */
    } huge_pages[] = {{0, false}, {3, true}, {4, true}};
    for (uint64_t at = data->start; at < data->end; at += heap->word) {
        if (word_at(heap, at, 0) - 1 >= MAX_ARENA_TEST)
            continue;
        for (size_t i = 0; i < G_N_ELEMENTS(huge_pages); i++) {
            uint64_t ints = at + (2 + huge_pages[i].words) * heap->word;
            uint64_t base = ints + 4 * sizeof(int) + 2 * heap->word;
            struct {
                int32_t now, allowed, most, is_threshold_fixed;
            } mapped;
            if (!is_sbrk_base(heap, base))
                continue;
            memory_read(heap->memory,
                        ints - (huge_pages[i].has_flags ? heap->word - sizeof(int) : 0), &mapped,
                        sizeof mapped);
            if (mapped.now < 0 || mapped.most < 0 || (uint32_t)mapped.is_threshold_fixed > 1 ||
                (mapped.allowed == 0 && !mapped.is_threshold_fixed))
                continue;
            heap->settings = (struct malloc_settings){
                .trim_threshold = word_at(heap, at, -3),
                .top_pad = word_at(heap, at, -2),
                .mmap_threshold = word_at(heap, at, -1),
                .arena_max = word_at(heap, at, 1),
                .cache_count = word_at(heap, base, 3),
            };
            heap->mapped_chunks = (uint64_t)mapped.now;
            heap->mapped_bytes = word_at(heap, base, -2);
            heap->first_break = word_at(heap, base, 0);
            return true;
        }
    }
    return false;
}

/* Each extent of a thread arena starts with its arena's address, the extent before it, and its
 * size. It is aligned to the most that it can grow to, which huge pages change. */
static uint64_t extent_of_top(const struct glibc_heap *heap, const struct glibc_arena *arena)
{
    for (uint64_t alignment = UINT64_C(1) << 32; alignment >= page_bytes(); alignment /= 2) {
        uint64_t start = arena->top & -alignment;
        if (word_at(heap, start, 0) == arena->address &&
            arena->top - start < word_at(heap, start, 2))
            return start;
    }
    return 0;
}

static bool add_extents(struct glibc_heap *heap, uint32_t index)
{
    const struct glibc_arena *arena = glibc_arena(heap, index);
    uint64_t oldest = arena->address & -page_bytes(), start = extent_of_top(heap, arena);
    do {
        uint64_t after_header = start == oldest ? arena->end : start + (arena->address - oldest);
        struct glibc_extent extent = {start, chunk_align(heap, after_header),
                                      start + word_at(heap, start, 2), index};
        if (word_at(heap, start, 0) != arena->address ||
            heap->extents->len >= TRACE_MAX_MALLOC_HEAPS)
            return false;
        g_array_append_val(heap->extents, extent);
    } while ((start = word_at(heap, start, 1)) != 0);
    return true;
}

static int compare_extents(const void *left, const void *right)
{
    const struct glibc_extent *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void glibc_sort_extents(struct glibc_heap *heap)
{
    g_array_sort(heap->extents, compare_extents);
}

static bool find_extents(struct glibc_heap *heap)
{
    const struct glibc_arena *first = glibc_arena(heap, 0);
    uint64_t base = heap->first_break;
    struct glibc_extent brk = {base, chunk_align(heap, base), base + first->system_bytes, 0};
    if (first->contiguous && first->system_bytes > 0)
        g_array_append_val(heap->extents, brk);
    for (uint32_t i = 1; i < heap->arenas->len; i++)
        if (!add_extents(heap, i))
            return false;
    glibc_sort_extents(heap);
    for (size_t i = 0; i < heap->extents->len; i++) {
        const struct glibc_extent *extent = glibc_extent(heap, i);
        if (extent->start > extent->first_chunk || extent->first_chunk >= extent->end ||
            extent->end >= TRACE_ADDRESS_LIMIT || (i > 0 && extent[-1].end > extent->start))
            return false;
    }
    return true;
}

enum walk_outcome glibc_heap_find(struct glibc_heap *heap, const struct heap_source *source)
{
    const struct map *map = source->map;
    *heap = (struct glibc_heap){
        .source = source,
        .memory = source->memory,
        .word = memory_pointer_bytes(source->memory),
        .arenas = g_array_new(FALSE, FALSE, sizeof(struct glibc_arena)),
        .extents = g_array_new(FALSE, FALSE, sizeof(struct glibc_extent)),
        .caches = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
    };
    for (const struct region *data = map->regions; data < map->regions + map->count; data++) {
        if (!(data->flags & TRACE_REGION_WRITE) || data->end - data->start > MAX_DATA_BYTES ||
            (strstr(data->path, "/libc.so") == NULL && strstr(data->path, "/libc-2.") == NULL) ||
            !find_arenas(heap, data))
            continue;
        if (!find_settings(heap, data))
            return WALK_UNSUPPORTED;
        if (!find_extents(heap))
            return WALK_INCONSISTENT;
        if (!source->skips_caches)
            glibc_find_caches(heap, data);
        return WALK_SOUND;
    }
    return WALK_ABSENT;
}

GArray *glibc_listed_heaps(const struct heap_source *source)
{
    struct heap_source brief = *source;
    brief.skips_caches = true;
    g_auto(GlibcHeap) heap = {0};
    GArray *spans = spans_new();
    bool is_sound = glibc_heap_find(&heap, &brief) == WALK_SOUND;
    for (size_t i = 0; is_sound && i < heap.extents->len; i++)
        spans_add(spans, (struct span){glibc_extent(&heap, i)->start, glibc_extent(&heap, i)->end});
    return spans;
}

void glibc_heap_clear(struct glibc_heap *heap)
{
    g_clear_pointer(&heap->arenas, g_array_unref);
    g_clear_pointer(&heap->extents, g_array_unref);
    g_clear_pointer(&heap->caches, g_array_unref);
}
