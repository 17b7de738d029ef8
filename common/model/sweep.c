#include "common/model/sweep.h"

#include "common/model/range_map.h"

/* A page names the stacks that pin at least this fraction of it, and the one that pins most. */
enum { LISTED_PIN_FRACTION = 16 };

void hole_totals_add(struct hole_totals *totals, const struct hole_totals *more)
{
    totals->count += more->count;
    totals->bytes += more->bytes;
    totals->largest_bytes = MAX(totals->largest_bytes, more->largest_bytes);
    totals->resident_bytes += more->resident_bytes;
}

void hole_sizes_add(struct hole_sizes *sizes, uint64_t bytes, uint64_t resident_bytes)
{
    hole_totals_add(&sizes->by_log2[63 - __builtin_clzll(bytes)],
                    &(struct hole_totals){1, bytes, bytes, resident_bytes});
}

void sweep_init(struct sweep *sweep, const struct trace_snapshot *snapshot,
                const struct block_table *blocks, const struct sweep_options *options)
{
    *sweep = (struct sweep){
        .options = *options,
        .pins = g_new0(struct stack_pins, options->stack_count),
        .page_runs = run_cursor_at(snapshot, 0),
        .hole_runs = run_cursor_at(snapshot, 0),
        .page.stacks = g_new(uint32_t, options->page_bytes),
    };
    block_cursor_init(&sweep->blocks, blocks);
}

void sweep_finish(struct sweep *sweep)
{
    if (sweep->span.size_bytes > 0)
        sweep->options.listener.pages(sweep->options.listener.data, &sweep->span);
    sweep->span.size_bytes = 0;
}

void sweep_clear(struct sweep *sweep)
{
    block_cursor_clear(&sweep->blocks);
    g_free(sweep->page.stacks);
    g_free(sweep->pins);
}

/* Lists the pages from `done` to `end`, with the bytes of each one. */
static void list_pages(struct sweep *sweep, uint64_t end, bool resident, uint64_t live_bytes,
                       uint64_t pinned_bytes)
{
    struct page_span *span = &sweep->span;
    if (sweep->options.listener.pages == NULL || (!resident && live_bytes == 0))
        return;
    uint64_t had = span->size_bytes / sweep->options.page_bytes;
    if (had == 0 || span->address + span->size_bytes != sweep->done ||
        span->segment_id != sweep->segment_id || span->resident != resident ||
        span->live_bytes != had * live_bytes || span->pinned_bytes != had * pinned_bytes) {
        sweep_finish(sweep);
        *span = (struct page_span){sweep->done, 0, sweep->segment_id, resident, 0, 0};
    }
    uint64_t pages = (end - sweep->done) / sweep->options.page_bytes;
    span->size_bytes += end - sweep->done;
    span->live_bytes += pages * live_bytes;
    span->pinned_bytes += pages * pinned_bytes;
}

/* Passes the whole pages up to `end`, which are alike but for residency; returns those bytes. */
static uint64_t pass_pages(struct sweep *sweep, uint64_t end, uint64_t live_bytes_each)
{
    uint64_t resident_bytes = 0;
    while (sweep->done < end) {
        uint64_t stop = end;
        bool resident = run_cursor_stretch(&sweep->page_runs, sweep->done, &stop);
        list_pages(sweep, stop, resident, live_bytes_each, 0);
        resident_bytes += resident ? stop - sweep->done : 0;
        sweep->done = stop;
    }
    return resident_bytes;
}

