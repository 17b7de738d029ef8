/* One process's samples, thinned as they come so that a run of any length keeps a bounded number.
 * Of the samples that one point stands for, it is the most resident. */
#ifndef COMMON_MODEL_TIMELINE_H
#define COMMON_MODEL_TIMELINE_H

#include <glib.h>

#include "common/trace/records.h"

enum { TIMELINE_MAX_POINTS = 2048 };

struct timeline_point {
    uint64_t time_ns;
    struct trace_sample sample;
    uint64_t live_bytes;
};

struct timeline {
    GArray *points;
    uint64_t stride, taken;       /* samples for each point, and how many the last one has */
    struct timeline_point latest; /* valid if there are points */
    struct trace_sample peak;     /* each figure's own */
};

void timeline_init(struct timeline *timeline);
void timeline_clear(struct timeline *timeline);
/* Returns false for a repeat of the last sample, which is ignored. */
bool timeline_add(struct timeline *timeline, const struct timeline_point *point);
/* Makes sure that the last sample is a point. */
void timeline_finish(struct timeline *timeline);

#endif
