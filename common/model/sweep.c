#include "common/model/sweep_step.h"

/* Sets of steps, by address. A step lasts only while each sweep repeats it. */
struct sweep_memo {
    GHashTable *last, *next;
};

void hole_totals_add(struct hole_totals *totals, const struct hole_totals *more)
{
    totals->count += more->count;
    totals->bytes += more->bytes;
    totals->largest_bytes = MAX(totals->largest_bytes, more->largest_bytes);
    totals->resident_bytes += more->resident_bytes;
}

static void add_like_holes(struct hole_sizes *sizes, const struct hole_totals *holes)
{
    hole_totals_add(&sizes->by_log2[63 - __builtin_clzll(holes->largest_bytes)], holes);
}

void hole_sizes_add(struct hole_sizes *sizes, uint64_t bytes, uint64_t resident_bytes)
{
    add_like_holes(sizes, &(struct hole_totals){1, bytes, bytes, resident_bytes});
}

static struct sweep_step *step_new(void)
{
    struct sweep_step *step = g_new0(struct sweep_step, 1);
    step->pins = g_array_new(FALSE, FALSE, sizeof(struct step_pins));
    step->hole_sizes = g_array_new(FALSE, FALSE, sizeof(struct hole_totals));
    return step;
}

static void step_free(void *data)
{
    struct sweep_step *step = data;
    g_array_unref(step->pins);
    g_array_unref(step->hole_sizes);
    g_bytes_unref(step->inputs);
    g_free(step->after);
    g_free(step);
}

static GHashTable *steps_new(void)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, step_free);
}

struct sweep_memo *sweep_memo_new(void)
{
    return g_memdup2(&(struct sweep_memo){steps_new(), steps_new()}, sizeof(struct sweep_memo));
}

void sweep_memo_free(struct sweep_memo *memo)
{
    g_hash_table_unref(memo->last);
    g_hash_table_unref(memo->next);
    g_free(memo);
}

void sweep_init(struct sweep *sweep, const struct trace_snapshot *snapshot,
                const struct block_table *blocks, const struct sweep_options *options)
{
    *sweep = (struct sweep){
        .options = *options,
        .pins = g_new0(struct stack_pins, options->stack_count),
        .page_runs = run_cursor_at(snapshot, 0),
        .hole_runs = run_cursor_at(snapshot, 0),
        .position = g_malloc(sizeof *sweep->position + options->page_bytes * sizeof(uint32_t)),
        .step = step_new(),
        .step_places = g_new0(uint32_t, options->stack_count),
        .holes = g_array_new(FALSE, FALSE, sizeof(struct heap_hole)),
        .spans = g_array_new(FALSE, FALSE, sizeof(struct page_span)),
        .page_pins = g_array_new(FALSE, FALSE, sizeof(struct page_pin)),
    };
    block_cursor_init(&sweep->blocks, blocks);
    struct sweep_memo *memo = options->listener.memo;
    if (memo != NULL) {
        g_hash_table_unref(memo->last);
        *memo = (struct sweep_memo){memo->next, steps_new()};
    }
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
    g_array_unref(sweep->holes);
    g_array_unref(sweep->spans);
    g_array_unref(sweep->page_pins);
    step_free(sweep->step);
    g_free(sweep->step_places);
    g_free(sweep->position);
    g_free(sweep->pins);
}

static void add_totals(struct sweep *sweep, const struct sweep_step *step,
                       struct heap_contents *all)
{
    all->live_blocks += step->contents.live_blocks;
    all->requested_bytes += step->contents.requested_bytes;
    all->live_bytes += step->contents.live_bytes;
    all->padding_bytes += step->contents.padding_bytes;
    all->pinned_bytes += step->contents.pinned_bytes;
    all->releasable_bytes += step->contents.releasable_bytes;
    all->own_page_bytes += step->contents.own_page_bytes;
    all->tail_bytes += step->contents.tail_bytes;
    all->releasable_tail_bytes += step->contents.releasable_tail_bytes;
    for (guint i = 0; i < step->hole_sizes->len; i++) {
        const struct hole_totals *holes = &g_array_index(step->hole_sizes, struct hole_totals, i);
        hole_totals_add(&all->holes, holes);
        add_like_holes(&sweep->hole_sizes, holes);
    }
    if (sweep->shares != NULL)
        g_array_append_vals(sweep->shares, step->pins->data, step->pins->len);
    for (guint i = 0; i < step->pins->len; i++) {
        const struct step_pins *share = &g_array_index(step->pins, struct step_pins, i);
        sweep->pins[share->stack].resident_bytes += share->pins.resident_bytes;
        sweep->pins[share->stack].pinned_bytes += share->pins.pinned_bytes;
        sweep->pins[share->stack].sole_bytes += share->pins.sole_bytes;
        sweep->step_places[share->stack] = 0;
    }
}

