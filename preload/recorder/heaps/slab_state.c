#include "preload/recorder/heaps/slab_state.h"

/* Above this, each power of two is one class: some allocators have any number of sizes there. */
enum { LARGEST_EXACT_BYTES = 256 << 10 };

static uint64_t resident_bytes(const struct slab_heap *heap, const GArray *spans)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < spans->len; i++)
        bytes += spans_overlap(heap->source->runs, g_array_index(spans, struct span, i));
    return bytes;
}

static int compare_sizes(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    size_t a = GPOINTER_TO_SIZE(left), b = GPOINTER_TO_SIZE(right);
    return (a > b) - (a < b);
}

static void count_slab(GTree *classes, const struct slab *slab, uint64_t resident)
{
    uint64_t size = slab->slot_bytes, blocks = slab->used - slab->cached - slab->own;
    size = size <= LARGEST_EXACT_BYTES ? size : UINT64_C(1) << g_bit_storage(size - 1);
    struct trace_size_class *class = g_tree_lookup(classes, GSIZE_TO_POINTER(size));
    if (class == NULL) {
        class = g_new0(struct trace_size_class, 1);
        g_tree_insert(classes, GSIZE_TO_POINTER(size), class);
    }
    class->size_bytes = size;
    class->slabs++;
    class->slab_bytes += slab->end - slab->start;
    class->resident_bytes += resident;
    class->slots += slab->slots;
    class->blocks += blocks;
    class->live_bytes += blocks * slab->slot_bytes;
    class->cached_blocks += slab->cached;
}

static gboolean list_class(void *size G_GNUC_UNUSED, void *class, void *classes)
{
    g_array_append_vals(classes, class, 1);
    return ((GArray *)classes)->len == TRACE_MAX_SIZE_CLASSES;
}

struct trace_slab_state *slab_state_new(const struct slab_heap *heap)
{
    struct trace_slab_state *state = slab_state_empty();
    g_autoptr(GTree) classes = g_tree_new_full(compare_sizes, NULL, NULL, g_free);
    for (size_t i = 0; i < heap->slabs->len; i++) {
        const struct slab *slab = &g_array_index(heap->slabs, struct slab, i);
        struct span pages = {slab->start, slab->end};
        state->allocated_bytes += slab->used * slab->slot_bytes;
        state->active_bytes += slab->end - slab->start;
        state->cache_bytes += slab->cached * slab->slot_bytes;
        spans_add(state->pages[slab->used > slab->cached + slab->own ? TRACE_SLAB_PAGES_USED
                                                                     : TRACE_SLAB_PAGES_CACHED],
                  pages);
        count_slab(classes, slab, spans_overlap(heap->source->runs, pages));
    }
    g_tree_foreach(classes, list_class, state->classes);
    GArray *free_pages = state->pages[TRACE_SLAB_PAGES_FREE];
    g_array_append_vals(free_pages, heap->dirty->data, heap->dirty->len);
    g_array_append_vals(free_pages, heap->clean->data, heap->clean->len);
    spans_join(free_pages);
    state->dirty_bytes = spans_bytes(heap->dirty);
    state->purge_bytes = resident_bytes(heap, heap->purgeable);
    state->caches = heap->caches;
    return state;
}
