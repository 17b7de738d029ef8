/* SQLite queries whose rows come back as JSON objects, keyed by column name.
 *
 *   g_autoptr(json_t) rows = query_rows(db, "SELECT * FROM leaks WHERE process_id = ?1",
 *                                       BIND(bind_int(process_id)), error);
 *
 * Parameters are bound in order; pass NULL for none. A query that finds `error` already set does
 * nothing and fails, so a run of queries needs one check at its end: json.h's readers and
 * json_array_foreach() accept NULL.
 */
#ifndef ANALYZER_BASE_QUERY_H
#define ANALYZER_BASE_QUERY_H

#include <sqlite3.h>

#include "analyzer/base/json.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close_v2)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

struct parameter {
    int type; /* SQLITE_INTEGER or SQLITE_TEXT; 0 ends a list */
    int64_t integer;
    const char *text; /* NULL binds NULL */
    const char *name; /* such as ":process", which the query need not use; NULL binds by position */
};

#define bind_int(value) ((struct parameter){.type = SQLITE_INTEGER, .integer = (value)})
#define bind_text(value) ((struct parameter){.type = SQLITE_TEXT, .text = (value)})
#define bind_named(key, value) \
    ((struct parameter){.type = SQLITE_INTEGER, .integer = (value), .name = (key)})
#define BIND(...) ((const struct parameter[]){__VA_ARGS__, {0}})

/* For stepping through many rows without JSON. The caller finalizes the statement. */
sqlite3_stmt *query_prepare(sqlite3 *db, const char *sql, const struct parameter *parameters,
                            GError **error);
/* True for a row; false at the end, or with `error` set. A NULL statement has no rows. */
bool query_step(sqlite3_stmt *statement, GError **error);

/* A new array of every row, or NULL on failure. */
json_t *query_rows(sqlite3 *db, const char *sql, const struct parameter *parameters,
                   GError **error);
/* The first row; NULL if there is none, or on failure. */
json_t *query_row(sqlite3 *db, const char *sql, const struct parameter *parameters, GError **error);
/* The first column of the first row; 0 if that is NULL or there is none, or on failure. */
int64_t query_int(sqlite3 *db, const char *sql, const struct parameter *parameters, GError **error);

/* One column of the current row as a new value. A blob becomes hexadecimal text. */
json_t *column_to_json(sqlite3_stmt *statement, int column);
/* The whole current row as a new object. */
json_t *row_to_json(sqlite3_stmt *statement);

#endif
