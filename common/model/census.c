#include "common/model/census.h"

#include "common/model/glibc.h"
#include "common/model/pymalloc.h"
#include "common/model/sample.h"
#include "common/model/slab_pages.h"

struct count {
    struct census *census;
    const struct process *process;
    GHashTable *heap_indexes; /* segment to its place in `heaps`, plus one */
    uint64_t fresh_bytes;     /* private to a child, yet no copy of its parent's */
    struct sample *sample;    /* or NULL */
    struct arena_estimate arenas;
    uint64_t slab_pinned_bytes; /* on pages with no block */
};

static bool is_accessible(const struct piece *piece)
{
    return piece->region->flags & RANGE_ACCESS;
}

static uint64_t segment_id(const struct piece *piece)
{
    return piece->segment != NULL ? piece->segment->id : 0;
}

/* A sample has too few blocks to be set against the allocator's pages. */
static bool is_in_slabs(const struct count *count, uint64_t start, uint64_t end)
{
    return count->sample == NULL &&
           slab_pages_meet(count->census->slab_state, (struct span){start, end});
}

static bool is_heap_of_blocks(struct count *count, struct piece *piece)
{
    bool is_bss = piece->type == MEMORY_MODULE && !(piece->region->flags & TRACE_REGION_FILE);
    if (!is_accessible(piece) ||
        (piece->type != MEMORY_HEAP && piece->type != MEMORY_ANONYMOUS && !is_bss))
        return false;
    struct sweep *sweep = &count->census->sweep;
    bool has_block = sweep_has_block(sweep, piece->start, piece->end);
    if (has_block && piece->type != MEMORY_HEAP &&
        pymalloc_pass_objects(sweep, count->arenas.rate, piece->end))
        return false;
    if (!has_block && !is_in_slabs(count, piece->start, piece->end) &&
        glibc_stated_heap(count->census->malloc_state, piece->start, piece->end) == NULL)
        return piece->type == MEMORY_HEAP && piece->segment != NULL && piece->segment->holds_blocks;
    piece->type = MEMORY_HEAP;
    if (piece->segment != NULL && !is_bss) {
        piece->segment->type = MEMORY_HEAP;
        piece->segment->holds_blocks = true;
    }
    return true;
}

static void count_other(struct count *count, const struct piece *piece)
{
    uint64_t *ledger = count->census->ledger;
    uint64_t resident = piece->usage.resident, anonymous = piece->usage.anonymous;
    bool by_program = piece->segment != NULL && piece->segment->origin == SEGMENT_BY_PROGRAM;
    switch (piece->type) {
    case MEMORY_HEAP:
        /* No block was seen in it: the program's own use of brk, or the allocator's tables. glibc
         * keeps none outside its arenas. */
        if (by_program)
            ledger[LEDGER_MAPPED] += resident;
        else if (count->process->blocks_known && count->census->malloc_state == NULL &&
                 count->sample == NULL)
            ledger[LEDGER_OTHER] += resident;
        else
            ledger[LEDGER_UNKNOWN] += resident;
        break;
    case MEMORY_ANONYMOUS:
        ledger[LEDGER_MAPPED] += resident;
        break;
    case MEMORY_MODULE:
        anonymous = is_committed(piece->region->flags) ? resident : anonymous;
        ledger[LEDGER_STATIC] += anonymous;
        ledger[LEDGER_FILE] += resident - anonymous;
        break;
    case MEMORY_FILE:
        ledger[LEDGER_MAPPED] += anonymous;
        ledger[LEDGER_FILE] += resident - anonymous;
        break;
    case MEMORY_STACK:
        ledger[LEDGER_STACK] += resident;
        break;
    case MEMORY_SHARED:
        ledger[LEDGER_SHARED] += resident;
        break;
    default:
        ledger[LEDGER_OTHER] += resident;
    }
    sweep_other(&count->census->sweep, piece->start, piece->end, segment_id(piece));
    /* A page of a shared mapping that one process alone has touched counts as private. */
    bool can_be_copied = piece->inherited && !(piece->region->flags & TRACE_REGION_SHARED);
    count->fresh_bytes += can_be_copied ? 0 : piece->usage.private_dirty;
}

