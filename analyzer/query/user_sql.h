/* SQL that a user wrote: it may read the database and do nothing else. */
#ifndef ANALYZER_QUERY_USER_SQL_H
#define ANALYZER_QUERY_USER_SQL_H

#include "analyzer/query/query.h"

/* Prepares every statement of `sql` before any runs. Returns a new array of at least one
 * sqlite3_stmt, which finalizes them when freed; or NULL with an error that points at the fault.
 * Refuses writes, ATTACH, VACUUM and pragmas that set anything. */
GPtrArray *user_sql_prepare(sqlite3 *db, const char *sql, GError **error);

/* True for a row; false at the end, or with `error` set. */
bool user_sql_step(sqlite3_stmt *statement, GError **error);

#endif
