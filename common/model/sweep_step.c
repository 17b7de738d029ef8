#include "common/model/sweep_step.h"

#include "common/model/range_map.h"

/* A page names the stacks that pin at least this fraction of it, and the one that pins most. */
enum { LISTED_PIN_FRACTION = 16 };

bool page_span_join(struct page_span *span, const struct page_span *next, uint64_t page_bytes)
{
    uint64_t had = span->size_bytes / page_bytes, more = next->size_bytes / page_bytes;
    if (had == 0 || span->address + span->size_bytes != next->address ||
        span->segment_id != next->segment_id || span->resident != next->resident ||
        span->live_bytes / had != next->live_bytes / more ||
        span->pinned_bytes / had != next->pinned_bytes / more)
        return false;
    span->size_bytes += next->size_bytes;
    span->live_bytes += next->live_bytes;
    span->pinned_bytes += next->pinned_bytes;
    return true;
}

/* Lists the pages from `done` to `end`, with the bytes of each one. */
static void list_pages(struct sweep *sweep, uint64_t end, bool resident, uint64_t live_bytes,
                       uint64_t pinned_bytes)
{
    if (sweep->options.listener.pages == NULL || (!resident && live_bytes == 0))
        return;
    GArray *spans = sweep->spans;
    uint64_t done = sweep->position->done, page_bytes = sweep->options.page_bytes;
    uint64_t pages = (end - done) / page_bytes;
    struct page_span span = {done,     end - done,         sweep->segment_id,
                             resident, pages * live_bytes, pages * pinned_bytes};
    if (spans->len == 0 ||
        !page_span_join(&g_array_index(spans, struct page_span, spans->len - 1), &span, page_bytes))
        g_array_append_val(spans, span);
}

uint64_t step_over_pages(struct sweep *sweep, uint64_t end, uint64_t live_bytes_each)
{
    uint64_t resident_bytes = 0, *done = &sweep->position->done;
    while (*done < end) {
        uint64_t stop = end;
        bool resident = run_cursor_stretch(&sweep->page_runs, *done, &stop);
        uint64_t pinned = sweep->shares != NULL ? sweep->options.page_bytes - live_bytes_each : 0;
        list_pages(sweep, stop, resident, live_bytes_each, pinned);
        resident_bytes += resident ? stop - *done : 0;
        *done = stop;
    }
    return resident_bytes;
}

/* Valid until another stack gets its first. */
static inline struct step_pins *pins_of(struct sweep *sweep, uint32_t stack)
{
    GArray *pins = sweep->step->pins;
    if (G_UNLIKELY(sweep->step_places[stack] == 0)) {
        g_array_append_vals(pins, &(struct step_pins){.stack = stack}, 1);
        sweep->step_places[stack] = pins->len;
    }
    return &g_array_index(pins, struct step_pins, sweep->step_places[stack] - 1);
}

static int compare_stacks(const void *left, const void *right)
{
    const struct page_pin *a = left, *b = right;
    return (a->stack > b->stack) - (a->stack < b->stack);
}

static void list_pins(struct sweep *sweep)
{
    const struct sweep_position *page = sweep->position;
    const struct step_pins *leader = pins_of(sweep, page->stacks[0]);
    for (size_t i = 1; i < page->count; i++) {
        const struct step_pins *other = pins_of(sweep, page->stacks[i]);
        leader = other->on_page > leader->on_page ? other : leader;
    }
    struct page_pin shares[LISTED_PIN_FRACTION + 1];
    guint count = 0;
    for (size_t i = 0; i < page->count; i++) {
        struct step_pins *pins = pins_of(sweep, page->stacks[i]);
        if (pins->on_page >= (pins == leader ? 1 : sweep->options.page_bytes / LISTED_PIN_FRACTION))
            shares[count++] = (struct page_pin){page->done, pins->stack, pins->on_page};
        pins->on_page = 0;
    }
    qsort(shares, count, sizeof *shares, compare_stacks);
    g_array_append_vals(sweep->page_pins, shares, count);
}