/* Pages are read after the totals, so a busy process may have lost some that those count. */
static void count_contents(struct count *count, const struct heap_summary *heap,
                           uint64_t seen_bytes)
{
    uint64_t *ledger = count->census->ledger;
    const struct heap_contents *contents = &heap->contents;
    if (count->census->pages_known) {
        ledger[LEDGER_LIVE] += contents->live_bytes;
        ledger[LEDGER_PADDING] += contents->padding_bytes;
        ledger[LEDGER_PINNED] += contents->pinned_bytes;
        ledger[LEDGER_RELEASABLE] += contents->releasable_bytes;
        seen_bytes += contents->live_bytes + contents->padding_bytes + contents->pinned_bytes +
                      contents->releasable_bytes;
    }
    ledger[LEDGER_UNKNOWN] += heap->resident_bytes - MIN(seen_bytes, heap->resident_bytes);
}

/* A segment with parts unmapped or reserved is swept in several stretches. */
static void summarise(struct count *count, const struct segment *segment,
                      const struct heap_summary *part)
{
    GArray *heaps = count->census->heaps;
    guint place = GPOINTER_TO_UINT(g_hash_table_lookup(count->heap_indexes, segment));
    if (place == 0) {
        g_array_append_vals(heaps, part, 1);
        g_hash_table_insert(count->heap_indexes, (void *)segment, GUINT_TO_POINTER(heaps->len));
        return;
    }
    struct heap_summary *all = &g_array_index(heaps, struct heap_summary, place - 1);
    all->size_bytes += part->size_bytes;
    all->resident_bytes += part->resident_bytes;
    all->huge_page_bytes += part->huge_page_bytes;
    all->arena_top_bytes += part->arena_top_bytes;
    all->contents.live_blocks += part->contents.live_blocks;
    all->contents.requested_bytes += part->contents.requested_bytes;
    all->contents.pinned_bytes += part->contents.pinned_bytes;
    all->contents.releasable_bytes += part->contents.releasable_bytes;
    sample_merge(&all->picked, &part->picked);
    hole_totals_add(&all->contents.holes, &part->contents.holes);
}

static bool continues_heap(const struct piece *piece)
{
    return piece->segment != NULL && piece->segment == piece[-1].segment &&
           piece->start == piece[-1].end && is_accessible(piece) &&
           piece->segment->type == MEMORY_HEAP;
}

static void sweep_contents(struct count *count, const struct piece *first,
                           struct heap_summary *heap)
{
    struct sweep *sweep = &count->census->sweep;
    uint64_t start = heap->address, end = start + heap->size_bytes;
    if (first->of_pymalloc && (count->arenas.rate > 1 || count->sample != NULL)) {
        heap->contents = arena_estimate_add(&count->arenas, sweep, start, end, heap->segment_id);
        return;
    }
    if (count->sample == NULL) {
        heap->contents =
            (first->of_pymalloc ? pymalloc_sweep : sweep_heap)(sweep, start, end, heap->segment_id);
        return;
    }
    const struct trace_malloc_heap *stated =
        glibc_stated_heap(count->census->malloc_state, start, end);
    bool has_top = stated != NULL && stated->top < stated->end && stated->end >= end;
    heap->contents =
        sample_heap(count->sample, sweep, start, has_top ? stated->top : end, end, &heap->picked);
}

/* Returns the bytes that it has put in the ledger itself, as being neither pinned nor releasable.
 */
static uint64_t apply_slabs(struct count *count, struct heap_summary *heap)
{
    struct census *census = count->census;
    struct span range = {heap->address, heap->address + heap->size_bytes};
    if (!is_in_slabs(count, range.start, range.end))
        return 0;
    struct blockless_pages pages =
        slab_pages_divide(census->layout.snapshot, range, heap->contents.releasable_bytes);
    heap->contents.releasable_bytes = pages.releasable_bytes;
    heap->contents.pinned_bytes += pages.pinned_bytes;
    count->slab_pinned_bytes += pages.pinned_bytes;
    census->ledger[LEDGER_CACHED] += pages.cached_bytes;
    census->ledger[LEDGER_OTHER] += pages.table_bytes;
    return pages.cached_bytes + pages.table_bytes;
}

