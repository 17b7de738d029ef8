#include "analyzer/cli/rows.h"

#include <string.h>

#include "analyzer/query/user_sql.h"
#include "common/base/table.h"
#include "common/base/text.h"

enum { BATCH_BYTES = 2 << 20, CELL_OVERHEAD_BYTES = 32 };

static bool is_number(sqlite3_stmt *statement, int column)
{
    int type = sqlite3_column_type(statement, column);
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

/* A new string, or NULL for NULL. */
static char *column_text(sqlite3_stmt *statement, int column)
{
    if (is_number(statement, column))
        return g_strdup((const char *)sqlite3_column_text(statement, column));

    g_autoptr(json_t) value = column_to_json(statement, column);
    if (json_is_null(value))
        return NULL;
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < json_string_length(value); i++) {
        if (json_string_value(value)[i] == '\0')
            g_string_append(text, "\\x00");
        else
            g_string_append_c(text, json_string_value(value)[i]);
    }
    return g_string_free(text, FALSE);
}

/* Appends the cells of the next rows, about BATCH_BYTES of them. False after the last row. */
static bool read_batch(sqlite3_stmt *statement, GPtrArray *cells, char *alignment, GError **error)
{
    for (size_t bytes = 0; bytes < BATCH_BYTES;) {
        if (!user_sql_step(statement, error))
            return false;
        for (int column = 0; alignment[column] != '\0'; column++) {
            bool number = is_number(statement, column);
            char *text = column_text(statement, column);
            if (!number && text != NULL)
                alignment[column] = 'l';
            g_ptr_array_add(cells, text != NULL ? text : g_strdup("NULL"));
            bytes += strlen(cells->pdata[cells->len - 1]) + CELL_OVERHEAD_BYTES;
        }
    }
    return true;
}

static void print_table(sqlite3_stmt *statement, GError **error)
{
    int count = sqlite3_column_count(statement);
    g_autofree char *alignment = g_strnfill(count, 'r');
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(Table) table = NULL;

    for (int column = 0; column < count; column++)
        g_ptr_array_add(cells, g_strdup(sqlite3_column_name(statement, column)));
    for (bool more = true; more; g_ptr_array_set_size(cells, 0)) {
        more = read_batch(statement, cells, alignment, error);
        if (*error != NULL)
            return;
        if (table == NULL)
            table_start_heading(table = table_new(alignment));
        for (size_t i = 0; i < cells->len; i++)
            table_cell(table, cells->pdata[i]);
        table_flush(table);
    }
}

static void print_csv_field(const char *text, int column)
{
    g_autofree char *field = text != NULL ? text_for_csv(text) : g_strdup("");
    printf("%s%s", column > 0 ? "," : "", field);
}

static void print_csv(sqlite3_stmt *statement, GError **error)
{
    int count = sqlite3_column_count(statement);

    for (int column = 0; column < count; column++)
        print_csv_field(sqlite3_column_name(statement, column), column);
    putchar('\n');
    while (user_sql_step(statement, error)) {
        for (int column = 0; column < count; column++) {
            g_autofree char *text = column_text(statement, column);
            print_csv_field(text, column);
        }
        putchar('\n');
    }
}

/* An object holds a key once, so a repeated column name gets ":1", ":2" and so on. */
static GStrv distinct_keys(sqlite3_stmt *statement)
{
    int count = sqlite3_column_count(statement);
    GStrv keys = g_new0(char *, count + 1);

    for (int column = 0; column < count; column++) {
        g_autofree char *name = text_to_utf8(sqlite3_column_name(statement, column));
        char *key = g_strdup(name);
        for (int use = 1; g_strv_contains((const char *const *)keys, key); use++) {
            g_free(key);
            key = g_strdup_printf("%s:%d", name, use);
        }
        keys[column] = key;
    }
    return keys;
}

static void print_objects(sqlite3_stmt *statement, bool *printed_any, GError **error)
{
    g_auto(GStrv) keys = distinct_keys(statement);

    while (user_sql_step(statement, error)) {
        g_autoptr(json_t) row = json_object();
        for (int column = 0; keys[column] != NULL; column++)
            json_object_set_new_nocheck(row, keys[column], column_to_json(statement, column));
        g_autofree char *text = json_to_text(row, 0);
        printf("%s\n  %s", *printed_any ? "," : "[", text);
        *printed_any = true;
    }
}

bool rows_print(const GPtrArray *statements, enum row_format format, GError **error)
{
    bool printed_any = false;

    for (size_t i = 0; i < statements->len && *error == NULL; i++) {
        sqlite3_stmt *statement = statements->pdata[i];
        if (sqlite3_column_count(statement) == 0)
            continue;
        if (format == ROWS_JSON) {
            print_objects(statement, &printed_any, error);
            continue;
        }
        if (printed_any)
            putchar('\n');
        (format == ROWS_CSV ? print_csv : print_table)(statement, error);
        printed_any = true;
    }
    if (format == ROWS_JSON && *error == NULL)
        puts(printed_any ? "\n]" : "[]");
    return *error == NULL;
}
