/* Finds each thread's cache. libc's GOT has the distances from the thread pointer to libc's
 * thread-local variables, of which one points to the cache. */
#include "preload/recorder/heaps/glibc_heap.h"
#include "preload/recorder/snapshot/thread_descriptors.h"
#include "preload/wire/arch/cpu.h"

enum {
    MAX_DISTANCES = 512,
    MAX_DISTANCE = 64 << 20,
    GOT_BYTES = 4096, /* on either side of where libc's writable data starts */
    SMALL_BINS = 64,
    MAX_TORN_BINS = 2,
};

/* A count for each bin, and then a list for each. */
static const struct cache_layout {
    uint64_t bins, count_bytes;
    bool counts_room; /* rather than chunks */
} layouts[] = {{64, 1, false} /* to 2.29 */, {64, 2, false}, {76, 2, true} /* from 2.42 */};

static const struct cache_layout *layout_of(const struct glibc_heap *heap, uint64_t chunk)
{
    uint64_t size = chunk_size(heap, chunk);
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        uint64_t needed = layouts[i].bins * (layouts[i].count_bytes + heap->word) + heap->word;
        if (size >= needed && size < needed + 2 * (uint64_t)CHUNK_ALIGNMENT)
            return &layouts[i];
    }
    return NULL;
}

static uint64_t first_link(const struct glibc_heap *heap, const struct cache_layout *layout,
                           uint64_t chunk, uint64_t bin)
{
    return memory_word(heap->memory,
                       chunk + layout->bins * layout->count_bytes + (2 + bin) * heap->word);
}

static bool add_cache(struct glibc_heap *heap, uint64_t chunk)
{
    const struct cache_layout *layout = layout_of(heap, chunk);
    if (layout == NULL)
        return false;
    uint64_t bytes = chunk_size(heap, chunk), chunks = 1, torn = 0;
    for (uint64_t bin = 0; bin < SMALL_BINS; bin++) {
        uint16_t count = 0;
        memory_read(heap->memory, chunk + 2 * heap->word + bin * layout->count_bytes, &count,
                    layout->count_bytes);
        count = layout->counts_room ? (uint16_t)(heap->settings.cache_count - count) : count;
        if (count > heap->settings.cache_count)
            return false;
        torn += (count == 0) != (first_link(heap, layout, chunk, bin) == 0);
        bytes += count * (4 * heap->word + bin * CHUNK_ALIGNMENT);
        chunks += count;
    }
    if (torn > MAX_TORN_BINS)
        return false;
    heap->cache_bytes += bytes;
    heap->cache_chunks += chunks;
    g_array_append_val(heap->caches, chunk);
    return true;
}

static size_t find_distances(const struct glibc_heap *heap, const struct region *libc,
                             uint64_t *distances)
{
    uint64_t mask = UINT64_MAX >> (64 - 8 * heap->word);
    size_t count = 0;
    for (uint64_t at = libc->start - GOT_BYTES;
         at < libc->start + GOT_BYTES && count < MAX_DISTANCES; at += heap->word) {
        uint64_t word = memory_word(heap->memory, at);
        uint64_t distance = (CPU_LOCALS_ARE_ABOVE ? word : -word) & mask;
        distances[count] = CPU_LOCALS_ARE_ABOVE ? distance : -distance;
        count += distance > 0 && distance < MAX_DISTANCE && distance % heap->word == 0;
    }
    return count;
}

void glibc_find_caches(struct glibc_heap *heap, const struct region *libc)
{
    g_autoptr(GHashTable) threads =
        find_thread_pointers(heap->memory, heap->source->map, heap->source->threads);
    uint64_t distances[MAX_DISTANCES];
    size_t count = find_distances(heap, libc, distances);
    GHashTableIter each;
    g_hash_table_iter_init(&each, threads);
    for (void *thread; g_hash_table_iter_next(&each, &thread, NULL);) {
        for (size_t i = 0; i < count; i++) {
            uint64_t block = memory_word(heap->memory, GPOINTER_TO_SIZE(thread) + distances[i]);
            if (block != 0 && block % CHUNK_ALIGNMENT == 0 &&
                add_cache(heap, block - 2 * heap->word))
                break;
        }
    }
}

bool glibc_list_caches(const struct glibc_heap *heap, GArray *spans)
{
    for (size_t i = 0; i < heap->caches->len; i++) {
        uint64_t chunk = g_array_index(heap->caches, uint64_t, i);
        const struct cache_layout *layout = layout_of(heap, chunk);
        g_array_append_vals(spans, &(struct span){chunk, chunk + chunk_size(heap, chunk)}, 1);
        for (uint64_t bin = 0; layout != NULL && bin < layout->bins; bin++) {
            uint64_t link = first_link(heap, layout, chunk, bin);
            if (!glibc_list_chain(heap, &link, 2 * heap->word, UINT64_MAX, spans))
                return false;
        }
    }
    return true;
}
