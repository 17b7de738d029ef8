#include "analyzer/query/query.h"

#include <math.h>
#include <string.h>

#include "analyzer/store/resources.h"
#include "common/base/error.h"
#include "common/base/text.h"

#define NAME "-- name: "
#define INCLUDE "-- include "

static void append_query(GString *sql, const char *name)
{
    const char *slash = strrchr(name, '/');
    g_autofree char *path =
        g_strdup_printf("analyzer/query/sql/%.*s.sql", (int)(slash - name), name);
    g_autofree char *heading = g_strdup_printf(NAME "%s\n", slash + 1);
    const char *start = strstr(resource_text(path), heading);

    if (start == NULL)
        fail_internally("there is no query %s", name);
    g_auto(GStrv) lines = g_strsplit(start + strlen(heading), "\n", -1);
    for (char **line = lines; *line != NULL && !g_str_has_prefix(*line, NAME); line++) {
        const char *included = strstr(*line, INCLUDE);
        if (included != NULL)
            append_query(sql, included + strlen(INCLUDE));
        else
            g_string_append_printf(sql, "%s\n", *line);
    }
}

const char *SQL(const char *name)
{
    static GHashTable *texts;

    if (texts == NULL)
        texts = g_hash_table_new(g_str_hash, g_str_equal);
    if (!g_hash_table_contains(texts, name)) {
        GString *sql = g_string_new(NULL);
        append_query(sql, name);
        g_hash_table_insert(texts, g_strdup(name), g_string_free(sql, FALSE));
    }
    return g_hash_table_lookup(texts, name);
}

static json_t *blob_to_json(sqlite3_stmt *statement, int column)
{
    const unsigned char *bytes = sqlite3_column_blob(statement, column);
    g_autoptr(GString) hex = g_string_new(NULL);

    for (int i = 0; i < sqlite3_column_bytes(statement, column); i++)
        g_string_append_printf(hex, "%02x", bytes[i]);
    return json_string_nocheck(hex->str);
}

json_t *column_to_json(sqlite3_stmt *statement, int column)
{
    switch (sqlite3_column_type(statement, column)) {
    case SQLITE_INTEGER:
        return json_integer(sqlite3_column_int64(statement, column));
    case SQLITE_FLOAT: {
        double real = sqlite3_column_double(statement, column);
        return isfinite(real) ? json_real(real) : json_null();
    }
    case SQLITE_TEXT: {
        const char *text = (const char *)sqlite3_column_text(statement, column);
        g_autoptr(GString) valid = bytes_to_utf8(text, sqlite3_column_bytes(statement, column));
        return json_stringn_nocheck(valid->str, valid->len);
    }
    case SQLITE_BLOB:
        return blob_to_json(statement, column);
    default:
        return json_null();
    }
}

json_t *row_to_json(sqlite3_stmt *statement)
{
    json_t *row = json_object();
    for (int column = 0; column < sqlite3_column_count(statement); column++) {
        json_object_set_new(row, sqlite3_column_name(statement, column),
                            column_to_json(statement, column));
    }
    return row;
}

json_t *query_rows(sqlite3 *db, const char *sql, const struct parameter *parameters, GError **error)
{
    g_autoptr(sqlite3_stmt) statement = statement_prepare(db, sql, parameters, error);
    g_autoptr(json_t) rows = json_array();

    while (statement_step(statement, error))
        json_array_append_new(rows, row_to_json(statement));
    return statement != NULL && sqlite3_reset(statement) == SQLITE_OK ? json_incref(rows) : NULL;
}

json_t *query_row(sqlite3 *db, const char *sql, const struct parameter *parameters, GError **error)
{
    g_autoptr(sqlite3_stmt) statement = statement_prepare(db, sql, parameters, error);
    return statement_step(statement, error) ? row_to_json(statement) : NULL;
}
