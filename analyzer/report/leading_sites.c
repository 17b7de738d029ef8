#include "analyzer/report/leading_sites.h"

#include <string.h>

#include "analyzer/diagnosis/ranking.h"
#include "analyzer/diagnosis/site_ranking.h"

/* The columns of the query. The first has done its work, and makes room for a site's turn. */
enum figure { TURN, LIVE, BLOCKS, PINNED, SOLE, RESIDENT, LEAKED, ALLOCATED };

static int larger_first(double first, double second)
{
    return (first < second) - (first > second);
}

static int by_figure(const void *left, const void *right, void *figure)
{
    const struct site_total *a = *(void *const *)left, *b = *(void *const *)right;
    int order =
        larger_first(a->figures[*(enum figure *)figure], b->figures[*(enum figure *)figure]);
    return order != 0 ? order : strcmp(a->name, b->name);
}

static int by_held(const void *left, const void *right)
{
    const struct site_total *a = *(void *const *)left, *b = *(void *const *)right;
    int order = larger_first(a->figures[RESIDENT] + a->figures[PINNED],
                             b->figures[RESIDENT] + b->figures[PINNED]);
    return order != 0 ? order : by_figure(left, right, &(enum figure){ALLOCATED});
}

static int by_turn(const void *left, const void *right)
{
    const struct site_total *a = *(void *const *)left, *b = *(void *const *)right;
    int order = larger_first(b->figures[TURN], a->figures[TURN]);
    return order != 0 ? order : by_held(left, right);
}

/* The leaders of four rankings take turns. What was only allocated gets every other turn. */
static void take_turns(GPtrArray *totals, size_t most)
{
    static const struct {
        enum figure figure;
        double least, stride;
    } rankings[] = {{PINNED, LISTED_BYTES, 1}, {RESIDENT, 1, 1}, {LEAKED, 1, 1}, {ALLOCATED, 0, 2}};

    for (guint place = 0; place < totals->len; place++)
        ((struct site_total *)totals->pdata[place])->figures[TURN] = G_MAXDOUBLE;
    for (size_t i = 0; i < G_N_ELEMENTS(rankings); i++) {
        enum figure figure = rankings[i].figure;
        g_ptr_array_sort_with_data(totals, by_figure, &figure);
        for (guint place = 0; place < totals->len; place++) {
            struct site_total *total = totals->pdata[place];
            if (total->figures[figure] >= rankings[i].least)
                total->figures[TURN] = MIN(total->figures[TURN], place * rankings[i].stride);
        }
    }
    g_ptr_array_sort(totals, by_turn);
    g_ptr_array_set_size(totals, (int)MIN(totals->len, most));
    g_ptr_array_sort(totals, by_held);
}

json_t *sites_leading(const struct moment *moment, int64_t most)
{
    static const char *const of_pages[] = {"pinned_bytes", "sole_bytes", "resident_bytes"};
    json_t *sites = sites_ranked(moment, SITES(SQL("sites/leading"), .order = take_turns), most);

    FOR_EACH_ITEM (site, sites) {
        for (size_t i = 0; i < G_N_ELEMENTS(of_pages) && !(moment->known & KNOWN_PAGES); i++)
            json_object_set_new(site, of_pages[i], json_null());
        if (moment_is_sampled(moment))
            json_object_set_new(site, "temporary", json_null());
    }
    return sites;
}
