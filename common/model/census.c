#include "common/model/census.h"

#include "common/model/arena.h"

/* glibc gives an arena another heap only when the last one is as good as full. */
enum { FULL_ARENA_SLACK_BYTES = 1 << 20 };

struct count {
    struct census *census;
    const struct process *process;
    bool has_pages;
    GHashTable *heap_indexes; /* segment to its place in `heaps`, plus one */
    uint64_t fresh_bytes;     /* private to a child, yet no copy of its parent's */
};

static bool is_accessible(const struct piece *piece)
{
    return piece->region->flags & RANGE_ACCESS;
}

static uint64_t segment_id(const struct piece *piece)
{
    return piece->segment != NULL ? piece->segment->id : 0;
}

static bool is_heap_of_blocks(struct count *count, struct piece *piece)
{
    bool is_bss = piece->type == MEMORY_IMAGE && !(piece->region->flags & TRACE_REGION_FILE);
    if (!is_accessible(piece) ||
        (piece->type != MEMORY_HEAP && piece->type != MEMORY_ANONYMOUS && !is_bss))
        return false;
    if (!sweep_has_block(&count->census->sweep, piece->start, piece->end))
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
        /* It never held a block: the allocator's tables, or the program's own use of brk. */
        ledger[by_program || !count->process->blocks_visible ? LEDGER_MAPPED : LEDGER_OTHER] +=
            resident;
        break;
    case MEMORY_ANONYMOUS:
        ledger[LEDGER_MAPPED] += resident;
        break;
    case MEMORY_IMAGE:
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

static uint64_t arena_top_bytes(const struct process *process, const struct segment *segment,
                                const struct heap_contents *contents)
{
    bool is_last_heap = segment->is_arena &&
                        segment->mapped_bytes - segment->committed_bytes > FULL_ARENA_SLACK_BYTES;
    return process->uses_glibc && is_last_heap &&
                   is_arena_top(contents->tail_bytes, process->space.largest_freed_chunk,
                                process->sets_trim_threshold)
               ? contents->releasable_tail_bytes
               : 0;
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
    struct hole_totals *holes = &all->contents.holes;
    holes->count += part->contents.holes.count;
    holes->bytes += part->contents.holes.bytes;
    holes->resident_bytes += part->contents.holes.resident_bytes;
    holes->largest_bytes = MAX(holes->largest_bytes, part->contents.holes.largest_bytes);
}

static bool continues_heap(const struct piece *piece)
{
    return piece->segment != NULL && piece->segment == piece[-1].segment &&
           piece->start == piece[-1].end && is_accessible(piece) &&
           piece->segment->type == MEMORY_HEAP;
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
        region_usage_add(&usage, &piece->usage);
        added_bytes += piece->inherited ? 0 : piece->usage.resident;
    } while (++piece < end && continues_heap(piece));

    struct heap_summary heap = {
        .segment_id = segment_id(first),
        .address = first->start,
        .size_bytes = piece[-1].end - first->start,
        .resident_bytes = usage.resident,
        .huge_page_bytes = usage.huge,
        .contents = sweep_heap(&census->sweep, first->start, piece[-1].end, segment_id(first)),
    };
    census->ledger[LEDGER_LIVE] += heap.contents.live_bytes;
    census->ledger[LEDGER_PADDING] += heap.contents.padding_bytes;
    census->ledger[LEDGER_PINNED] += heap.contents.pinned_bytes;
    census->ledger[LEDGER_RELEASABLE] += heap.contents.releasable_bytes;
    census->ledger[LEDGER_OTHER] += count->has_pages ? 0 : usage.resident;
    census->largest_hole_bytes = MAX(census->largest_hole_bytes, heap.contents.holes.largest_bytes);
    uint64_t fresh_bytes = MAX(added_bytes, heap.contents.own_page_bytes);
    count->fresh_bytes += MIN(fresh_bytes, usage.private_dirty);
    if (first->segment != NULL) {
        heap.arena_top_bytes = arena_top_bytes(count->process, first->segment, &heap.contents);
        census->arena_top_bytes += heap.arena_top_bytes;
        summarise(count, first->segment, &heap);
    }
    return piece;
}

void census_take(struct census *census, struct layout *layout, const struct process *process,
                 size_t stack_count, const struct sweep_listener *listener)
{
    *census = (struct census){.heaps = g_array_new(FALSE, FALSE, sizeof(struct heap_summary))};
    sweep_init(&census->sweep, layout->snapshot, &process->heap.blocks,
               &(struct sweep_options){
                   .page_bytes = process->space.page_bytes,
                   .header_bytes = process->uses_glibc ? process->image.pointer_bytes : 0,
                   .last_inherited_id = process->heap.last_inherited_id,
                   .stack_count = stack_count,
                   .listener = *listener,
               });
    g_autoptr(GHashTable) heap_indexes = g_hash_table_new(NULL, NULL);
    struct count count = {census, process, layout->snapshot->flags & TRACE_SNAPSHOT_HAS_PAGES,
                          heap_indexes, 0};

    struct piece *pieces = (struct piece *)layout->pieces->data;
    for (size_t i = 0; i < layout->pieces->len;) {
        if (pieces[i].type == MEMORY_TRACER)
            i++;
        else if (is_heap_of_blocks(&count, &pieces[i]))
            i = count_heap(&count, &pieces[i], pieces + layout->pieces->len) - pieces;
        else
            count_other(&count, &pieces[i++]);
    }
    sweep_finish(&census->sweep);
    uint64_t private_bytes = layout->program.usage.private_dirty;
    census->copied_bytes = private_bytes - MIN(count.fresh_bytes, private_bytes);
}

void census_clear(struct census *census)
{
    sweep_clear(&census->sweep);
    g_array_unref(census->heaps);
}
