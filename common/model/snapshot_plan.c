#include "common/model/snapshot_plan.h"

/* A resident size that moves by less than a tenth is steady. */
enum { MAX_PERIODIC_SNAPSHOTS = 8, STEADY_SNAPSHOTS = 5, STEADY_FRACTION = 10 };
enum { MAX_STEADY_STATES = 3 };

/* Groups entries by process and kind, each group in order of time. */
static int compare_entries(const void *left, const void *right)
{
    const struct trace_index_entry *a = left, *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return (a->snapshot > b->snapshot) - (a->snapshot < b->snapshot);
}

static void keep_highest(const struct trace_index_entry *entries, size_t count, bool *keep)
{
    size_t highest = 0;
    for (size_t i = 1; i < count; i++) {
        if (entries[i].resident_bytes >= entries[highest].resident_bytes)
            highest = i;
    }
    keep[entries[highest].snapshot] = true;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static size_t periodic_quota(const struct trace_index_entry *entries, size_t count)
{
    uint64_t least = UINT64_MAX, most = 0;
    for (size_t i = 0; i < count; i++) {
        least = MIN(least, entries[i].resident_bytes);
        most = MAX(most, entries[i].resident_bytes);
    }
    return most - least <= most / STEADY_FRACTION ? STEADY_SNAPSHOTS : MAX_PERIODIC_SNAPSHOTS;
}

static void keep_spread(const struct trace_index_entry *entries, size_t count, size_t quota,
                        bool *keep)
{
    uint64_t first_ns = entries[0].time_ns,
             span_ns = distance(entries[count - 1].time_ns, first_ns);
    size_t next = 0;
    for (size_t step = 0; step < quota; step++) {
        uint64_t target_ns = first_ns + span_ns / (quota - 1) * step;
        while (next + 1 < count && distance(entries[next + 1].time_ns, target_ns) <=
                                       distance(entries[next].time_ns, target_ns))
            next++;
        keep[entries[next].snapshot] = true;
    }
}

/* The last, and those that most time passed after before the next. */
static void keep_longest(const struct trace_index_entry *entries, size_t count, bool *keep)
{
    keep[entries[count - 1].snapshot] = true;
    for (size_t kept = 1; kept < MIN(count, MAX_STEADY_STATES); kept++) {
        size_t longest = 0;
        uint64_t longest_ns = 0;
        for (size_t i = 0; i + 1 < count; i++) {
            uint64_t span_ns = distance(entries[i + 1].time_ns, entries[i].time_ns);
            if (!keep[entries[i].snapshot] && span_ns >= longest_ns) {
                longest = i;
                longest_ns = span_ns;
            }
        }
        keep[entries[longest].snapshot] = true;
    }
}

static void plan_group(const struct trace_index_entry *entries, size_t count, bool *keep)
{
    size_t quota = periodic_quota(entries, count);
    if (entries->kind == TRACE_SNAPSHOT_PEAK) {
        keep_highest(entries, count, keep);
    } else if (entries->kind == TRACE_SNAPSHOT_STEADY) {
        keep_longest(entries, count, keep);
    } else if (entries->kind == TRACE_SNAPSHOT_BEFORE_RELEASE) {
        keep[entries[count - 1].snapshot] = true;
    } else if (entries->kind == TRACE_SNAPSHOT_PERIODIC && count > quota) {
        keep_spread(entries, count, quota, keep);
    } else {
        for (size_t i = 0; i < count; i++)
            keep[entries[i].snapshot] = entries->kind != TRACE_SNAPSHOT_BASELINE;
    }
}

bool *plan_snapshots(const GArray *index)
{
    bool *keep = g_new0(bool, trace_last_snapshot(index) + 1);
    g_autoptr(GArray) sorted = g_array_copy((GArray *)index);
    g_array_sort(sorted, compare_entries);
    const struct trace_index_entry *entries = (const struct trace_index_entry *)sorted->data;
    for (size_t first = 0, end = 0; first < sorted->len; first = end) {
        while (end < sorted->len && entries[end].process == entries[first].process &&
               entries[end].kind == entries[first].kind)
            end++;
        plan_group(&entries[first], end - first, keep);
    }
    return keep;
}
