/* SQLite's window functions do this ten times as slowly, and a compiler has 100,000 stacks. */
#include "analyzer/page/merged_stacks.h"

#include <string.h>

enum { STACK_ID, FUNCTION, FIRST_FIGURE, MOST_FIGURES = 4 };
enum { NO_STACK = -1 };

struct row {
    int64_t stack_id, stacks;
    struct function *function; /* NULL in the row for all the rest */
    double figures[MOST_FIGURES], share;
};

struct function {
    struct row rest; /* its stacks that have no row */
    char *name;
    double share;
    bool kept;
};

static void function_free(void *function)
{
    g_free(((struct function *)function)->name);
    g_free(function);
}

static struct function *function_named(GHashTable *functions, const char *name)
{
    struct function *function = g_hash_table_lookup(functions, name);
    if (function == NULL) {
        function = g_new(struct function, 1);
        *function = (struct function){.rest = {.stack_id = NO_STACK, .function = function},
                                      .name = g_strdup(name)};
        g_hash_table_insert(functions, function->name, function);
    }
    return function;
}

static GArray *read_stacks(sqlite3_stmt *query, GHashTable *functions, GError **error)
{
    GArray *stacks = g_array_new(FALSE, FALSE, sizeof(struct row));
    struct row *last = NULL;
    while (statement_step(query, error)) {
        int64_t id = sqlite3_column_int64(query, STACK_ID);
        if (last == NULL || last->stack_id != id) {
            const char *name = (const char *)sqlite3_column_text(query, FUNCTION);
            struct row row = {.stack_id = id,
                              .stacks = 1,
                              .function =
                                  function_named(functions, name ? name : "(no call stack)")};
            g_array_append_val(stacks, row);
            last = &g_array_index(stacks, struct row, stacks->len - 1);
        }
        for (int i = FIRST_FIGURE; i < sqlite3_column_count(query); i++)
            last->figures[i - FIRST_FIGURE] += sqlite3_column_double(query, i);
    }
    return stacks;
}

static void add_to(struct row *total, const struct row *row)
{
    total->stacks += row->stacks;
    total->share += row->share;
    for (int i = 0; i < MOST_FIGURES; i++)
        total->figures[i] += row->figures[i];
}

static void work_out_shares(struct row *stacks, size_t count)
{
    struct row all = {0};
    for (size_t i = 0; i < count; i++)
        add_to(&all, &stacks[i]);
    for (struct row *row = stacks; row < stacks + count; row++) {
        for (int i = 0; i < MOST_FIGURES; i++)
            row->share += row->figures[i] / (all.figures[i] + 1);
        row->function->share += row->share;
    }
}

static int rows_by_share(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return (a->share < b->share) - (a->share > b->share);
}

static int functions_by_share(const void *left, const void *right)
{
    const struct function *a = left, *b = right;
    return a->share != b->share ? (a->share < b->share ? 1 : -1) : strcmp(a->name, b->name);
}

/* GLib's sorts are stable, so ties stay in order of stack_id. */
static void merge(GArray *rows, GHashTable *functions, size_t most)
{
    work_out_shares((struct row *)rows->data, rows->len);
    g_array_sort(rows, rows_by_share);
    for (size_t i = 0; i < rows->len; i++) {
        struct row *row = &g_array_index(rows, struct row, i);
        row->function->kept |= i < most;
        if (i >= most)
            add_to(&row->function->rest, row);
    }
    g_array_set_size(rows, MIN(rows->len, most));

    g_autoptr(GList) ranked = g_list_sort(g_hash_table_get_values(functions), functions_by_share);
    struct row rest = {.stack_id = NO_STACK};
    size_t place = 0;
    for (const GList *each = ranked; each != NULL; each = each->next, place++) {
        const struct function *function = each->data;
        if (!function->kept && place >= most)
            add_to(&rest, &function->rest);
        else if (function->rest.stacks > 0)
            g_array_append_vals(rows, &function->rest, 1);
    }
    if (rest.stacks > 0)
        g_array_append_val(rows, rest);
    g_array_sort(rows, rows_by_share);
}

static void append_cell(json_t *table, const char *column, json_t *value)
{
    json_array_append_new(json_object_get(table, column), value);
}

static json_t *to_columns(struct part *part, sqlite3_stmt *query, const GArray *rows)
{
    json_t *table = json_pack("{s[]}", "stacks");
    for (int i = 0; i < sqlite3_column_count(query); i++)
        json_object_set_new(table, sqlite3_column_name(query, i), json_array());
    for (guint index = 0; index < rows->len; index++) {
        const struct row *row = &g_array_index(rows, struct row, index);
        if (row->stack_id != NO_STACK)
            g_array_append_vals(part->stack_ids, &row->stack_id, 1);
        append_cell(table, "stack_id",
                    row->stack_id != NO_STACK ? json_integer(row->stack_id) : json_null());
        append_cell(table, "function", page_text(row->function ? row->function->name : NULL));
        append_cell(table, "stacks", json_integer(row->stacks));
        for (int i = FIRST_FIGURE; i < sqlite3_column_count(query); i++)
            append_cell(table, sqlite3_column_name(query, i),
                        json_real(row->figures[i - FIRST_FIGURE]));
    }
    return table;
}

void part_add_merged_stacks(struct part *part, sqlite3 *db, const char *name,
                            const struct parameter *parameters, size_t most, GError **error)
{
    g_autofree char *path = g_strconcat("page/", name, NULL);
    g_autoptr(sqlite3_stmt) query = statement_prepare(db, SQL(path), parameters, error);
    g_autoptr(GHashTable) functions =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, function_free);
    g_assert(sqlite3_column_count(query) <= FIRST_FIGURE + MOST_FIGURES);
    g_autoptr(GArray) rows = read_stacks(query, functions, error);
    merge(rows, functions, most);
    part_add_value(part, name, to_columns(part, query, rows));
}