/* Tells, and forgets, all that was listed but for the first and last spans. */
static void tell_inner_detail(struct sweep *sweep)
{
    const struct sweep_listener *listener = &sweep->options.listener;
    for (guint i = 0; i < sweep->holes->len; i++)
        listener->hole(listener->data, &g_array_index(sweep->holes, struct heap_hole, i));
    for (guint i = 1; i + 1 < sweep->spans->len; i++)
        listener->pages(listener->data, &g_array_index(sweep->spans, struct page_span, i));
    for (guint i = 0; i < sweep->page_pins->len; i++) {
        const struct page_pin *pin = &g_array_index(sweep->page_pins, struct page_pin, i);
        listener->pin(listener->data, pin->page, pin->stack, pin->bytes);
    }
    g_array_set_size(sweep->holes, 0);
    g_array_set_size(sweep->spans, 0);
    g_array_set_size(sweep->page_pins, 0);
}

/* The inner detail of a step in the memo is a section of its own. */
static void tell_detail(struct sweep *sweep, const struct sweep_step *step, bool repeated)
{
    const struct sweep_listener *listener = &sweep->options.listener;
    if (step->first_span.size_bytes > 0 &&
        !page_span_join(&sweep->span, &step->first_span, sweep->options.page_bytes)) {
        sweep_finish(sweep);
        sweep->span = step->first_span;
    }
    if (step->last_span.size_bytes > 0) {
        sweep_finish(sweep);
        sweep->span = step->last_span;
    }
    if (step->inputs != NULL)
        listener->section(listener->data, step->address + 1, repeated);
    tell_inner_detail(sweep);
    if (step->inputs != NULL)
        listener->section(listener->data, step->address + 2, false);
}

/* Adds the step that was just taken to `contents`, and makes ready for the next. */
static void end_step(struct sweep *sweep, struct heap_contents *contents)
{
    struct sweep_step *step = sweep->step;
    const GArray *spans = sweep->spans;
    if (spans->len > 0)
        step->first_span = g_array_index(spans, struct page_span, 0);
    if (spans->len > 1)
        step->last_span = g_array_index(spans, struct page_span, spans->len - 1);
    add_totals(sweep, step, contents);
    tell_detail(sweep, step, false);
    if (step->inputs != NULL) {
        g_hash_table_insert(sweep->options.listener.memo->next, &step->address, step);
        sweep->step = step_new();
    } else {
        *step = (struct sweep_step){.pins = g_array_set_size(step->pins, 0),
                                    .hole_sizes = g_array_set_size(step->hole_sizes, 0)};
    }
}

static size_t position_bytes(const struct sweep_position *position)
{
    return sizeof *position + position->count * sizeof *position->stacks;
}

/* All that a step between these positions depends on, but for its blocks. */
static GBytes *describe_inputs(const struct sweep *sweep, struct run_cursor runs,
                               const struct sweep_position *before,
                               const struct sweep_position *after)
{
    const struct sweep_listener *listener = &sweep->options.listener;
    const uint64_t setting[] = {sweep->segment_id, listener->hole != NULL, listener->pages != NULL,
                                listener->pin != NULL, sweep->shares != NULL};
    GByteArray *inputs = g_byte_array_new();
    g_byte_array_append(inputs, (const guint8 *)setting, sizeof setting);
    g_byte_array_append(inputs, (const guint8 *)before, position_bytes(before));
    uint64_t end = after->done + (after->count > 0 ? sweep->options.page_bytes : 0);
    for (uint64_t start = before->done, stop; start < end; start = stop) {
        stop = end;
        if (run_cursor_stretch(&runs, start, &stop))
            g_byte_array_append(inputs, (const guint8 *)&(struct page_run){start, stop},
                                sizeof(struct page_run));
    }
    return g_byte_array_free_to_bytes(inputs);
}

