/* The way from a database back to its trace, for what needs every event in order.
 *
 * A database loaded with --full holds a copy of the trace, which is small beside `allocations`.
 * Any other knows only where the trace was. */
#ifndef ANALYZER_STORE_TRACE_COPY_H
#define ANALYZER_STORE_TRACE_COPY_H

#include <sqlite3.h>

#include "common/trace/file.h"

/* Stores the sound part of `file` in a database that is being loaded from it. */
bool trace_copy_save(sqlite3 *db, const struct trace_file *file, GError **error);

/* Opens the trace behind `db`, which store_open() gave for `path`. */
struct trace_file *trace_behind(sqlite3 *db, const char *path, GError **error);

#endif