/* Counts the stretch of heap that starts with `first`, and returns the piece after it. */
static struct piece *count_heap(struct count *count, struct piece *first, const struct piece *end)
{
    struct census *census = count->census;
    struct region_usage usage = {0};
    uint64_t added_bytes = 0; /* resident, in ranges that were not inherited */
    struct piece *piece = first;
    do {
        piece->type = MEMORY_HEAP;
        piece->of_pymalloc = pymalloc_is_arena(count->process, piece->segment);
        region_usage_add(&usage, &piece->usage);
        added_bytes += piece->inherited ? 0 : piece->usage.resident;
    } while (++piece < end && continues_heap(piece));

    struct heap_summary heap = {
        .segment_id = segment_id(first),
        .address = first->start,
        .size_bytes = piece[-1].end - first->start,
        .resident_bytes = usage.resident,
        .huge_page_bytes = usage.huge,
    };
    sweep_contents(count, first, &heap);
    count_contents(count, &heap, first->of_pymalloc ? 0 : apply_slabs(count, &heap));
    census->largest_hole_bytes = MAX(census->largest_hole_bytes, heap.contents.holes.largest_bytes);
    uint64_t fresh_bytes =
        MAX(added_bytes, heap.contents.own_page_bytes +
                             heap.picked.own_page_bytes * count->process->heap.sampling.rate);
    count->fresh_bytes += MIN(fresh_bytes, usage.private_dirty);
    if (first->segment != NULL) {
        heap.arena_top_bytes =
            glibc_arena_top_bytes(count->process, first->segment, &heap.contents);
        summarise(count, first->segment, &heap);
    }
    return piece;
}

static void count_pieces(struct count *count)
{
    struct census *census = count->census;
    struct piece *pieces = (struct piece *)census->layout.pieces->data;
    for (size_t i = 0; i < census->layout.pieces->len;) {
        if (pieces[i].type == MEMORY_TRACER)
            i++;
        else if (is_heap_of_blocks(count, &pieces[i]))
            i = count_heap(count, &pieces[i], pieces + census->layout.pieces->len) - pieces;
        else
            count_other(count, &pieces[i++]);
    }
    sweep_finish(&census->sweep);
    census->ledger[LEDGER_UNKNOWN] += census->layout.unplaced_bytes;
    uint64_t private_bytes = census->layout.program.usage.private_dirty;
    census->copied_bytes = private_bytes - MIN(count->fresh_bytes, private_bytes);
}

/* So far, the pages that a sample stands for have counted as unknown. */
static void add_estimates(struct census *census, const struct sample *sample)
{
    const struct heap_contents *picked = &sample->picked_contents;
    const uint64_t picked_bytes[] = {
        [LEDGER_LIVE] = picked->live_bytes,
        [LEDGER_PADDING] = picked->padding_bytes,
        [LEDGER_PINNED] = picked->pinned_bytes,
        [LEDGER_RELEASABLE] = picked->releasable_bytes,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(picked_bytes); i++) {
        uint64_t bytes =
            MIN(sample_estimate(sample, picked_bytes[i]), census->ledger[LEDGER_UNKNOWN]);
        census->ledger[i] += bytes;
        census->ledger[LEDGER_UNKNOWN] -= bytes;
        census->errors[i] = sample_total_error(sample, picked_bytes[i]);
    }
    for (guint i = 0; i < census->heaps->len; i++) {
        struct heap_summary *heap = &g_array_index(census->heaps, struct heap_summary, i);
        heap->contents.pinned_bytes += sample_estimate(sample, heap->picked.pinned_bytes);
        heap->contents.releasable_bytes += sample_estimate(sample, heap->picked.releasable_bytes);
    }
    sample_add_pins(sample, &census->sweep);
}

/* Pages with no known block are releasable only as far as glibc's lists say that they are free. Of
 * the rest, threads' caches explain as many as their chunks could cover, and a heap's header two.
 * Where the lists were not read, the caches' bytes are spread evenly over the free bytes. */