/* The first blocks take the remainder, so that the shares add up exactly. */
static void share_page(struct sweep *sweep, uint32_t pinned_bytes)
{
    const uint32_t *stacks = sweep->position->stacks;
    uint32_t count = sweep->position->count;
    uint32_t each = pinned_bytes / count, extra = pinned_bytes % count;
    bool listing = sweep->options.listener.pin != NULL, sole = true;
    for (uint32_t i = 1; i < count; i++)
        sole &= stacks[i] == stacks[0];
    if (sole)
        pins_of(sweep, stacks[0])->pins.sole_bytes += sweep->options.page_bytes;
    if (pinned_bytes == 0)
        return;
    for (uint32_t i = 0; i < count; i++) {
        struct step_pins *pins = pins_of(sweep, stacks[i]);
        pins->pins.pinned_bytes += each + (i < extra);
        pins->on_page += listing ? each + (i < extra) : 0;
    }
    if (listing)
        list_pins(sweep);
}

/* Closes the page at `done` if it has blocks, and passes the empty ones up to `address`. */
static uint64_t advance_to(struct sweep *sweep, uint64_t address)
{
    struct heap_contents *contents = &sweep->step->contents;
    struct sweep_position *page = sweep->position;
    if (page->count > 0) {
        uint64_t page_bytes = sweep->options.page_bytes, end = page->done + page_bytes;
        uint64_t pinned = page->resident ? page_bytes - page->covered_bytes : 0;
        if (page->resident) {
            contents->live_bytes += page->live_bytes;
            contents->padding_bytes += page->covered_bytes - page->live_bytes;
            contents->pinned_bytes += pinned;
            contents->own_page_bytes += page->has_inherited ? 0 : page_bytes;
            share_page(sweep, pinned);
        }
        list_pages(sweep, end, page->resident, page->live_bytes, pinned);
        *page = (struct sweep_position){.at = page->at, .done = end};
    }
    uint64_t free_bytes = step_over_pages(sweep, address, 0);
    uint64_t releasable = sweep->shares != NULL ? 0 : free_bytes;
    contents->pinned_bytes += free_bytes - releasable;
    contents->releasable_bytes += releasable;
    return releasable;
}

/* Accounts for whole pages of one block, which hold either its bytes or its slack. */
static void cover_pages(struct sweep *sweep, const struct block *block, uint64_t end, bool live)
{
    struct heap_contents *contents = &sweep->step->contents;
    struct stack_pins *pins = &pins_of(sweep, block->stack)->pins;
    uint64_t resident = step_over_pages(sweep, end, live ? sweep->options.page_bytes : 0);
    *(live ? &contents->live_bytes : &contents->padding_bytes) += resident;
    contents->own_page_bytes += block->id <= sweep->options.last_inherited_id ? 0 : resident;
    pins->resident_bytes += live ? resident : 0;
    pins->sole_bytes += resident;
}

/* Accounts for [start, end), which belongs to one block: its header, its bytes and its slack. */
static void cover(struct sweep *sweep, const struct placed_block *placed, uint64_t start,
                  uint64_t end)
{
    const struct block *block = placed->block;
    struct sweep_position *page = sweep->position;
    uint64_t page_bytes = sweep->options.page_bytes;
    uint64_t live_start = placed->address, live_end = live_start + block->size_bytes;
    while (start < end) {
        uint64_t base = start & -page_bytes;
        if (base != page->done)
            advance_to(sweep, base);
        bool live = start < live_end;
        uint64_t whole_end = (live ? MIN(live_end, end) : end) & -page_bytes;
        if (G_UNLIKELY(start == base && start >= live_start && whole_end > start)) {
            cover_pages(sweep, block, whole_end, live);
            start = whole_end;
            continue;
        }
        uint64_t stop = MIN(end, base + page_bytes);
        uint64_t live_bytes = range_overlap(start, stop, live_start, live_end);
        if (page->count == 0)
            page->resident = run_cursor_count(&sweep->page_runs, base, base + page_bytes) > 0;
        pins_of(sweep, block->stack)->pins.resident_bytes += page->resident ? live_bytes : 0;
        page->covered_bytes += stop - start;
        INVARIANT(page->covered_bytes <= page_bytes);
        page->live_bytes += live_bytes;
        page->stacks[page->count++] = block->stack;
        page->has_inherited |= block->id <= sweep->options.last_inherited_id;
        start = stop;
    }
}

