#include "analyzer/diagnosis/site_ranking.h"

#include <math.h>
#include <string.h>

#include "analyzer/diagnosis/ranking.h"

struct stack_row {
    struct site *site;
    double figures[MOST_SITE_FIGURES];
};

static GArray *read_rows(const struct moment *moment, sqlite3_stmt *query, bool with_empty)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct stack_row));

    while (statement_step(query, moment->error)) {
        struct stack_row row = {.site =
                                    site_of(moment->life->sites, sqlite3_column_int64(query, 0))};
        for (int i = 0; i < MIN(sqlite3_column_count(query) - 1, MOST_SITE_FIGURES); i++)
            row.figures[i] = sqlite3_column_double(query, i + 1);
        if (row.figures[0] > 0 || with_empty)
            g_array_append_val(rows, row);
    }
    return rows;
}

static void add_row(struct site_total *total, const struct stack_row *row)
{
    bool is_first = total->largest == NULL;

    if (is_first || row->figures[0] > total->maxima[0])
        total->largest = row->site;
    for (int i = 0; i < MOST_SITE_FIGURES; i++) {
        total->figures[i] += row->figures[i];
        total->maxima[i] = is_first ? row->figures[i] : MAX(total->maxima[i], row->figures[i]);
    }
}

static GPtrArray *add_up(const GArray *rows)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
    GPtrArray *totals = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < rows->len; i++) {
        const struct stack_row *row = &g_array_index(rows, struct stack_row, i);
        struct site_total *total = g_hash_table_lookup(by_name, row->site->name);
        if (total == NULL) {
            total = g_memdup2(&(struct site_total){.name = row->site->name}, sizeof *total);
            g_hash_table_insert(by_name, (void *)total->name, total);
            g_ptr_array_add(totals, total);
        }
        total->stacks += row->site->stack_id != 0 && g_hash_table_add(counted, row->site);
        add_row(total, row);
    }
    return totals;
}

static int by_bytes(const void *left, const void *right)
{
    const struct site_total *a = *(void *const *)left, *b = *(void *const *)right;
    return a->figures[0] != b->figures[0] ? (a->figures[0] > b->figures[0] ? -1 : 1)
                                          : strcmp(a->name, b->name);
}

static void largest_first(GPtrArray *totals, size_t most)
{
    g_ptr_array_sort(totals, by_bytes);
    g_ptr_array_set_size(totals, (int)MIN(totals->len, most));
}

static json_t *describe(const struct site_total *total, sqlite3_stmt *query)
{
    const struct site *site = total->largest;
    json_t *object = json_pack("{so so sI}", "function", json_text(site->at.function), "stack_id",
                               site->stack_id != 0 ? json_integer(site->stack_id) : json_null(),
                               "stacks", (json_int_t)total->stacks);

    for (int i = 0; i < MIN(sqlite3_column_count(query) - 1, MOST_SITE_FIGURES); i++) {
        const char *name = sqlite3_column_name(query, i + 1);
        double figure = (g_str_has_prefix(name, "largest_") ? total->maxima : total->figures)[i];
        json_object_set_new(
            object, name,
            json_integer(figure >= 0x1p63 ? INT64_MAX : llround(MAX(figure, -0x1p62))));
    }
    json_object_del(object, "weight");
    if (site->through != NULL)
        json_object_set_new(object, "through", json_text(site->through));
    return object;
}

/* A function that lies on the stacks of many sites. */
struct caller {
    struct site_total total;
    const struct stack_row *last_row; /* that was added to the total */
    GHashTable *callees;              /* a set of those sites' functions */
    size_t depth;                     /* the greatest in any stack */
};

static void caller_free(void *caller)
{
    g_hash_table_unref(((struct caller *)caller)->callees);
    g_free(caller);
}

