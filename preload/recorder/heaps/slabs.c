#include "preload/recorder/heaps/slabs.h"

#include <inttypes.h>

#include "common/system/registers.h"
#include "preload/recorder/heaps/slab_state.h"

enum {
    MAX_SLOTS = 1 << 16,
    STEPS_PER_CHECK = 1024,
    FAULTS_PER_THREAD = 256, /* a cache's blocks move in batches of up to about this many */
    STATE_NS_PER_MIB = 100000,
};

bool slabs_go_on(struct slab_heap *heap, uint64_t other_bytes)
{
    if (++heap->steps % STEPS_PER_CHECK != 0 || heap->walk->outcome != WALK_SOUND)
        return heap->walk->outcome == WALK_SOUND;
    if (heap_source_is_late(heap->source))
        return heap_walk_fail(heap->walk, WALK_NO_ROOM, "it takes too long");
    return heap_walk_has_room(heap->source, heap->walk,
                              other_bytes + heap->slabs->len * sizeof(struct slab) +
                                  heap->no_block->len * sizeof(uint64_t));
}

void slabs_fault(struct slab_heap *heap, const char *what, uint64_t address)
{
    if (heap->faults++ == 0)
        heap->first_fault = g_strdup_printf("%s at 0x%" PRIx64, what, address);
}

static bool is_possible(uint64_t start, uint64_t end)
{
    return start > 0 && start < end && end < TRACE_ADDRESS_LIMIT &&
           (start | end) % page_bytes() == 0;
}

struct slab *slabs_add(struct slab_heap *heap, struct slab slab)
{
    if (!is_possible(slab.start, slab.end) || slab.first < slab.start || slab.first >= slab.end ||
        slab.slot_bytes == 0 || slab.slots == 0 || slab.slots > MAX_SLOTS ||
        slab.used > slab.slots || slab.slots > (slab.end - slab.first) / slab.slot_bytes) {
        slabs_fault(heap, "a slab has impossible figures", slab.start);
        return NULL;
    }
    slab.first_word = heap->no_block->len;
    g_array_set_size(heap->no_block, heap->no_block->len + (slab.slots + 63) / 64);
    g_array_append_val(heap->slabs, slab);
    return &g_array_index(heap->slabs, struct slab, heap->slabs->len - 1);
}

void slabs_add_span(struct slab_heap *heap, GArray *spans, uint64_t start, uint64_t size_bytes)
{
    if (is_possible(start, start + size_bytes))
        spans_add(spans, (struct span){start, start + size_bytes});
    else
        slabs_fault(heap, "a run of pages has impossible figures", start);
}

