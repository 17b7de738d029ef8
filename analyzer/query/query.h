/* The project's queries, by name, and their rows as JSON objects keyed by column name.
 *
 *   g_autoptr(json_t) rows = query_rows(db, SQL("selection/marks"),
 *                                       BIND(bind_int(":process", process_id)), error);
 *
 * That is the query after the line "-- name: marks" in analyzer/query/sql/selection.sql. A line
 * "-- include FILE/NAME" in a query stands for that other one. Calls fail as store/statement.h
 * says; json.h's readers and FOR_EACH_ITEM() accept the NULL of a failed query.
 */
#ifndef ANALYZER_QUERY_QUERY_H
#define ANALYZER_QUERY_QUERY_H

#include "analyzer/query/json.h"
#include "analyzer/store/statement.h"

/* The text lasts until exit. A name that does not exist is a bug, and ends the program. */
const char *SQL(const char *name);

/* A new array of every row, or NULL on failure. */
json_t *query_rows(sqlite3 *db, const char *sql, const struct parameter *parameters,
                   GError **error);
/* The first row; NULL if there is none, or on failure. */
json_t *query_row(sqlite3 *db, const char *sql, const struct parameter *parameters, GError **error);

/* One column of the current row as a new value. A blob becomes hexadecimal text. */
json_t *column_to_json(sqlite3_stmt *statement, int column);
/* The whole current row as a new object. */
json_t *row_to_json(sqlite3_stmt *statement);

#endif