static void add_to_callers(GHashTable *callers, struct stack stack, const struct stack_row *row)
{
    for (size_t i = stack.site; i < MIN(stack.count, stack.site + MOST_CALLER_DEPTH); i++) {
        const char *function = stack.frames[i].function;
        if (!stack.frames[i].in_program || !stack.frames[i].named)
            continue;
        if (g_str_equal(function, "main") || g_str_equal(function, "_start"))
            break;
        struct caller *caller = g_hash_table_lookup(callers, function);
        if (caller == NULL) {
            caller = g_new(struct caller, 1);
            *caller =
                (struct caller){.total.name = function, .callees = g_hash_table_new(NULL, NULL)};
            g_hash_table_insert(callers, (void *)function, caller);
        }
        if (caller->last_row != row) {
            add_row(&caller->total, row);
            caller->total.stacks++;
        }
        caller->last_row = row;
        caller->depth = MAX(caller->depth, i - stack.site);
        g_hash_table_add(caller->callees, (void *)stack.frames[stack.site].function);
    }
}

/* An inner function has no more bytes than its own callers. */
static bool is_further_in(const struct caller *a, const struct caller *b)
{
    if (a->total.figures[0] != b->total.figures[0])
        return a->total.figures[0] < b->total.figures[0];
    return a->depth != b->depth ? a->depth < b->depth : strcmp(a->total.name, b->total.name) < 0;
}

static int larger_row_first(const void *left, const void *right)
{
    const struct stack_row *a = left, *b = right;
    return (a->figures[0] < b->figures[0]) - (a->figures[0] > b->figures[0]);
}

/* The innermost function that has most of the bytes, unless the first site has much of them. */
static void add_shared_caller(const struct moment *moment, GArray *rows, sqlite3_stmt *query,
                              json_t *ranking)
{
    g_autoptr(GHashTable) callers = g_hash_table_new_full(NULL, NULL, NULL, caller_free);
    struct caller *best = NULL, *caller;
    double bytes = 0, read_bytes = 0;
    GHashTableIter each;

    for (guint i = 0; i < rows->len; i++)
        bytes += g_array_index(rows, struct stack_row, i).figures[0];
    if ((double)field_int(json_array_get(ranking, 0), "bytes") >= bytes / MUCH)
        return;
    g_array_sort(rows, larger_row_first);
    for (guint i = 0; i < MIN(rows->len, MOST_STACKS_READ); i++) {
        const struct stack_row *row = &g_array_index(rows, struct stack_row, i);
        read_bytes += row->figures[0];
        if (row->site->at.script_function == NULL) /* a script's line says more than any caller */
            add_to_callers(callers, life_stack(moment->life, row->site->stack_id), row);
    }
    for (g_hash_table_iter_init(&each, callers);
         g_hash_table_iter_next(&each, NULL, (void **)&caller);) {
        if (caller->total.figures[0] > read_bytes / MOST &&
            g_hash_table_size(caller->callees) >= FEWEST_CALLEES &&
            (best == NULL || is_further_in(caller, best)))
            best = caller;
    }
    if (best == NULL)
        return;
    struct site_total total = best->total;
    total.largest = &(struct site){.stack_id = total.largest->stack_id, .at.function = total.name};
    json_array_insert_new(ranking, 0, describe(&total, query));
    json_object_set_new(json_array_get(ranking, 0), "callees",
                        json_integer(g_hash_table_size(best->callees)));
}

json_t *sites_ranked(const struct moment *moment, struct site_query how, int64_t most)
{
    g_autoptr(sqlite3_stmt) query =
        life_prepare(moment->life, how.sql, moment->snapshot_id, how.number, how.rows);
    g_autoptr(GArray) rows = read_rows(moment, query, how.order != NULL);
    json_t *ranking = json_array();

    for (bool moved = true; moved;) {
        g_autoptr(GPtrArray) totals = add_up(rows);
        (how.order != NULL ? how.order : largest_first)(totals, (size_t)most);
        moved = false;
        for (guint i = 0; i < totals->len; i++)
            moved |=
                site_settle(moment->life->sites, ((struct site_total *)totals->pdata[i])->largest);
        for (guint i = 0; !moved && i < totals->len; i++)
            json_array_append_new(ranking, describe(totals->pdata[i], query));
    }
    if (how.with_shared_caller)
        add_shared_caller(moment, rows, query, ranking);
    return ranking;
}

json_t *sites_freed(const struct moment *moment)
{
    return sites_ranked(moment, SITES(SQL("sites/freed"), .with_shared_caller = true),
                        FINDING_SITES);
}
