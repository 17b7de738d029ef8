#include "common/model/timeline.h"

void timeline_init(struct timeline *timeline)
{
    *timeline = (struct timeline){
        .points = g_array_new(FALSE, FALSE, sizeof(struct timeline_point)),
        .stride = 1,
        .taken = 1,
    };
}

void timeline_clear(struct timeline *timeline)
{
    g_array_unref(timeline->points);
}

static const struct timeline_point *higher(const struct timeline_point *earlier,
                                           const struct timeline_point *later)
{
    return earlier->sample.resident_bytes > later->sample.resident_bytes ? earlier : later;
}

static void halve(struct timeline *timeline)
{
    struct timeline_point *points = (struct timeline_point *)timeline->points->data;
    size_t count = timeline->points->len / 2;
    for (size_t i = 0; i < count; i++)
        points[i] = *higher(&points[2 * i], &points[2 * i + 1]);
    g_array_set_size(timeline->points, count);
    timeline->stride *= 2;
}

static struct timeline_point *last_point(const struct timeline *timeline)
{
    return &g_array_index(timeline->points, struct timeline_point, timeline->points->len - 1);
}

bool timeline_add(struct timeline *timeline, const struct timeline_point *point)
{
    if (memcmp(point, &timeline->latest, sizeof *point) == 0)
        return false;
    struct trace_sample *peak = &timeline->peak;
    peak->virtual_bytes = MAX(peak->virtual_bytes, point->sample.virtual_bytes);
    peak->private_bytes = MAX(peak->private_bytes, point->sample.private_bytes);
    peak->resident_bytes = MAX(peak->resident_bytes, point->sample.resident_bytes);
    timeline->latest = *point;
    if (timeline->taken < timeline->stride) {
        *last_point(timeline) = *higher(last_point(timeline), point);
        timeline->taken++;
        return true;
    }
    /* An even number, that leaves one for timeline_finish(). */
    if (timeline->points->len == TIMELINE_MAX_POINTS - 2)
        halve(timeline);
    g_array_append_vals(timeline->points, point, 1);
    timeline->taken = 1;
    return true;
}

void timeline_finish(struct timeline *timeline)
{
    if (timeline->points->len > 0 &&
        memcmp(last_point(timeline), &timeline->latest, sizeof timeline->latest) != 0)
        g_array_append_val(timeline->points, timeline->latest);
}
