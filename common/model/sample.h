/* Estimates what heaps hold from the pages of a sampled recording; see schema/sampling.h.
 *
 * Pages that lie wholly in a large block, or in glibc's top, are known. The other resident pages
 * are taken to be like the picked ones among them, so the estimates add up to what is resident.
 */
#ifndef COMMON_MODEL_SAMPLE_H
#define COMMON_MODEL_SAMPLE_H

#include "common/model/sweep.h"
#include "schema/sampling.h"

struct sample {
    const struct sampling *sampling;
    struct sweep picked;        /* goes over the picked pages */
    struct block_cursor blocks; /* finds the large blocks */
    struct run_cursor runs;
    uint64_t estimated_bytes, picked_bytes; /* resident: of all but the known pages; and picked */
    struct heap_contents picked_contents;
};

/* NULL, which sample_free accepts, if `sampling` records every block. */
struct sample *sample_new(const struct sampling *sampling, const struct sweep *sweep,
                          const struct trace_snapshot *snapshot, const struct block_table *blocks);
void sample_free(struct sample *sample);

/* In place of sweep_heap, on whose `sweep` it counts the known pages. It returns those, with the
 * estimated blocks, and adds the picked ones to `*picked`. All from `top` on is free. */
struct heap_contents sample_heap(struct sample *sample, struct sweep *sweep, uint64_t start,
                                 uint64_t top, uint64_t end, struct heap_contents *picked);

/* Adds up the resident bytes of two sets of pages. */
void sample_merge(struct heap_contents *all, const struct heap_contents *part);

/* After the last heap: what bytes on picked pages stand for; and the same for each stack. */
uint64_t sample_estimate(const struct sample *sample, uint64_t picked_bytes);
void sample_add_pins(const struct sample *sample, struct sweep *sweep);

/* The error of a sum over all heaps, such as their pinned bytes, given its part on picked pages. */
uint64_t sample_total_error(const struct sample *sample, uint64_t picked_bytes);

/* An estimate of bytes is within this of the truth at least 19 times in 20. It is a bound, for the
 * worst case that those bytes fill whole pages, scattered at random. */
uint64_t sample_error(uint64_t rate, uint64_t page_bytes, uint64_t bytes);

#endif