static void apply_stated(struct census *census, struct heap_summary *heap, uint64_t page_bytes,
                         uint64_t *cache_reach_bytes, double cached_share, double sampled_share)
{
    const struct trace_malloc_heap *stated = heap->stated;
    uint64_t *ledger = census->ledger, blockless_bytes = heap->contents.releasable_bytes;
    uint64_t top = (stated->top + page_bytes - 1) & -page_bytes;
    struct run_cursor runs = run_cursor_at(census->snapshot, top);
    uint64_t top_bytes = run_cursor_count(&runs, top, heap->address + heap->size_bytes);
    top_bytes = stated->top < stated->end ? MIN(top_bytes, blockless_bytes) : 0;
    uint64_t below_bytes = blockless_bytes - top_bytes;
    bool sampled = sampled_share >= 0;
    double share = stated->lists_read ? sampled_share : cached_share;
    uint64_t held_bytes = stated->lists_read && !sampled
                              ? below_bytes - MIN(stated->free_bytes, below_bytes)
                              : (uint64_t)((double)below_bytes * share) & -page_bytes;
    held_bytes = MIN(held_bytes, ledger[LEDGER_RELEASABLE]);

    heap->cached_bytes = MIN(held_bytes, *cache_reach_bytes & -page_bytes);
    *cache_reach_bytes -= heap->cached_bytes;
    uint64_t header_bytes = MIN(held_bytes - heap->cached_bytes, 2 * page_bytes);
    heap->contents.releasable_bytes -= held_bytes;
    ledger[LEDGER_RELEASABLE] -= held_bytes;
    ledger[LEDGER_CACHED] += heap->cached_bytes;
    ledger[LEDGER_OTHER] += header_bytes;
    ledger[LEDGER_UNKNOWN] += held_bytes - heap->cached_bytes - header_bytes;

    heap->top_bytes = top_bytes;
    heap->arena_top_bytes = stated->arena != 0 ? top_bytes : 0;
    heap->estimated_bytes = stated->lists_read ? 0 : below_bytes - held_bytes;
    heap->trim_bytes = MIN(stated->trim_bytes, sampled ? heap->resident_bytes : below_bytes) +
                       heap->estimated_bytes + (stated->arena == 0 ? top_bytes : 0);
}

/* The share of a sample's pages with no block that glibc's lists leave out, if that is beyond the
 * error. One heap has too few picked pages to tell. */
static double unlisted_share(const struct census *census, const struct sample *sample)
{
    uint64_t blockless_bytes = 0, listed_bytes = 0;
    for (guint i = 0; i < census->heaps->len; i++) {
        const struct heap_summary *heap = &g_array_index(census->heaps, struct heap_summary, i);
        const struct trace_malloc_heap *stated = glibc_stated_heap(
            census->malloc_state, heap->address, heap->address + heap->size_bytes);
        if (stated != NULL && stated->lists_read) {
            blockless_bytes += sample_estimate(sample, heap->picked.releasable_bytes);
            listed_bytes += stated->free_bytes;
        }
    }
    return blockless_bytes > listed_bytes + census->errors[LEDGER_RELEASABLE]
               ? 1 - (double)listed_bytes / (double)blockless_bytes
               : 0;
}

static void finish_heaps(struct census *census, uint64_t page_bytes, const struct sample *sample)
{
    double sampled_share = sample != NULL ? unlisted_share(census, sample) : -1;
    const struct trace_malloc_state *state = census->malloc_state;
    uint64_t cache_bytes = state != NULL ? state->cache_bytes : 0;
    uint64_t free_bytes = census->ledger[LEDGER_PINNED] + census->ledger[LEDGER_RELEASABLE];
    uint64_t reach_bytes = state != NULL ? cache_bytes + state->cache_chunks * page_bytes : 0;
    double cached_share = (double)cache_bytes / (double)MAX(free_bytes, cache_bytes + 1);
    for (guint i = 0; i < census->heaps->len; i++) {
        struct heap_summary *heap = &g_array_index(census->heaps, struct heap_summary, i);
        heap->stated = glibc_stated_heap(state, heap->address, heap->address + heap->size_bytes);
        if (heap->stated != NULL)
            apply_stated(census, heap, page_bytes, &reach_bytes, cached_share, sampled_share);
        census->arena_top_bytes += heap->arena_top_bytes;
    }
}

