/* SQLite statements with named parameters.
 *
 * A call that finds `error` already set does nothing and fails, so a run of calls needs one check
 * at its end. */
#ifndef ANALYZER_STORE_STATEMENT_H
#define ANALYZER_STORE_STATEMENT_H

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close_v2)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

struct parameter {
    const char *name; /* such as ":process"; NULL ends a list */
    bool is_text;
    int64_t integer;
    const char *text; /* NULL binds NULL */
};

#define bind_int(key, value) ((struct parameter){.name = (key), .integer = (value)})
#define bind_text(key, value) ((struct parameter){.name = (key), .is_text = true, .text = (value)})
#define BIND(...) ((const struct parameter[]){__VA_ARGS__, {0}})

/* `parameters`, which may be NULL, can hold more than the statement names, but not less. The
 * caller finalizes the statement. */
sqlite3_stmt *statement_prepare(sqlite3 *db, const char *sql, const struct parameter *parameters,
                                GError **error);
/* True for a row; false at the end, or with `error` set. A NULL statement has no rows. */
bool statement_step(sqlite3_stmt *statement, GError **error);
/* The first column of the first row; 0 if that is NULL or there is none, or on failure. */
int64_t statement_int(sqlite3 *db, const char *sql, const struct parameter *parameters,
                      GError **error);

#endif
