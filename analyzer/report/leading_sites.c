/* The report's main table. A compiler has a hundred thousand stacks, and adding them up in a hash
 * table takes a fraction of the time that SQLite needs to sort them by name. */
#include "analyzer/report/sites.h"

#include <string.h>

#include "analyzer/report/sampled.h"

enum figure { LIVE, BLOCKS, PINNED, SOLE, RESIDENT, LEAKED, ALLOCATED, CALLS, TEMPORARY, FIGURES };

static const char *const figure_names[FIGURES] = {
    "live_bytes",   "live_blocks",     "pinned_bytes", "sole_bytes", "resident_bytes",
    "leaked_bytes", "allocated_bytes", "allocations",  "temporary",
};

struct total {
    char *key, *function; /* the latter is "" where the stack is unknown */
    int64_t figures[FIGURES];
    int64_t stacks, stack_id;
    double stack_weight; /* of stack_id: the one that holds most, or else that allocated most */
    size_t turn;
};

static void total_free(void *total)
{
    g_free(((struct total *)total)->key);
    g_free(((struct total *)total)->function);
    g_free(total);
}

static struct total *total_of(GHashTable *totals, const char *key)
{
    struct total *total = g_hash_table_lookup(totals, key);

    if (total == NULL) {
        total = g_new0(struct total, 1);
        total->key = g_strdup(key);
        total->turn = SIZE_MAX;
        g_hash_table_insert(totals, total->key, total);
    }
    return total;
}

/* The query gives a key to add up by, function, stack_id, the stack's weight, whether it is a stack
 * not yet counted, and then figures from `first` on. */
static void add_rows(const struct moment *moment, GHashTable *totals, enum figure first,
                     const char *sql)
{
    enum { KEY, FUNCTION, STACK, WEIGHT, IS_NEW, FIRST_FIGURE };
    g_autoptr(sqlite3_stmt) rows = statement_prepare(
        moment->db, sql,
        BIND(bind_int(":snapshot", moment->snapshot_id), bind_int(":process", moment->process_id)),
        moment->error);

    while (statement_step(rows, moment->error)) {
        struct total *total = total_of(totals, (const char *)sqlite3_column_text(rows, KEY));
        double weight = sqlite3_column_double(rows, WEIGHT);

        if (total->stack_id == 0 || weight > total->stack_weight) {
            const char *function = (const char *)sqlite3_column_text(rows, FUNCTION);
            g_free(total->function);
            total->function = g_strdup(function != NULL ? function : "");
            total->stack_id = sqlite3_column_int64(rows, STACK);
            total->stack_weight = weight;
        }
        total->stacks += sqlite3_column_int(rows, IS_NEW);
        for (int column = FIRST_FIGURE; column < sqlite3_column_count(rows); column++) {
            int64_t *sum = &total->figures[first + column - FIRST_FIGURE];
            if (__builtin_add_overflow(*sum, sqlite3_column_int64(rows, column), sum))
                *sum = INT64_MAX;
        }
    }
}

static int by_figure(const void *left, const void *right, void *figure)
{
    const struct total *a = *(struct total *const *)left, *b = *(struct total *const *)right;
    int64_t first = a->figures[*(enum figure *)figure], second = b->figures[*(enum figure *)figure];
    return first != second ? (first > second ? -1 : 1) : strcmp(a->key, b->key);
}

static int by_held(const void *left, const void *right)
{
    const struct total *a = *(struct total *const *)left, *b = *(struct total *const *)right;
    int64_t first = a->figures[RESIDENT] / 2 + a->figures[PINNED] / 2;
    int64_t second = b->figures[RESIDENT] / 2 + b->figures[PINNED] / 2;
    return first != second ? (first > second ? -1 : 1)
                           : by_figure(left, right, &(enum figure){ALLOCATED});
}

static int by_turn(const void *left, const void *right)
{
    const struct total *a = *(struct total *const *)left, *b = *(struct total *const *)right;
    return a->turn != b->turn ? (a->turn < b->turn ? -1 : 1) : by_held(left, right);
}

/* The leaders of four rankings take turns. What was only allocated gets every other turn. */
static void take_turns(GPtrArray *totals)
{
    static const struct {
        enum figure figure;
        int64_t least;
        size_t stride;
    } rankings[] = {{PINNED, MIB, 1}, {RESIDENT, 1, 1}, {LEAKED, 1, 1}, {ALLOCATED, 0, 2}};

    for (size_t i = 0; i < G_N_ELEMENTS(rankings); i++) {
        enum figure figure = rankings[i].figure;
        g_ptr_array_sort_with_data(totals, by_figure, &figure);
        for (size_t place = 0; place < totals->len; place++) {
            struct total *total = totals->pdata[place];
            if (total->figures[figure] >= rankings[i].least)
                total->turn = MIN(total->turn, place * rankings[i].stride);
        }
    }
    g_ptr_array_sort(totals, by_turn);
}

static json_t *describe(const struct moment *moment, const struct total *total)
{
    json_t *site = json_pack(
        "{so sI sI}", "function", json_text(*total->function != '\0' ? total->function : NULL),
        "stack_id", (json_int_t)total->stack_id, "stacks", (json_int_t)total->stacks);

    for (enum figure figure = 0; figure < FIGURES; figure++) {
        bool known = figure < PINNED || figure > RESIDENT || moment_has_pages(moment);
        known &= figure != TEMPORARY || !is_sampled(moment->process);
        json_object_set_new(site, figure_names[figure],
                            known ? json_integer(total->figures[figure]) : json_null());
    }
    return site;
}

json_t *sites_leading(const struct moment *moment, int64_t most)
{
    g_autoptr(GHashTable) by_function =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, total_free);
    g_autoptr(GPtrArray) totals = g_ptr_array_new();
    json_t *sites = json_array();
    GHashTableIter each;
    void *total;

    add_rows(moment, by_function, ALLOCATED, SQL("sites/leading_allocated"));
    /* A forked child has blocks from stacks that never allocated in it. */
    add_rows(moment, by_function, LIVE, SQL("sites/leading_live"));
    add_rows(moment, by_function, LEAKED, SQL("sites/leading_leaked"));

    g_hash_table_iter_init(&each, by_function);
    while (g_hash_table_iter_next(&each, NULL, &total))
        g_ptr_array_add(totals, total);
    take_turns(totals);
    g_ptr_array_set_size(totals, (int)MIN(totals->len, most));
    g_ptr_array_sort(totals, by_held);
    for (size_t i = 0; i < totals->len; i++)
        json_array_append_new(sites, describe(moment, totals->pdata[i]));
    return sites;
}
