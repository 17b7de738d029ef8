#include "common/model/sample.h"

#include <math.h>

#include "common/model/sweep_step.h"

struct sample *sample_new(const struct sampling *sampling, const struct sweep *sweep,
                          const struct trace_snapshot *snapshot, const struct block_table *blocks)
{
    if (sampling->rate == 0)
        return NULL;
    struct sample *sample = g_new(struct sample, 1);
    *sample = (struct sample){.sampling = sampling, .runs = run_cursor_at(snapshot, 0)};
    sweep_init(&sample->picked, snapshot, blocks, &sweep->options);
    block_cursor_init(&sample->blocks, blocks);
    return sample;
}

void sample_free(struct sample *sample)
{
    if (sample == NULL)
        return;
    sweep_clear(&sample->picked);
    block_cursor_clear(&sample->blocks);
    g_free(sample);
}

void sample_merge(struct heap_contents *all, const struct heap_contents *part)
{
    all->live_bytes += part->live_bytes;
    all->padding_bytes += part->padding_bytes;
    all->pinned_bytes += part->pinned_bytes;
    all->releasable_bytes += part->releasable_bytes;
    all->own_page_bytes += part->own_page_bytes;
}

/* A page may hold nothing but the header of a block that starts on the next. */
static struct heap_contents sweep_page(struct sample *sample, uint64_t page)
{
    struct sweep *sweep = &sample->picked;
    uint64_t end = page + sweep->options.page_bytes;
    struct heap_contents contents = sweep_heap(sweep, page, end, 0);
    const struct block *next = block_table_find(sample->blocks.table, end);
    if (next == NULL || sweep->options.header_bytes == 0 || contents.releasable_bytes == 0)
        return contents;
    sweep->pins[next->stack].pinned_bytes += contents.releasable_bytes;
    sweep->pins[next->stack].sole_bytes += contents.releasable_bytes;
    return (struct heap_contents){.pinned_bytes = contents.releasable_bytes};
}

static void sweep_picked(struct sample *sample, uint64_t start, uint64_t end,
                         struct heap_contents *picked)
{
    uint64_t page_bytes = sample->picked.options.page_bytes;
    for (uint64_t stop; start < end; start = stop) {
        stop = end;
        if (!run_cursor_stretch(&sample->runs, start, &stop))
            continue;
        sample->estimated_bytes += stop - start;
        for (uint64_t page = start; page < stop; page += page_bytes) {
            if (!sampling_picks(sample->sampling, page >> sample->sampling->page_shift))
                continue;
            struct heap_contents contents = sweep_page(sample, page);
            sample_merge(picked, &contents);
            sample_merge(&sample->picked_contents, &contents);
            sample->picked_bytes += page_bytes;
        }
    }
}

struct heap_contents sample_heap(struct sample *sample, struct sweep *sweep, uint64_t start,
                                 uint64_t top, uint64_t end, struct heap_contents *picked)
{
    uint64_t page_bytes = sweep->options.page_bytes, done = start;
    struct heap_contents known = {0};
    for (const struct placed_block *placed;
         (placed = block_cursor_peek(&sample->blocks)) != NULL && placed->address < end;
         sample->blocks.at++) {
        uint64_t address = placed->address, usable_bytes = block_end(placed) - address;
        if (address >= start) {
            uint64_t weight = sampling_weight(sample->sampling, address, usable_bytes);
            known.live_blocks += weight;
            known.requested_bytes += weight * placed->block->size_bytes;
        }
        /* As in the sweep, a gap of two headers belongs to the block. */
        uint64_t first = address - MIN(address, 2 * sweep->options.header_bytes);
        first = MAX((first + page_bytes - 1) & -page_bytes, done);
        uint64_t last = MIN(block_end(placed) & -page_bytes, end);
        if (usable_bytes >= sample->sampling->large_bytes && first < last) {
            sweep_picked(sample, done, first, picked);
            struct heap_contents covered = sweep_heap(sweep, first, last, 0);
            sample_merge(&known, &covered);
            done = last;
        }
        if (block_end(placed) > end)
            break; /* it goes on in the next range */
    }
    top = CLAMP((top + page_bytes - 1) & -page_bytes, done, end);
    sweep_picked(sample, done, top, picked);
    known.releasable_bytes += run_cursor_count(&sample->runs, top, end);
    return known;
}

uint64_t sample_estimate(const struct sample *sample, uint64_t picked_bytes)
{
    return (uint64_t)((__uint128_t)picked_bytes * sample->estimated_bytes /
                      MAX(sample->picked_bytes, 1));
}

void sample_add_pins(const struct sample *sample, struct sweep *sweep)
{
    for (size_t stack = 0; stack < sweep->options.stack_count; stack++) {
        const struct stack_pins *picked = &sample->picked.pins[stack];
        sweep->pins[stack].resident_bytes += sample_estimate(sample, picked->resident_bytes);
        sweep->pins[stack].pinned_bytes += sample_estimate(sample, picked->pinned_bytes);
        sweep->pins[stack].sole_bytes += sample_estimate(sample, picked->sole_bytes);
    }
}

/* The far end of the score interval, at two deviations, for a count of pages. */
uint64_t sample_error(uint64_t rate, uint64_t page_bytes, uint64_t bytes)
{
    double unit = (double)(rate - 1) * (double)page_bytes;
    return (uint64_t)(2 * unit + 2 * sqrt(unit * (unit + (double)bytes)));
}

/* The whole is known, so a part that is nearly all of it is as sure as the rest. */
uint64_t sample_total_error(const struct sample *sample, uint64_t picked_bytes)
{
    uint64_t rest_bytes = sample->picked_bytes - MIN(picked_bytes, sample->picked_bytes);
    uint64_t error = sample_error(MAX(sample->sampling->rate, sample_estimate(sample, 1)),
                                  sample->picked.options.page_bytes,
                                  sample_estimate(sample, MIN(picked_bytes, rest_bytes)));
    return MIN(error, sample->estimated_bytes);
}