static bool repeat_step(struct sweep *sweep, const struct bucket_group *group, uint64_t end,
                        struct heap_contents *contents)
{
    struct sweep_memo *memo = sweep->options.listener.memo;
    struct sweep_step *step = g_hash_table_lookup(memo->last, &group->address);
    if (step == NULL || step->version != group->version || step->after->at > end)
        return false;
    /* Or each of many repeated steps would look for its runs from the same place. */
    run_cursor_stretch(&sweep->page_runs, sweep->position->done, &end);
    g_autoptr(GBytes) inputs =
        describe_inputs(sweep, sweep->page_runs, sweep->position, step->after);
    if (!g_bytes_equal(inputs, step->inputs))
        return false;
    add_totals(sweep, step, contents);
    tell_detail(sweep, step, true);
    memcpy(sweep->position, step->after, position_bytes(step->after));
    g_hash_table_steal(memo->last, &step->address);
    g_hash_table_insert(memo->next, &step->address, step);
    return true;
}

static void sweep_group(struct sweep *sweep, const struct bucket_group *group, uint64_t start,
                        uint64_t end, struct heap_contents *contents)
{
    bool memorable = sweep->options.listener.memo != NULL && group->address >= start;
    if (memorable && repeat_step(sweep, group, end, contents)) {
        block_cursor_skip_group(&sweep->blocks);
        return;
    }
    g_autofree struct sweep_position *before =
        g_memdup2(sweep->position, position_bytes(sweep->position));
    struct run_cursor runs = sweep->page_runs;
    block_cursor_enter_group(&sweep->blocks);
    step_through_blocks(sweep, start, end);
    if (memorable && sweep->blocks.at == sweep->blocks.end) {
        sweep->step->address = group->address;
        sweep->step->version = group->version;
        sweep->step->inputs = describe_inputs(sweep, runs, before, sweep->position);
        sweep->step->after = g_memdup2(sweep->position, position_bytes(sweep->position));
    }
    end_step(sweep, contents);
}

bool sweep_has_block(struct sweep *sweep, uint64_t start, uint64_t end)
{
    const struct placed_block *placed;
    while ((placed = block_cursor_peek(&sweep->blocks)) != NULL && block_end(placed) <= start)
        sweep->blocks.at++;
    return placed != NULL && placed->address < end;
}

static void start_range(struct sweep *sweep, uint64_t start, uint64_t segment_id)
{
    sweep->segment_id = segment_id;
    *sweep->position = (struct sweep_position){.at = start, .done = start};
}

struct heap_contents sweep_heap(struct sweep *sweep, uint64_t start, uint64_t end,
                                uint64_t segment_id)
{
    struct heap_contents contents = {0};
    start_range(sweep, start, segment_id);
    sweep_has_block(sweep, start, end);
    step_through_blocks(sweep, start, end);
    end_step(sweep, &contents);

    const struct bucket_group *group;
    while (sweep->blocks.at == sweep->blocks.end &&
           (group = block_cursor_next_group(&sweep->blocks)) != NULL && group->address < end)
        sweep_group(sweep, group, start, end, &contents);
    step_to_end(sweep, end);
    end_step(sweep, &contents);
    return contents;
}

void sweep_other(struct sweep *sweep, uint64_t start, uint64_t end, uint64_t segment_id)
{
    start_range(sweep, start, segment_id);
    step_over_pages(sweep, end, 0);
    end_step(sweep, &(struct heap_contents){0});
}

void sweep_evenly(struct sweep *sweep, uint64_t start, uint64_t end, uint64_t segment_id,
                  uint64_t live_bytes_each)
{
    sweep->shares = g_array_new(FALSE, FALSE, sizeof(struct step_pins));
    start_range(sweep, start, segment_id);
    while (sweep->position->done < end) {
        uint64_t stop = end;
        bool resident = run_cursor_stretch(&sweep->page_runs, sweep->position->done, &stop);
        step_over_pages(sweep, stop, resident ? live_bytes_each : 0);
    }
    end_step(sweep, &(struct heap_contents){0});
    g_clear_pointer(&sweep->shares, g_array_unref);
}
