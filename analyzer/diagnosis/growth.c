#include "analyzer/diagnosis/growth.h"

#include <math.h>

#include "analyzer/diagnosis/ranking.h"
#include "analyzer/diagnosis/sites.h"
#include "common/base/text.h"

/* What one stack, or a group of them, held at each step and at the end. */
struct track {
    int64_t stack_id;
    const char *type;
    double bytes[SERIES_STEPS + 1], resident_share, variance;
    bool grows;
};

/* For each subject: the stacks that rose most, what they held at a step, and the change in all. */
static const struct {
    const char *risen, *held, *in_all;
} queries[GROWTH_SUBJECTS] = {{"growth/risen_blocks", "growth/blocks", "growth/all_blocks"},
                              {"growth/risen_mappings", "growth/mappings", "growth/all_mappings"}};

static GPtrArray *read_tracks(const struct life *life, enum growth_subject subject,
                              const struct series *series)
{
    g_autoptr(sqlite3_stmt) risen = life_prepare(life, SQL(queries[subject].risen),
                                                 series->steps[series->count - 1]->snapshot_id,
                                                 series->steps[0]->snapshot_id, NULL);
    g_autoptr(GHashTable) by_stack = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) stacks = g_string_new("[");
    GPtrArray *tracks = g_ptr_array_new_with_free_func(g_free);

    while (statement_step(risen, life->error)) {
        struct track *track = g_new0(struct track, 1);
        track->stack_id = sqlite3_column_int64(risen, 0);
        track->type = g_intern_string((const char *)sqlite3_column_text(risen, 1));
        track->resident_share = sqlite3_column_double(risen, 2);
        track->variance = pow(sqlite3_column_double(risen, 3), 2);
        g_ptr_array_add(tracks, track);
        g_hash_table_insert(by_stack, GSIZE_TO_POINTER(track->stack_id), track);
        g_string_append_printf(stacks, "%" G_GINT64_FORMAT ",", track->stack_id);
    }
    g_string_append(stacks, "null]");
    for (size_t step = 0; tracks->len > 0 && step <= series->count; step++) {
        g_autoptr(sqlite3_stmt) held = life_prepare(
            life, SQL(queries[subject].held), series->steps[step]->snapshot_id, 0, stacks->str);
        while (statement_step(held, life->error)) {
            struct track *track =
                g_hash_table_lookup(by_stack, GSIZE_TO_POINTER(sqlite3_column_int64(held, 0)));
            if (track != NULL && g_str_equal(track->type, sqlite3_column_text(held, 1)))
                track->bytes[step] = sqlite3_column_double(held, 2);
        }
    }
    return tracks;
}

static void add_track(struct track *sum, const struct track *track)
{
    for (size_t step = 0; step <= SERIES_STEPS; step++)
        sum->bytes[step] += track->bytes[step];
    sum->variance += track->variance;
}

/* A leak whose path changes, as under a JIT, has many stacks that are each a plateau. So those that
 * do not grow alone are judged with the rest of their site, or else together by its caller. */
enum scope { BY_STACK, BY_SITE, BY_CALLER, SCOPES };

/* What a track shares with those that it is judged with; NULL to leave it out. */
static const void *group_of(const struct life *life, const struct track *track, enum scope scope)
{
    const struct site *site = site_of(life->sites, track->stack_id);

    if (scope == BY_STACK)
        return track;
    if (scope == BY_SITE)
        return site->at.function != NULL || site->at.script_function != NULL ? site->name : NULL;
    if (track->grows)
        return NULL;
    return site->at.script_function != NULL ? site->at.script_function : site->at.caller;
}

static void judge_groups(const struct life *life, GPtrArray *tracks, const struct series *series,
                         enum scope scope)
{
    g_autoptr(GHashTable) sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    double least_bytes = series->is_marked && scope == BY_STACK ? 1 : LEAST_UNMARKED_RISE_BYTES;

    for (guint i = 0; i < tracks->len; i++) {
        const void *group = group_of(life, tracks->pdata[i], scope);
        if (group == NULL)
            continue;
        if (!g_hash_table_contains(sums, group))
            g_hash_table_insert(sums, (void *)group, g_new0(struct track, 1));
        add_track(g_hash_table_lookup(sums, group), tracks->pdata[i]);
    }
    for (guint i = 0; i < tracks->len; i++) {
        struct track *track = tracks->pdata[i];
        const struct track *sum = g_hash_table_lookup(sums, group_of(life, track, scope));
        track->grows |=
            sum != NULL && ranking_is_growth(series->places, sum->bytes, series->count,
                                             MAX(least_bytes, SURE_ERRORS * sqrt(sum->variance)));
    }
}