/* The totals of the step's holes that are within the same power of two as `bytes`. */
static struct hole_totals *holes_like(struct sweep_step *step, uint64_t bytes)
{
    GArray *sizes = step->hole_sizes;
    guint i = 0;
    while (i < sizes->len &&
           __builtin_clzll(bytes) !=
               __builtin_clzll(g_array_index(sizes, struct hole_totals, i).largest_bytes))
        i++;
    if (i == sizes->len)
        g_array_append_vals(sizes, &(struct hole_totals){0}, 1);
    return &g_array_index(sizes, struct hole_totals, i);
}

static void add_hole(struct sweep *sweep, uint64_t start, uint64_t end)
{
    struct heap_hole hole = {start, end - start, sweep->segment_id,
                             run_cursor_count(&sweep->hole_runs, start, end)};
    hole_totals_add(
        holes_like(sweep->step, hole.size_bytes),
        &(struct hole_totals){1, hole.size_bytes, hole.size_bytes, hole.resident_bytes});
    if (sweep->options.listener.hole != NULL)
        g_array_append_val(sweep->holes, hole);
}

/* Takes the next blocks for as long as they follow each other within the open page, as most do.
 * Returns where the last one ends. */
static uint64_t cover_neighbours(struct sweep *sweep, uint64_t start, uint64_t end)
{
    struct sweep_position *page = sweep->position;
    const struct placed_block *placed = sweep->blocks.at, *last = sweep->blocks.end;
    uint64_t at = start, widest_gap = 2 * sweep->options.header_bytes;
    uint64_t live_bytes = 0, oldest_id = UINT64_MAX, if_resident = -(uint64_t)page->resident;
    uint32_t *stacks = page->stacks + page->count;
    end = MIN(end, page->done + sweep->options.page_bytes);
    for (; placed != last && placed->address - at <= widest_gap; placed++) {
        const struct block *block = placed->block;
        uint64_t stop = block_end(placed);
        if (stop > end || stop == placed->address)
            break;
        pins_of(sweep, block->stack)->pins.resident_bytes += block->size_bytes & if_resident;
        live_bytes += block->size_bytes;
        oldest_id = MIN(oldest_id, block->id);
        *stacks++ = block->stack;
        at = stop;
    }
    sweep->step->contents.live_blocks += placed - sweep->blocks.at;
    sweep->step->contents.requested_bytes += live_bytes;
    page->count += placed - sweep->blocks.at;
    page->covered_bytes += at - start;
    page->live_bytes += live_bytes;
    page->has_inherited |= oldest_id <= sweep->options.last_inherited_id;
    sweep->blocks.at = placed;
    return at;
}

void step_through_blocks(struct sweep *sweep, uint64_t start, uint64_t end)
{
    struct block_cursor *cursor = &sweep->blocks;
    struct heap_contents *contents = &sweep->step->contents;
    uint64_t header = sweep->options.header_bytes, at = sweep->position->at;
    while (cursor->at != cursor->end && cursor->at->address < end) {
        const struct placed_block *placed = cursor->at;
        if (placed->address >= start) {
            contents->live_blocks++;
            contents->requested_bytes += placed->block->size_bytes;
        }
        /* A gap of no more than a second header is too small to be free. */
        if (placed->address > at + 2 * header) {
            add_hole(sweep, at, placed->address - header);
            at = placed->address - header;
        }
        uint64_t stop = block_end(placed);
        cover(sweep, placed, at, MIN(stop, end));
        at = CLAMP(stop, at, end);
        if (stop > end)
            break; /* it goes on in the next range */
        cursor->at++;
        if (sweep->position->count > 0)
            at = cover_neighbours(sweep, at, end);
    }
    sweep->position->at = at;
}

void step_to_end(struct sweep *sweep, uint64_t end)
{
    struct heap_contents *contents = &sweep->step->contents;
    uint64_t at = sweep->position->at;
    if (at < end)
        add_hole(sweep, at, end);
    contents->tail_bytes = (end - at) & -sweep->options.page_bytes;
    contents->releasable_tail_bytes = advance_to(sweep, end);
}
