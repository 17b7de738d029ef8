/* Finds the arenas and the settings. */
#include "preload/recorder/heaps/glibc_heap.h"

enum {
    MAX_DATA_BYTES = 1 << 20, /* libc has 8 KiB */
    MAX_TOP_OFFSET = 96,      /* 8 from 2.43, which has no fast bins */
    BINMAP_BYTES = 16,
    NONCONTIGUOUS = 2,
    MAX_CACHE_BINS = 76,
    MAX_CACHED_BYTES = 8 << 20,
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

/* Follows the ring of arenas, supposing that the main one has its top field there. */
static bool follow_ring(struct glibc_heap *heap, uint64_t top_field, uint64_t top_offset)
{
    uint64_t first = top_field - top_offset, address = first;
    g_array_set_size(heap->arenas, 0);
    do {
        add_arena(heap, address, top_offset);
        address = word_at(heap, tail_of(heap, address + top_offset), NEXT);
    } while (address != first && heap->arenas->len < TRACE_MAX_MALLOC_HEAPS && address != 0 &&
             memory_word(heap->memory, address & -glibc_reserved_bytes(heap)) == address);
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

/* Before it lie the bytes mapped now and at most; after it the bins of a thread's cache, the
 * largest request that those serve, and how many chunks each holds. */
static bool is_sbrk_base(const struct glibc_heap *heap, uint64_t at)
{
    uint64_t mapped = word_at(heap, at, -2), most_mapped = word_at(heap, at, -1);
    uint64_t bins = word_at(heap, at, 1), largest = word_at(heap, at, 2);
    return word_at(heap, at, 0) >= page_bytes() && (mapped | most_mapped) % page_bytes() == 0 &&
           bins > 0 && bins <= MAX_CACHE_BINS && largest <= MAX_CACHED_BYTES &&
           largest >= (bins - 1) * CHUNK_ALIGNMENT && word_at(heap, at, 3) <= UINT16_MAX;
}

/* struct malloc_par is known by its arena_test. Versions differ in how many words lie between that
 * and its sbrk_base. Returns the latter, or UNKNOWN. */
static uint64_t find_settings(struct glibc_heap *heap, const struct region *data)
{
    static const int huge_page_words[] = {0, 3, 4};
    for (uint64_t at = data->start; at < data->end; at += heap->word) {
        if (word_at(heap, at, 0) != (heap->word == 8 ? 8 : 2))
            continue;
        for (size_t i = 0; i < G_N_ELEMENTS(huge_page_words); i++) {
            uint64_t base = at + (4 + huge_page_words[i]) * heap->word + 4 * sizeof(int);
            if (!is_sbrk_base(heap, base))
                continue;
            heap->settings = (struct malloc_settings){
                .trim_threshold = word_at(heap, at, -3),
                .top_pad = word_at(heap, at, -2),
                .mmap_threshold = word_at(heap, at, -1),
                .arena_max = word_at(heap, at, 1),
                .cache_count = word_at(heap, base, 3),
            };
            heap->mapped_bytes = word_at(heap, base, -2);
            return word_at(heap, base, 0);
        }
    }
    return UNKNOWN;
}

static void add_brk_extent(struct glibc_heap *heap, const struct map *map, uint64_t base)
{
    const struct glibc_arena *arena = &g_array_index(heap->arenas, struct glibc_arena, 0);
    for (size_t i = 0; i < map->count && arena->system_bytes > 0; i++) {
        const struct region *region = &map->regions[i];
        struct glibc_extent extent = {base, chunk_align(heap, base),
                                      arena->contiguous ? base + arena->system_bytes : region->end,
                                      0};
        if (base >= region->start && base < region->end)
            g_array_append_val(heap->extents, extent);
    }
}

/* Each starts with its arena's address, the extent before it, and its size. */
static bool add_extents(struct glibc_heap *heap, uint32_t index)
{
    const struct glibc_arena *arena = &g_array_index(heap->arenas, struct glibc_arena, index);
    uint64_t reserved = glibc_reserved_bytes(heap), oldest = arena->address & -reserved;
    for (uint64_t start = arena->top & -reserved; start != 0; start = word_at(heap, start, 1)) {
        uint64_t size = word_at(heap, start, 2);
        uint64_t after_header = start == oldest ? arena->end : start + (arena->address - oldest);
        struct glibc_extent extent = {start, chunk_align(heap, after_header), start + size, index};
        if (word_at(heap, start, 0) != arena->address || size > reserved ||
            heap->extents->len >= TRACE_MAX_MALLOC_HEAPS)
            return false;
        g_array_append_val(heap->extents, extent);
    }
    return true;
}

static int compare_extents(const void *left, const void *right)
{
    const struct glibc_extent *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static bool find_extents(struct glibc_heap *heap, const struct map *map, uint64_t brk)
{
    add_brk_extent(heap, map, brk);
    for (uint32_t i = 1; i < heap->arenas->len; i++)
        if (!add_extents(heap, i))
            return false;
    g_array_sort(heap->extents, compare_extents);
    for (size_t i = 0; i < heap->extents->len; i++) {
        const struct glibc_extent *extent = &g_array_index(heap->extents, struct glibc_extent, i);
        if (extent->start > extent->first_chunk || extent->first_chunk >= extent->end ||
            extent->end >= TRACE_ADDRESS_LIMIT || (i > 0 && extent[-1].end > extent->start))
            return false;
    }
    return true;
}

bool glibc_heap_find(struct glibc_heap *heap, struct memory *memory, const struct map *map,
                     const GArray *threads)
{
    *heap = (struct glibc_heap){
        .memory = memory,
        .word = memory_pointer_bytes(memory),
        .arenas = g_array_new(FALSE, FALSE, sizeof(struct glibc_arena)),
        .extents = g_array_new(FALSE, FALSE, sizeof(struct glibc_extent)),
        .caches = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
    };
    for (const struct region *data = map->regions; data < map->regions + map->count; data++) {
        if (!(data->flags & TRACE_REGION_WRITE) || data->end - data->start > MAX_DATA_BYTES ||
            (strstr(data->path, "/libc.so") == NULL && strstr(data->path, "/libc-2.") == NULL) ||
            !find_arenas(heap, data))
            continue;
        uint64_t brk = find_settings(heap, data);
        if (brk == UNKNOWN || !find_extents(heap, map, brk))
            return false;
        glibc_find_caches(heap, map, data, threads);
        return true;
    }
    return false;
}

void glibc_heap_clear(struct glibc_heap *heap)
{
    g_clear_pointer(&heap->arenas, g_array_unref);
    g_clear_pointer(&heap->extents, g_array_unref);
    g_clear_pointer(&heap->caches, g_array_unref);
}
