/* Questions about a snapshot's runs of resident pages. */
#ifndef COMMON_MODEL_PAGE_RUNS_H
#define COMMON_MODEL_PAGE_RUNS_H

#include "common/trace/records.h"

/* Only moves upwards: each question must start at or above the one before. */
struct run_cursor {
    const struct page_run *runs;
    size_t next, count;
};

struct run_cursor run_cursor_at(const struct trace_snapshot *snapshot, uint64_t address);

/* Whether the page at `start` is resident. Lowers `*end` to where the answer changes. */
static inline bool run_cursor_stretch(struct run_cursor *cursor, uint64_t start, uint64_t *end)
{
    while (cursor->next < cursor->count && cursor->runs[cursor->next].end <= start)
        cursor->next++;
    if (cursor->next == cursor->count)
        return false;
    const struct page_run *run = &cursor->runs[cursor->next];
    bool resident = run->start <= start;
    uint64_t change = resident ? run->end : run->start;
    *end = change < *end ? change : *end;
    return resident;
}

/* The resident bytes of [start, end). */
static inline uint64_t run_cursor_count(struct run_cursor *cursor, uint64_t start, uint64_t end)
{
    uint64_t bytes = 0;
    for (uint64_t stop; start < end; start = stop) {
        stop = end;
        if (run_cursor_stretch(cursor, start, &stop))
            bytes += stop - start;
    }
    return bytes;
}

/* The usage of the part [start, end) of one of the snapshot's regions. The kernel gives only the
 * whole region's, so all but the resident bytes are in proportion. */
struct region_usage region_share(const struct trace_snapshot *snapshot,
                                 const struct trace_region *region, uint64_t start, uint64_t end);

void region_usage_add(struct region_usage *total, const struct region_usage *part);

#endif