static int compare_slabs(const void *left, const void *right)
{
    const struct slab *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void slabs_sort(struct slab_heap *heap)
{
    GArray *lists[] = {heap->dirty, heap->purgeable, heap->clean, heap->tables};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        spans_join(lists[i]);
    g_array_sort(heap->slabs, compare_slabs);
    struct slab *all = (void *)heap->slabs->data;
    guint kept = 0;
    for (size_t i = 0; i < heap->slabs->len; i++) {
        struct span pages = {all[i].start, all[i].end};
        if ((kept > 0 && all[kept - 1].end > pages.start) || spans_meet(heap->dirty, pages) ||
            spans_meet(heap->clean, pages))
            slabs_fault(heap, "two runs of pages overlap", pages.start);
        else
            all[kept++] = all[i];
    }
    g_array_set_size(heap->slabs, kept);
}

static int compare_with_slab(const void *address, const void *element)
{
    const struct slab *slab = element;
    return (*(const uint64_t *)address >= slab->end) - (*(const uint64_t *)address < slab->start);
}

struct slab *slabs_find(const struct slab_heap *heap, uint64_t address)
{
    return heap->slabs->len > 0 ? bsearch(&address, heap->slabs->data, heap->slabs->len,
                                          sizeof(struct slab), compare_with_slab)
                                : NULL;
}

static uint64_t *word_of(const struct slab_heap *heap, const struct slab *slab, uint64_t index)
{
    return &g_array_index(heap->no_block, uint64_t, slab->first_word + index / 64);
}

/* Returns false if no slot starts there, or it was marked before. So a list with a cycle ends. */
static bool mark(struct slab_heap *heap, const struct slab *slab, uint64_t address)
{
    uint64_t offset = address - slab->first, index = offset / slab->slot_bytes;
    uint64_t bit = UINT64_C(1) << index % 64;
    if (index >= slab->slots || offset % slab->slot_bytes != 0 ||
        (*word_of(heap, slab, index) & bit))
        return false;
    *word_of(heap, slab, index) |= bit;
    return true;
}

bool slabs_mark_cached(struct slab_heap *heap, uint64_t address, uint64_t slot_bytes)
{
    struct slab *slab = slabs_find(heap, address);
    if (slab == NULL || (slot_bytes != 0 && slab->slot_bytes != slot_bytes) ||
        slab->cached + slab->own >= slab->used || !mark(heap, slab, address)) {
        slabs_fault(heap, "a cache holds what is not a block of its size", address);
        return false;
    }
    slab->cached++;
    return true;
}

void slabs_mark_cached_list(struct slab_heap *heap, uint64_t link, uint64_t slot_bytes)
{
    while (link != 0 && !heap->source->skips_caches && slabs_go_on(heap, 0) &&
           slabs_mark_cached(heap, link, slot_bytes))
        link = memory_word(heap->memory, link);
}

void slabs_mark_own(struct slab_heap *heap, uint64_t address)
{
    struct slab *slab = slabs_find(heap, address);
    if (slab != NULL && slab->cached + slab->own < slab->used)
        slab->own += mark(heap, slab, address - (address - slab->first) % slab->slot_bytes);
}

void slab_mark_free(struct slab_heap *heap, struct slab *slab, uint32_t index, uint64_t bits)
{
    if (!heap->finds_blocks || index >= slab->slots)
        return;
    bits &= ~*word_of(heap, slab, index) & (UINT64_MAX >> (64 - MIN(slab->slots - index, 64)));
    *word_of(heap, slab, index) |= bits;
    slab->free += (uint32_t)__builtin_popcountll(bits);
}

void slab_mark_free_from(struct slab_heap *heap, struct slab *slab, uint32_t index)
{
    for (; heap->finds_blocks && index < slab->slots; index = (index | 63) + 1)
        slab_mark_free(heap, slab, index & ~63U, UINT64_MAX << index % 64);
}

void slab_mark_free_list(struct slab_heap *heap, struct slab *slab, uint64_t link)
{
    for (; heap->finds_blocks && link != 0; link = memory_word(heap->memory, link)) {
        if (!mark(heap, slab, link)) {
            slabs_fault(heap, "a slab's list of free blocks is broken", slab->start);
            return;
        }
        slab->free++;
    }
}

GArray *slabs_aligned_pages(const struct slab_heap *heap, uint64_t alignment)
{
    const struct map *map = heap->source->map;
    GArray *found = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (const struct region *at = map->regions; at < map->regions + map->count; at++) {
        struct span rest = {(at->start + alignment - 1) & -alignment, at->end};
        for (struct span held;
             region_may_be_heap(at) && memory_next_held(heap->memory, &rest, &held);)
            for (uint64_t page = (held.start + alignment - 1) & -alignment; page < held.end;
                 page += alignment)
                g_array_append_val(found, page);
    }
    return found;
}

static struct slab_heap *heap_new(const struct heap_source *source, struct heap_walk *walk)
{
    struct slab_heap *heap = g_new(struct slab_heap, 1);
    *heap = (struct slab_heap){
        .source = source,
        .memory = source->memory,
        .walk = walk,
        .slabs = g_array_new(FALSE, FALSE, sizeof(struct slab)),
        .dirty = spans_new(),
        .purgeable = spans_new(),
        .clean = spans_new(),
        .tables = spans_new(),
        .no_block = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
    };
    return heap;
}

static void heap_free(void *pointer)
{
    struct slab_heap *heap = pointer;
    GArray *arrays[] = {heap->slabs, heap->dirty,  heap->purgeable,
                        heap->clean, heap->tables, heap->no_block};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    g_free(heap->first_fault);
    g_free(heap);
}

void slabs_walk(slab_reader *read, const struct heap_source *source, struct heap_walk *walk)
{
    struct slab_heap *heap = walk->notes = heap_new(source, walk);
    walk->free_notes = heap_free;
    heap->finds_blocks = true;
    read(heap);
}

/* A thread that waits in a system call has left the allocator's data in order, or waits for one
 * that has not. */
static uint64_t excusable_faults(const GArray *threads)
{
    for (size_t i = 0; i < threads->len; i++)
        if (!g_array_index(threads, struct thread_registers, i).in_system_call)
            return FAULTS_PER_THREAD * (uint64_t)threads->len;
    return 0;
}

static void add_blocks(struct slab_heap *heap, const struct slab *slab)
{
    if (slab->free != slab->slots - slab->used)
        slabs_fault(heap, "a slab's free blocks differ from its count", slab->start);
    for (uint64_t i = 0; i < slab->slots; i++) {
        uint64_t start = slab->first + i * slab->slot_bytes;
        if (!(*word_of(heap, slab, i) >> i % 64 & 1))
            block_list_add(&heap->walk->blocks, (struct span){start, start + slab->slot_bytes});
    }
}

static void add_mappings(struct heap_walk *walk, const GArray *spans)
{
    for (size_t i = 0; i < spans->len; i++) {
        struct span span = g_array_index(spans, struct span, i);
        struct heap_mapping mapping = {.start = span.start, .end = span.end};
        g_array_append_val(walk->mappings, mapping);
    }
}

void slabs_finish(const struct heap_source *source, struct heap_walk *walk)
{
    struct slab_heap *heap = walk->notes;
    g_autoptr(GArray) areas = g_array_copy(heap->dirty);
    heap->source = source;
    walk->slabs = spans_new();
    g_array_append_vals(areas, heap->clean->data, heap->clean->len);
    for (size_t i = 0; i < heap->slabs->len && slabs_go_on(heap, 0); i++) {
        const struct slab *slab = &g_array_index(heap->slabs, struct slab, i);
        add_blocks(heap, slab);
        struct span pages = {slab->start, slab->end};
        spans_add(areas, pages);
        g_array_append_val(walk->slabs, pages);
    }
    /* One break in a list hides many blocks, so the excuse must also be small beside the heap. */
    if (heap->faults >
        MIN(excusable_faults(source->threads), FAULTS_PER_THREAD + heap->slabs->len / 16))
        heap_walk_fail(walk, WALK_INCONSISTENT, "%s", heap->first_fault);
    spans_join(areas);
    add_mappings(walk, areas);
    add_mappings(walk, heap->tables);
    walk->state.slab_state = slab_state_new(heap);
    g_clear_pointer(&walk->notes, heap_free);
}

/* The tables that are read grow with the heap, as does the rest of a snapshot's cost. */
void slabs_read_state(slab_reader *read, const struct heap_source *source, struct heap_state *state)
{
    struct heap_source longer = *source;
    if (source->deadline_ns != 0)
        longer.deadline_ns += (int64_t)(spans_bytes(source->runs) >> 20) * STATE_NS_PER_MIB;
    struct heap_walk *walk = heap_walk_new("");
    struct slab_heap *heap = heap_new(&longer, walk);
    read(heap);
    if (walk->outcome == WALK_SOUND)
        state->slab_state = slab_state_new(heap);
    heap_free(heap);
    heap_walk_free(walk);
}
