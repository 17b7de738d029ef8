#include "analyzer/diagnosis/moments.h"

#include <stdlib.h>

#include "analyzer/diagnosis/ranking.h"

static const struct course_snapshot *snapshot_at(const struct course *course, guint index)
{
    return &g_array_index(course->snapshots, struct course_snapshot, index);
}

/* A mark says that its moment matters, even where the program exits at once. */
static bool is_at_work(const struct course_snapshot *snapshot)
{
    return !snapshot->in_teardown || snapshot->occasion == AT_MARK;
}

GArray *moments_candidates(const struct course *course)
{
    const struct course_snapshot *freest[IN_PASSING + 1] = {0}, *last[IN_PASSING + 1] = {0};
    const struct course_snapshot *last_at_work = NULL;
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(int64_t));

    for (guint i = 0; i < course->snapshots->len; i++) {
        const struct course_snapshot *each = snapshot_at(course, i);
        last_at_work = !each->in_teardown ? each : last_at_work;
        if (!is_at_work(each))
            continue;
        last[each->occasion] = each;
        if (freest[each->occasion] == NULL ||
            freest[each->occasion]->free_heap_bytes <= each->free_heap_bytes)
            freest[each->occasion] = each;
    }
    for (guint i = 0; i < course->snapshots->len; i++) {
        const struct course_snapshot *each = snapshot_at(course, i);
        if (each->snapshot_id == course->peak_id || each == last_at_work ||
            each == freest[each->occasion] || each->occasion == AT_END ||
            (each->occasion != IN_PASSING && each == last[each->occasion]) ||
            (each->occasion == AT_STEADY_STATE && is_at_work(each)))
            g_array_append_val(ids, each->snapshot_id);
    }
    return ids;
}

/* The time of the nearest sample in one direction at which a spell is over, or of the last. */
static int64_t edge_ns(const struct course *course, const struct course_snapshot *now,
                       int direction, int64_t lowest_bytes, int64_t highest_bytes, bool *rose)
{
    int64_t time_ns = now->time_ns;

    for (guint i = 0; i < course->samples->len; i++) {
        const struct course_sample *sample =
            &g_array_index(course->samples, struct course_sample,
                           direction > 0 ? i : course->samples->len - 1 - i);
        if (direction > 0 ? sample->time_ns <= now->time_ns : sample->time_ns > now->time_ns)
            continue;
        *rose = sample->live_bytes > highest_bytes;
        /* A process that does nothing is seldom sampled, so a spell lasts until the next one. */
        if (*rose || sample->live_bytes < lowest_bytes)
            return direction > 0 ? sample->time_ns : time_ns;
        time_ns = sample->time_ns;
    }
    return time_ns;
}

struct spell moments_spell(const struct course *course, int64_t snapshot_id)
{
    const struct course_snapshot *mark = NULL;
    struct spell spell = {.occasion = IN_PASSING};
    bool rose;

    for (guint i = 0; i < course->snapshots->len; i++) {
        const struct course_snapshot *now = snapshot_at(course, i);
        mark = now->occasion == AT_MARK ? now : mark;
        if (now->snapshot_id != snapshot_id)
            continue;
        spell.occasion = (enum occasion)now->occasion;
        spell.is_marked = mark == now || (mark != NULL && now->occasion == AT_END &&
                                          is_most(mark->free_heap_bytes, now->free_heap_bytes));
        int64_t refilled = now->live_bytes + now->free_heap_bytes / MOST;
        int64_t ripple = now->resident_bytes / SLIGHT;
        int64_t low = now->live_bytes - ripple, high = now->live_bytes + ripple;
        spell.free_ns = edge_ns(course, now, 1, INT64_MIN, refilled, &spell.is_reused) -
                        edge_ns(course, now, -1, INT64_MIN, refilled, &spell.was_live);
        spell.quiet_ns =
            edge_ns(course, now, 1, low, high, &rose) - edge_ns(course, now, -1, low, high, &rose);
    }
    return spell;
}

static void add_series(GArray *all, const struct course *course, const GPtrArray *snapshots,
                       bool is_marked)
{
    struct series series = {.count = MIN(snapshots->len, SERIES_STEPS), .is_marked = is_marked};

    if (snapshots->len < (is_marked ? FEWEST_MARKS : FEWEST_UNMARKED_STEPS))
        return;
    for (size_t step = 0; step < series.count; step++) {
        series.steps[step] = snapshots->pdata[step * (snapshots->len - 1) / (series.count - 1)];
        series.places[step] = is_marked ? series.steps[step]->place : series.steps[step]->time_ns;
    }
    series.steps[series.count] = snapshot_at(course, course->snapshots->len - 1);
    g_array_append_val(all, series);
}

/* Such a spell says nothing of whether more work would take more memory. */
static bool only_idled(const struct course_snapshot *before, const struct course_snapshot *now)
{
    int64_t live_rise = now->live_bytes - before->live_bytes,
            private_rise = now->private_bytes - before->private_bytes;
    /* Shared mappings are neither live nor private. */
    int64_t resident_rise = now->resident_bytes - before->resident_bytes;
    int64_t span_ns = now->time_ns - before->time_ns, ripple = now->resident_bytes / UNCHANGED;

    if (resident_rise > now->resident_bytes / SLIGHT)
        return false;
    if (span_ns < BRIEF_NS && now->occasion != AT_END)
        return llabs(live_rise) + llabs(private_rise) <= ripple;
    return MAX(live_rise, private_rise) <= ripple &&
           (now->occasion == AT_END || is_negligible(now->busy_ns - before->busy_ns, span_ns));
}

/* A buffer that doubles is in both places for an instant, which is no rise and fall. The snapshots
 * of that level stand above the next, which has gained at least half as much on the one before. */
static bool is_in_both_places(const struct course *course, guint first)
{
    const struct course_snapshot *now = snapshot_at(course, first), *next = now;
    const struct course_snapshot *last = snapshot_at(course, course->snapshots->len - 1);

    while (next < last && next->live_bytes == now->live_bytes)
        next++;
    int64_t fall = now->live_bytes - next->live_bytes;

    return !next->in_teardown && fall > next->live_bytes / SLIGHT &&
           is_most(next->live_bytes - (now - 1)->live_bytes, fall);
}

GArray *moments_series(const struct course *course)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct series));
    g_autoptr(GPtrArray) firsts = g_ptr_array_new();
    g_autoptr(GPtrArray) working = g_ptr_array_new();
    g_autoptr(GHashTable) by_label =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    bool is_doubling = false;

    for (guint i = 0; i < course->snapshots->len; i++) {
        const struct course_snapshot *each = snapshot_at(course, i);
        void *label = GSIZE_TO_POINTER(each->series);
        if (i > 0 && each->live_bytes != (each - 1)->live_bytes)
            is_doubling = is_in_both_places(course, i);
        if (!each->in_teardown && !is_doubling &&
            (working->len == 0 || !only_idled(working->pdata[working->len - 1], each)))
            g_ptr_array_add(working, (void *)each);
        if (each->occasion != AT_MARK)
            continue;
        if (!g_hash_table_contains(by_label, label)) {
            g_hash_table_insert(by_label, label, g_ptr_array_new());
            g_ptr_array_add(firsts, label);
        }
        g_ptr_array_add(g_hash_table_lookup(by_label, label), (void *)each);
    }
    for (guint i = 0; i < firsts->len && all->len < MOST_SERIES; i++)
        add_series(all, course, g_hash_table_lookup(by_label, firsts->pdata[i]), true);
    if (all->len == 0)
        add_series(all, course, working, false);
    return all;
}
