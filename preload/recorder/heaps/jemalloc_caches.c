/* Finds jemalloc's thread caches. Each has a bin for each size class, and one block of jemalloc's
 * own that holds the bins' stacks of pointers, one after another. */
#include "preload/recorder/heaps/jemalloc.h"
#include "preload/recorder/snapshot/thread_descriptors.h"

enum {
    MAX_BINS = 80,
    LEAST_STACKS_ALIGNMENT = 16,
    MAX_THREAD_LOCAL_BYTES = 64 << 10,
    MAX_STACK_BYTES = UINT16_MAX,
    OLD_LARGE_STACK_BYTES = 20 * 8,
    OLD_MAX_GAP_BYTES = 256, /* between the small bins and the large */
};

#define STACKS_START UINT64_C(0x7a7a7a7a7a7a7a7a)

/* In 5.3. The marks are the low bits of addresses, and the stack grows down from `empty`. */
struct bin {
    uint64_t head, requests;
    uint16_t low_water, full, empty;
};

/* In 5.2. The stack grows down from `end`. */
struct old_bin {
    int32_t low_water, count;
    uint64_t requests, end;
};

static void mark_stack(const struct jemalloc *jemalloc, unsigned class, struct span stack)
{
    struct slab_heap *heap = jemalloc->heap;
    for (uint64_t at = stack.start; at < stack.end && slabs_go_on(heap, 0); at += sizeof at)
        slabs_mark_cached(heap, memory_word(heap->memory, at),
                          jemalloc_class_bytes(jemalloc, class));
}

/* A bin that is turned off does not carry on where the last one ended. */
static bool read_bins(const struct jemalloc *jemalloc, uint64_t bins)
{
    struct memory *memory = jemalloc->heap->memory;
    struct bin bin;
    memory_read(memory, bins, &bin, sizeof bin);
    uint64_t start = bin.head - (uint16_t)(bin.head - bin.full);
    if (bin.full == bin.empty || start % LEAST_STACKS_ALIGNMENT != sizeof start ||
        (uint16_t)(bin.empty - bin.full) < bin.head - start ||
        memory_word(memory, start - sizeof start) != STACKS_START)
        return false;
    slabs_mark_own(jemalloc->heap, start);
    for (unsigned class = 0; class < MAX_BINS; class ++) {
        memory_read(memory, bins + class * sizeof bin, &bin, sizeof bin);
        uint64_t end = start + (uint16_t)(bin.empty - bin.full);
        if (bin.full != (uint16_t)start || bin.head < start || bin.head > end)
            continue;
        mark_stack(jemalloc, class, (struct span){bin.head, end});
        start = end;
    }
    return true;
}

static bool follows(struct old_bin bin, uint64_t last_end)
{
    return bin.end - last_end - 1 < MAX_STACK_BYTES && bin.end % sizeof bin.end == 0 &&
           bin.count >= 0 && bin.low_water >= -1 && bin.low_water <= bin.count &&
           (uint64_t)bin.count * sizeof bin.end <= bin.end - last_end;
}

static struct old_bin old_bin_at(const struct jemalloc *jemalloc, uint64_t address)
{
    struct old_bin bin;
    memory_read(jemalloc->heap->memory, address, &bin, sizeof bin);
    return bin;
}

/* The small classes are those below four pages. The large ones' bins come a little later. */
static bool read_old_bins(const struct jemalloc *jemalloc, uint64_t at)
{
    struct old_bin bins[MAX_BINS];
    const struct slab *own = slabs_find(jemalloc->heap, old_bin_at(jemalloc, at).end);
    uint64_t last_end = own != NULL ? own->first : 0;
    unsigned count = 0;
    if (own == NULL || own->slot_bytes < MAX_BINS * sizeof at)
        return false;
    last_end += (old_bin_at(jemalloc, at).end - own->first) / own->slot_bytes * own->slot_bytes;
    for (; count < MAX_BINS && jemalloc_class_bytes(jemalloc, count) < 4 * jemalloc->page;
         at += sizeof *bins) {
        bins[count] = old_bin_at(jemalloc, at);
        if (!follows(bins[count], last_end))
            return false;
        last_end = bins[count++].end;
    }
    for (uint64_t end = at + OLD_MAX_GAP_BYTES;
         at < end && old_bin_at(jemalloc, at).end != last_end + OLD_LARGE_STACK_BYTES;)
        at += sizeof at;
    for (; count < MAX_BINS; at += sizeof *bins) {
        bins[count] = old_bin_at(jemalloc, at);
        if (bins[count].end != last_end + OLD_LARGE_STACK_BYTES || !follows(bins[count], last_end))
            break;
        last_end = bins[count++].end;
    }
    slabs_mark_own(jemalloc->heap, bins[0].end);
    for (unsigned class = 0; class < count; class ++)
        mark_stack(jemalloc, class,
                   (struct span){bins[class].end - (uint64_t)bins[class].count * sizeof at,
                                 bins[class].end});
    return true;
}

static bool read_cache(const struct jemalloc *jemalloc, uint64_t bins)
{
    bool found = jemalloc->is_5_2 ? read_old_bins(jemalloc, bins) : read_bins(jemalloc, bins);
    jemalloc->heap->caches += found;
    return found;
}

/* A descriptor has the next one, the one before, and its bins. */
static void follow_ring(const struct jemalloc *jemalloc, uint64_t descriptor, GHashTable *seen)
{
    struct memory *memory = jemalloc->heap->memory;
    for (uint64_t next; descriptor != 0 && g_hash_table_add(seen, GSIZE_TO_POINTER(descriptor));
         descriptor = next) {
        next = memory_word(memory, descriptor);
        if (memory_word(memory, next + sizeof next) != descriptor ||
            !read_cache(jemalloc, memory_word(memory, descriptor + 2 * sizeof next)))
            return;
    }
}

/* A build without statistics keeps no lists, but a thread's cache is among its variables. */
static void search_threads(const struct jemalloc *jemalloc)
{
    const struct heap_source *source = jemalloc->heap->source;
    g_autoptr(GHashTable) threads =
        find_thread_pointers(source->memory, source->map, source->threads);
    GHashTableIter each;
    g_hash_table_iter_init(&each, threads);
    for (void *thread; g_hash_table_iter_next(&each, &thread, NULL);) {
        uint64_t own = GPOINTER_TO_SIZE(thread) & -sizeof own;
        struct span locals = thread_locals(own, MAX_THREAD_LOCAL_BYTES);
        uint64_t step = locals.start == own ? sizeof own : -sizeof own; /* nearest first */
        for (uint64_t at = own; at >= locals.start && at <= locals.end &&
                                slabs_go_on(jemalloc->heap, 0) && !read_cache(jemalloc, at);)
            at += step;
    }
}

void jemalloc_read_caches(const struct jemalloc *jemalloc)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < jemalloc->pairs->len && slabs_go_on(jemalloc->heap, 0); i++)
        follow_ring(jemalloc, g_array_index(jemalloc->pairs, uint64_t, i), seen);
    if (jemalloc->heap->caches == 0)
        search_threads(jemalloc);
}