static int compare_stacks(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void list_pins(struct sweep *sweep)
{
    uint32_t *stacks = sweep->page.stacks, leader = stacks[0];
    for (size_t i = 1; i < sweep->page.count; i++) {
        if (sweep->pins[stacks[i]].on_page > sweep->pins[leader].on_page)
            leader = stacks[i];
    }
    struct share {
        uint32_t stack;
        uint64_t bytes;
    } shares[LISTED_PIN_FRACTION + 1];
    size_t count = 0;
    for (size_t i = 0; i < sweep->page.count; i++) {
        uint64_t bytes = sweep->pins[stacks[i]].on_page;
        if (bytes >= (stacks[i] == leader ? 1 : sweep->options.page_bytes / LISTED_PIN_FRACTION))
            shares[count++] = (struct share){stacks[i], bytes};
        sweep->pins[stacks[i]].on_page = 0;
    }
    qsort(shares, count, sizeof *shares, compare_stacks);
    for (size_t i = 0; i < count; i++)
        sweep->options.listener.pin(sweep->options.listener.data, sweep->done, shares[i].stack,
                                    shares[i].bytes);
}

/* The first blocks take the remainder, so that the shares add up exactly. */
static void share_page(struct sweep *sweep, uint32_t pinned_bytes)
{
    const uint32_t *stacks = sweep->page.stacks;
    uint32_t count = sweep->page.count, each = pinned_bytes / count, extra = pinned_bytes % count;
    bool listing = sweep->options.listener.pin != NULL, sole = true;
    for (uint32_t i = 1; i < count; i++)
        sole &= stacks[i] == stacks[0];
    if (sole)
        sweep->pins[stacks[0]].sole_bytes += sweep->options.page_bytes;
    if (pinned_bytes == 0)
        return;
    for (uint32_t i = 0; i < count; i++) {
        sweep->pins[stacks[i]].pinned_bytes += each + (i < extra);
        sweep->pins[stacks[i]].on_page += listing ? each + (i < extra) : 0;
    }
    if (listing)
        list_pins(sweep);
}

/* Closes the page at `done` if it has blocks, and passes the empty ones up to `page`. */
static uint64_t advance_to(struct sweep *sweep, uint64_t page)
{
    struct heap_contents *contents = sweep->contents;
    if (sweep->page.count > 0) {
        uint64_t end = sweep->done + sweep->options.page_bytes;
        bool resident = sweep->page.resident;
        uint64_t pinned = resident ? sweep->options.page_bytes - sweep->page.covered_bytes : 0;
        if (resident) {
            contents->live_bytes += sweep->page.live_bytes;
            contents->padding_bytes += sweep->page.covered_bytes - sweep->page.live_bytes;
            contents->pinned_bytes += pinned;
            contents->own_page_bytes += sweep->page.has_inherited ? 0 : sweep->options.page_bytes;
            share_page(sweep, pinned);
        }
        list_pages(sweep, end, resident, sweep->page.live_bytes, pinned);
        sweep->done = end;
        sweep->page.live_bytes = sweep->page.covered_bytes = sweep->page.count = 0;
        sweep->page.has_inherited = false;
    }
    uint64_t releasable = pass_pages(sweep, page, 0);
    contents->releasable_bytes += releasable;
    return releasable;
}

/* Accounts for [start, end), which belongs to one block: its header, its bytes and its slack. */
static void cover(struct sweep *sweep, const struct placed_block *placed, uint64_t start,
                  uint64_t end)
{
    uint64_t page_bytes = sweep->options.page_bytes;
    uint64_t live_start = placed->address, live_end = live_start + placed->block->size_bytes;
    struct stack_pins *pins = &sweep->pins[placed->block->stack];
    bool inherited = placed->block->id <= sweep->options.last_inherited_id;
    while (start < end) {
        uint64_t page = start & -page_bytes;
        if (page != sweep->done)
            advance_to(sweep, page);
        bool live = start < live_end;
        uint64_t whole_end = (live ? MIN(live_end, end) : end) & -page_bytes;
        if (G_UNLIKELY(start == page && start >= live_start && whole_end > start)) {
            uint64_t resident = pass_pages(sweep, whole_end, live ? page_bytes : 0);
            *(live ? &sweep->contents->live_bytes : &sweep->contents->padding_bytes) += resident;
            pins->resident_bytes += live ? resident : 0;
            pins->sole_bytes += resident;
            sweep->contents->own_page_bytes += inherited ? 0 : resident;
            start = whole_end;
            continue;
        }
        uint64_t stop = MIN(end, page + page_bytes);
        uint64_t live_bytes = range_overlap(start, stop, live_start, live_end);
        if (sweep->page.count == 0)
            sweep->page.resident = run_cursor_count(&sweep->page_runs, page, page + page_bytes) > 0;
        pins->resident_bytes += sweep->page.resident ? live_bytes : 0;
        sweep->page.covered_bytes += stop - start;
        INVARIANT(sweep->page.covered_bytes <= page_bytes);
        sweep->page.live_bytes += live_bytes;
        sweep->page.stacks[sweep->page.count++] = placed->block->stack;
        sweep->page.has_inherited |= inherited;
        start = stop;
    }
}

static void add_hole(struct sweep *sweep, uint64_t start, uint64_t end)
{
    struct heap_hole hole = {start, end - start, sweep->segment_id,
                             run_cursor_count(&sweep->hole_runs, start, end)};
    hole_totals_add(
        &sweep->contents->holes,
        &(struct hole_totals){1, hole.size_bytes, hole.size_bytes, hole.resident_bytes});
    hole_sizes_add(&sweep->hole_sizes, hole.size_bytes, hole.resident_bytes);
    if (sweep->options.listener.hole != NULL)
        sweep->options.listener.hole(sweep->options.listener.data, &hole);
}

static uint64_t block_end(const struct placed_block *placed)
{
    uint64_t usable_bytes = placed->block->size_bytes + placed->block->slack_bytes;
    return placed->address + MAX(usable_bytes, 1);
}

bool sweep_has_block(struct sweep *sweep, uint64_t start, uint64_t end)
{
    const struct placed_block *placed;
    while ((placed = block_cursor_peek(&sweep->blocks)) != NULL && block_end(placed) <= start)
        sweep->blocks.at++;
    return placed != NULL && placed->address < end;
}

struct heap_contents sweep_heap(struct sweep *sweep, uint64_t start, uint64_t end,
                                uint64_t segment_id)
{
    struct heap_contents contents = {0};
    sweep->contents = &contents;
    sweep->segment_id = segment_id;
    sweep->done = start;

    uint64_t header = sweep->options.header_bytes, at = start;
    sweep_has_block(sweep, start, end);
    for (const struct placed_block *placed;
         (placed = block_cursor_peek(&sweep->blocks)) != NULL && placed->address < end;) {
        if (placed->address >= start) {
            contents.live_blocks++;
            contents.requested_bytes += placed->block->size_bytes;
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
        sweep->blocks.at++;
    }
    if (at < end)
        add_hole(sweep, at, end);
    contents.tail_bytes = (end - at) & -sweep->options.page_bytes;
    contents.releasable_tail_bytes = advance_to(sweep, end);
    sweep->contents = NULL;
    return contents;
}

void sweep_other(struct sweep *sweep, uint64_t start, uint64_t end, uint64_t segment_id)
{
    sweep->segment_id = segment_id;
    sweep->done = start;
    pass_pages(sweep, end, 0);
}
