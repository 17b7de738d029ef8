/* Finds the pages of mimalloc 2.0.9 to 2.4, in a 64-bit process.
 *
 * Its memory is in *segments*, which are aligned to their usual size. Each starts with a header
 * that has an entry for each *slice*. A run of slices is free, or is what mimalloc calls a page,
 * which is a slab here. Secure and debug builds have larger entries, and are not recognised.
 */
#include <inttypes.h>

#include "preload/recorder/heaps/slabs.h"

enum {
    SEGMENT_BYTES = 32 << 20,
    SLICE_BYTES = 64 << 10,
    SLICES = SEGMENT_BYTES / SLICE_BYTES,
    MAX_ENTRY_BYTES = 96,
    REMOTE_FLAGS = 3,
};

#define OLD_HUGE_BYTES (UINT64_C(2) << 30) /* stands for any size from there up */

/* The offsets of fields. In a segment, `counts` is where five words start: its slices, those of its
 * header, its kind, its entries and its thread. The entries follow them. */
static const struct layout {
    uint64_t used_pages, counts;
    uint64_t entry_bytes, local_free, remote_free;
    uint64_t delayed_free; /* in a thread's heap */
} layouts[] = {
    {208, 224, 80, 32, 40, 2840}, /* to 2.1.2 */
    {208, 224, 96, 24, 56, 8},    /* to 2.1.7 */
    {216, 248, 96, 24, 56, 8},
};

struct counts {
    uint64_t slices, header_slices, kind, entries, thread;
};

/* A run of slices, as its first entry describes it. */
struct page {
    struct span span;
    uint64_t block_bytes; /* 0 if it is free */
    uint64_t first;       /* 0 where the entry does not say */
    uint64_t free, local_free, remote_free, heap;
    uint32_t capacity, reserved, used;
};

struct mimalloc {
    struct slab_heap *heap;
    const struct layout *layout; /* once a segment has been found */
    GArray *pages;               /* those in use */
    GArray *owned;               /* struct span: free pages in segments that a thread owns */
    uint64_t owner;
    bool has_several_owners;
    uint64_t torn; /* a segment whose entries fit no layout, or 0 */
};

static uint64_t field(const uint8_t *entry, size_t offset, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, entry + offset, size);
    return value;
}

static struct page read_page(struct memory *memory, const struct layout *layout, uint64_t segment,
                             uint64_t index)
{
    uint8_t entry[MAX_ENTRY_BYTES];
    bool is_old = layout == layouts;
    memory_read(memory,
                segment + layout->counts + sizeof(struct counts) + index * layout->entry_bytes,
                entry, layout->entry_bytes);
    uint64_t start = segment + index * SLICE_BYTES;
    struct page page = {
        .span = {start, start + (field(entry, 4, 4) == 0 ? field(entry, 0, 4) * SLICE_BYTES : 0)},
        .capacity = field(entry, 10, 2),
        .reserved = field(entry, 12, 2),
        .free = field(entry, 16, 8),
        .used = is_old ? field(entry, 24, 4) : field(entry, 32, 2),
        .block_bytes = is_old ? field(entry, 28, 4) : field(entry, 40, 8),
        .first = is_old ? 0 : field(entry, 48, 8),
        .local_free = field(entry, layout->local_free, 8),
        .remote_free = field(entry, layout->remote_free, 8) & ~(uint64_t)REMOTE_FLAGS,
        .heap = field(entry, layout->remote_free + 8, 8),
    };
    if (is_old && page.block_bytes == OLD_HUGE_BYTES)
        page.block_bytes = page.span.end - start;
    return page;
}

static bool is_header(const struct counts *counts)
{
    return counts->header_slices - 1 < 2 && counts->kind <= 1 &&
           counts->slices > counts->header_slices && counts->slices <= UINT32_MAX &&
           (counts->kind == 1 || counts->slices == SLICES) &&
           counts->entries == MIN(counts->slices, SLICES);
}

/* Appends its runs of slices, and returns whether they fill it exactly. */
static bool read_runs(struct memory *memory, const struct layout *layout, uint64_t segment,
                      const struct counts *counts, GArray *runs)
{
    uint64_t index = counts->header_slices;
    g_array_set_size(runs, 0);
    while (index < counts->entries) {
        struct page page = read_page(memory, layout, segment, index);
        uint64_t size = page.span.end - page.span.start;
        if (size == 0 || page.block_bytes > size)
            return false;
        g_array_append_val(runs, page);
        index += size / SLICE_BYTES;
    }
    return index == counts->slices;
}

static void add_free(struct slab_heap *heap, struct span span, GArray *purgeable)
{
    slabs_add_span(heap, heap->clean, span.start, span.end - span.start);
    for (struct span held; memory_next_held(heap->memory, &span, &held);) {
        spans_add(heap->dirty, held);
        spans_add(purgeable, held);
    }
}

static void add_runs(struct mimalloc *mimalloc, const GArray *runs, uint64_t owner)
{
    mimalloc->has_several_owners |= owner != 0 && mimalloc->owner != 0 && owner != mimalloc->owner;
    mimalloc->owner = owner != 0 ? owner : mimalloc->owner;
    for (size_t i = 0; i < runs->len; i++) {
        struct page page = g_array_index(runs, struct page, i);
        if (page.block_bytes > 1)
            g_array_append_val(mimalloc->pages, page);
        else
            add_free(mimalloc->heap, page.span,
                     owner != 0 ? mimalloc->owned : mimalloc->heap->purgeable);
    }
}

/* Returns where the next segment may start. A freed one keeps its header until it is purged, and a
 * later segment may lie in what it covered, so it is taken to end by `next`. */
