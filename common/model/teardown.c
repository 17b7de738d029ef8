#include "common/model/teardown.h"

enum {
    SHORTEST_PAUSE_NS = 800000000, /* a fall that stops for this long was not the last thing done */
    PAUSES_IN_A_LIFE = 50,         /* but a long-lived service takes its time to stop */
    SMALLEST_FALL_BYTES = 1 << 20,
};

struct fall {
    uint64_t start_ns, top_bytes, end_bytes;
};

static uint64_t live_bytes(const struct timeline_point *point)
{
    return point->live_bytes != UNKNOWN ? point->live_bytes : 0;
}

static uint64_t resident_bytes(const struct timeline_point *point)
{
    return point->sample.resident_bytes;
}

/* Climbs back from the last sample for as long as the figure keeps getting higher. */
static struct fall final_fall(const GArray *points,
                              uint64_t (*figure)(const struct timeline_point *))
{
    const struct timeline_point *first = (const struct timeline_point *)points->data;
    const struct timeline_point *last = first + points->len - 1, *top = last;
    uint64_t pause_ns = MAX(SHORTEST_PAUSE_NS, (last->time_ns - first->time_ns) / PAUSES_IN_A_LIFE);

    for (const struct timeline_point *point = last; point-- > first;) {
        if (figure(point) > figure(top) + figure(top) / 100 + SMALLEST_FALL_BYTES / 16)
            top = point;
        else if (top->time_ns - point->time_ns > pause_ns || figure(point) < figure(top) / 10 * 9)
            break;
    }
    bool is_real = figure(top) - figure(last) >= MAX(SMALLEST_FALL_BYTES, figure(top) / 4);
    return (struct fall){is_real ? top->time_ns : UNKNOWN, figure(top), figure(last)};
}

uint64_t teardown_start(const struct timeline *timeline, uint64_t pinned_bytes)
{
    if (timeline->points->len == 0)
        return UNKNOWN;
    struct fall live = final_fall(timeline->points, live_bytes);

    /* A real share of the data stayed, all among what was freed: the program was still using it. */
    if (live.start_ns != UNKNOWN && live.end_bytes >= live.top_bytes / 50 &&
        pinned_bytes >= (live.top_bytes - live.end_bytes) / 3)
        return UNKNOWN;
    return MIN(live.start_ns, final_fall(timeline->points, resident_bytes).start_ns);
}