/* Where none was taken, a sample that is newer than the last residency seen is a better total. */
static struct trace_sample find_totals(const struct census *census, const struct process *process)
{
    const struct trace_sample *latest = &process->timeline.latest.sample;
    struct trace_sample totals = snapshot_totals(census->snapshot, &census->layout);
    if (census->snapshot != census->layout.derived || !process->sampled_since_map)
        return totals;
    if (!census->has_usage)
        return *latest;
    totals.resident_bytes = MAX(totals.resident_bytes, latest->resident_bytes);
    totals.resident_bytes = MIN(totals.resident_bytes, totals.virtual_bytes);
    return totals;
}

static void close_ledger(struct census *census)
{
    uint64_t *ledger = census->ledger, *resident_bytes = &census->totals.resident_bytes, sum = 0;
    if (*resident_bytes == UNKNOWN)
        return;
    census->category_count = census->malloc_state == NULL && census->slab_state == NULL
                                 ? LEDGER_CACHED
                                 : LEDGER_CATEGORIES;
    for (size_t i = 0; i < LEDGER_CATEGORIES; i++)
        sum += ledger[i];
    /* A busy process may have gained pages after its totals were read. */
    *resident_bytes = MAX(*resident_bytes, sum);
    if (census->layout.derived != NULL)
        ledger[LEDGER_UNKNOWN] += *resident_bytes - sum; /* the rise since the last map */
    else
        INVARIANT(sum == *resident_bytes);
}

void census_take(struct census *census, const struct process *process,
                 const struct trace_snapshot *taken, struct sweep_listener listener)
{
    *census = (struct census){.heaps = g_array_new(FALSE, FALSE, sizeof(struct heap_summary))};
    process_layout(process, taken, &census->layout);
    const struct trace_snapshot *map = census->layout.snapshot;
    census->snapshot = taken != NULL ? taken : map;
    census->has_usage = map->flags & TRACE_SNAPSHOT_HAS_REGIONS;
    census->has_pages = map->flags & TRACE_SNAPSHOT_HAS_PAGES;
    census->pages_known = census->has_pages && process->blocks_known;
    census->malloc_state = census->pages_known ? map->malloc_state : NULL;
    census->slab_state = census->pages_known ? map->slab_state : NULL;
    census->totals = find_totals(census, process);
    if (!(process->blocks_visible ? census->pages_known : census->has_pages)) {
        listener.pages = NULL;
        listener.pin = NULL;
    }
    if (!process->blocks_known)
        listener.hole = NULL; /* what lies between the blocks that are known may be others */
    if (process_is_sampled(process))
        listener = (struct sweep_listener){0};
    sweep_init(&census->sweep, map, &process->heap.blocks,
               &(struct sweep_options){
                   .page_bytes = process->space.page_bytes,
                   .header_bytes = glibc_header_bytes(process),
                   .last_inherited_id = process->heap.last_inherited_id,
                   .stack_count = process->heap.sites.group_count * SITE_GROUP,
                   .listener = listener,
               });
    g_autoptr(GHashTable) heap_indexes = g_hash_table_new(NULL, NULL);
    struct count count = {
        census,
        process,
        heap_indexes,
        0,
        sample_new(&process->heap.sampling, &census->sweep, map, &process->heap.blocks),
        {0},
        0};
    arena_estimate_init(&count.arenas, process->heap.object_rate);
    count_pieces(&count);
    slab_pages_share(&census->sweep, count.slab_pinned_bytes);
    arena_estimate_finish(&count.arenas, &census->sweep);
    if (count.sample != NULL && census->pages_known)
        add_estimates(census, count.sample);
    finish_heaps(census, process->space.page_bytes, count.sample);
    census->errors[LEDGER_CACHED] = census->errors[LEDGER_RELEASABLE];
    sample_free(count.sample);
    close_ledger(census);
}

void census_clear(struct census *census)
{
    sweep_clear(&census->sweep);
    g_array_unref(census->heaps);
    layout_clear(&census->layout);
}