static uint64_t add_segment(struct mimalloc *mimalloc, uint64_t segment, uint64_t next)
{
    struct slab_heap *heap = mimalloc->heap;
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(struct page));
    bool has_header = false;
    for (const struct layout *layout = layouts; layout < layouts + G_N_ELEMENTS(layouts);
         layout++) {
        struct counts counts;
        memory_read(heap->memory, segment + layout->counts, &counts, sizeof counts);
        if ((mimalloc->layout != NULL && layout != mimalloc->layout) || !is_header(&counts))
            continue;
        has_header = true;
        uint64_t end = segment + counts.slices * SLICE_BYTES;
        if (memory_word(heap->memory, segment + layout->used_pages) == 0 && counts.thread == 0) {
            add_free(heap, (struct span){segment, MIN(end, next)}, heap->purgeable);
            return segment;
        }
        if (!read_runs(heap->memory, layout, segment, &counts, runs))
            continue;
        mimalloc->layout = layout;
        slabs_add_span(heap, heap->tables, segment, counts.header_slices * SLICE_BYTES);
        add_runs(mimalloc, runs, counts.thread);
        return end;
    }
    if (has_header)
        mimalloc->torn = segment;
    return segment;
}

/* Up to 2.1.2 a page does not say where its blocks start, and 2.0.9 has a rule of its own. */
static uint64_t old_first(const struct page *page, bool is_2_0)
{
    uint64_t size = page->block_bytes;
    return page->span.start + (is_2_0        ? (size <= 1024 ? 384 : 0)
                               : size <= 64  ? 3 * size
                               : size <= 512 ? size
                                             : 0);
}

static bool fits_rule(const struct page *page, bool is_2_0)
{
    uint64_t first = old_first(page, is_2_0);
    return page->reserved == (page->span.end - first) / page->block_bytes &&
           (page->free == 0 || (page->free - first) % page->block_bytes == 0);
}

static void add_pages(const struct mimalloc *mimalloc)
{
    struct slab_heap *heap = mimalloc->heap;
    const struct page *pages = (const void *)mimalloc->pages->data,
                      *end = pages + mimalloc->pages->len;
    int64_t votes_for_2_0 = 0;
    for (const struct page *page = pages; page < end; page++)
        votes_for_2_0 += fits_rule(page, true) - fits_rule(page, false);
    for (const struct page *page = pages; page < end && slabs_go_on(heap, 0); page++) {
        struct slab *slab = slabs_add(
            heap, (struct slab){.start = page->span.start,
                                .end = page->span.end,
                                .first = page->first != 0 ? page->first
                                                          : old_first(page, votes_for_2_0 > 0),
                                .slot_bytes = page->block_bytes,
                                .slots = page->reserved,
                                .used = page->used});
        if (slab == NULL)
            continue;
        slab_mark_free_from(heap, slab, page->capacity);
        slab_mark_free_list(heap, slab, page->free);
        slab_mark_free_list(heap, slab, page->local_free);
    }
}

/* Blocks that another thread freed wait for their owner, on their page or in its heap. */
static void mark_remote_frees(const struct mimalloc *mimalloc)
{
    struct slab_heap *heap = mimalloc->heap;
    g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < mimalloc->pages->len && slabs_go_on(heap, 0); i++) {
        const struct page *page = &g_array_index(mimalloc->pages, struct page, i);
        slabs_mark_cached_list(heap, page->remote_free, page->block_bytes);
        if (page->heap == 0 || !g_hash_table_add(owners, GSIZE_TO_POINTER(page->heap)))
            continue;
        slabs_mark_cached_list(
            heap, memory_word(heap->memory, page->heap + mimalloc->layout->delayed_free), 0);
    }
    heap->caches = g_hash_table_size(owners);
}

static void read_heap(struct slab_heap *heap)
{
    g_autoptr(GArray) pages = g_array_new(FALSE, FALSE, sizeof(struct page));
    g_autoptr(GArray) starts = slabs_aligned_pages(heap, SEGMENT_BYTES);
    g_autoptr(GArray) owned = spans_new();
    struct mimalloc mimalloc = {.heap = heap, .pages = pages, .owned = owned};
    const uint64_t *start = (const void *)starts->data;
    uint64_t from = 0;
    for (size_t i = 0; i < starts->len && slabs_go_on(heap, pages->len * sizeof(struct page)); i++)
        if (start[i] >= from)
            from =
                add_segment(&mimalloc, start[i], i + 1 < starts->len ? start[i + 1] : UINT64_MAX);
    if (mimalloc.layout == NULL) {
        heap_walk_fail(
            heap->walk, mimalloc.torn != 0 ? WALK_UNSUPPORTED : WALK_ABSENT,
            "no segment of a 64-bit mimalloc 2.0.9 to 2.4 was found; versions 1 and 3 and "
            "secure and debug builds cannot be walked");
        return;
    }
    if (mimalloc.torn != 0 && heap->finds_blocks)
        heap_walk_fail(heap->walk, WALK_INCONSISTENT,
                       "the pages of the segment at 0x%" PRIx64 " do not fill it", mimalloc.torn);
    /* mi_collect purges what no thread owns, and after 2.1.2 what the thread that calls it does. */
    if (mimalloc.layout != layouts && !mimalloc.has_several_owners)
        g_array_append_vals(heap->purgeable, owned->data, owned->len);
    add_pages(&mimalloc);
    slabs_sort(heap);
    mark_remote_frees(&mimalloc);
}

const struct walker mimalloc_walker = {.read_slabs = read_heap};
