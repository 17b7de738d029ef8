#include "analyzer/base/query.h"

#include <math.h>

#include "analyzer/base/error.h"
#include "analyzer/base/text.h"

static void fail_query(sqlite3 *db, GError **error)
{
    fail(error, "cannot query the database: %s; load the trace again", sqlite3_errmsg(db));
}

sqlite3_stmt *query_prepare(sqlite3 *db, const char *sql, const struct parameter *parameters,
                            GError **error)
{
    sqlite3_stmt *statement = NULL;

    if (error != NULL && *error != NULL)
        return NULL;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK) {
        fail_query(db, error);
        return NULL;
    }
    for (int i = 0; parameters != NULL && parameters[i].type != 0; i++) {
        const char *name = parameters[i].name;
        int position = name != NULL ? sqlite3_bind_parameter_index(statement, name) : i + 1;
        if (position == 0)
            continue;
        if (parameters[i].type == SQLITE_INTEGER)
            sqlite3_bind_int64(statement, position, parameters[i].integer);
        else
            sqlite3_bind_text(statement, position, parameters[i].text, -1, SQLITE_TRANSIENT);
    }
    return statement;
}

bool query_step(sqlite3_stmt *statement, GError **error)
{
    int status = statement != NULL ? sqlite3_step(statement) : SQLITE_DONE;
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        fail_query(sqlite3_db_handle(statement), error);
    return status == SQLITE_ROW;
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
    g_autoptr(sqlite3_stmt) statement = query_prepare(db, sql, parameters, error);
    g_autoptr(json_t) rows = json_array();

    while (query_step(statement, error))
        json_array_append_new(rows, row_to_json(statement));
    return statement != NULL && sqlite3_reset(statement) == SQLITE_OK ? json_incref(rows) : NULL;
}

json_t *query_row(sqlite3 *db, const char *sql, const struct parameter *parameters, GError **error)
{
    g_autoptr(sqlite3_stmt) statement = query_prepare(db, sql, parameters, error);
    return query_step(statement, error) ? row_to_json(statement) : NULL;
}

int64_t query_int(sqlite3 *db, const char *sql, const struct parameter *parameters, GError **error)
{
    g_autoptr(sqlite3_stmt) statement = query_prepare(db, sql, parameters, error);
    return query_step(statement, error) ? sqlite3_column_int64(statement, 0) : 0;
}