static void describe_series(struct growth *growth, const struct life *life,
                            enum growth_subject subject, const struct series *series, size_t middle)
{
    const struct course_snapshot *first = series->steps[0], *late = series->steps[middle],
                                 *last = series->steps[series->count - 1];
    g_autoptr(sqlite3_stmt) change = life_prepare(life, SQL(queries[subject].in_all),
                                                  last->snapshot_id, late->snapshot_id, NULL);
    int64_t end_ns = field_int(
        life->process, field_known(life->process, "teardown_ns") ? "teardown_ns" : "ended_ns");

    growth->net_late_bytes =
        statement_step(change, life->error) ? sqlite3_column_int64(change, 0) : 0;
    growth->span_ns = last->time_ns - first->time_ns;
    growth->busy_ns = last->busy_ns - first->busy_ns;
    growth->idle_ns = end_ns - last->time_ns;
    growth->is_marked = series->is_marked;
    growth->marks = last->place - first->place + 1;
    growth->late_marks = series->is_marked ? MAX(1, last->place - late->place) : 0;
    growth->last_id = last->snapshot_id;
    growth->shown_from_ns = (series->is_marked ? series->steps[FEWEST_MARKS - 1] : last)->time_ns;
}

/* Sums the growing tracks of the type of the one that rose most. */
static struct growth summarise(const struct life *life, enum growth_subject subject,
                               const struct series *series, const GPtrArray *tracks)
{
    size_t last = series->count - 1, middle = ranking_middle_step(series->places, series->count);
    g_autoptr(json_t) stacks = json_array();
    struct growth growth = {0};
    struct track sum = {0};

    for (guint i = 0; i < tracks->len; i++) {
        const struct track *track = tracks->pdata[i];
        if (!track->grows || (growth.type != NULL && growth.type != track->type))
            continue;
        if (growth.type == NULL)
            growth.is_programs = site_is_programs(life->sites, track->stack_id);
        growth.type = track->type;
        double rise = track->bytes[last] - track->bytes[0];
        json_array_append_new(stacks, json_pack("[Ifff]", (json_int_t)track->stack_id,
                                                round(rise * track->resident_share), rise,
                                                track->bytes[last] - track->bytes[middle]));
        growth.bytes += llround(rise * track->resident_share);
        add_track(&sum, track);
    }
    if (growth.type == NULL)
        return growth;
    growth.stacks = text_kept(json_to_text(stacks, JSON_COMPACT));
    growth.grown_bytes = llround(sum.bytes[last] - sum.bytes[0]);
    growth.late_bytes = llround(sum.bytes[last] - sum.bytes[middle]);
    growth.is_even = ranking_is_even(series->places, sum.bytes, series->count);
    growth.is_freed_at_end = !is_most(llround(sum.bytes[last + 1]), llround(sum.bytes[last]));
    describe_series(&growth, life, subject, series, middle);
    return growth;
}

static struct growth find_growth(const struct life *life, enum growth_subject subject,
                                 const GArray *all)
{
    struct growth most = {0};

    for (guint i = 0; i < all->len; i++) {
        const struct series *series = &g_array_index(all, struct series, i);
        g_autoptr(GPtrArray) tracks = read_tracks(life, subject, series);
        for (enum scope scope = 0; scope < SCOPES; scope++)
            judge_groups(life, tracks, series, scope);
        struct growth growth = summarise(life, subject, series, tracks);
        most = growth.grown_bytes > most.grown_bytes ? growth : most;
    }
    return most;
}

struct growth growth_at(const struct moment *moment, enum growth_subject subject)
{
    struct life *life = moment->life;

    if (life->growth == NULL) {
        g_autoptr(GArray) series = moments_series(&life->course);
        life->growth = g_new(struct growth, GROWTH_SUBJECTS);
        for (enum growth_subject each = 0; each < GROWTH_SUBJECTS; each++)
            life->growth[each] = find_growth(life, each, series);
    }
    bool has_shown = field_int(moment->snapshot, "time_ns") >= life->growth[subject].shown_from_ns;
    return has_shown ? life->growth[subject] : (struct growth){0};
}
