/* Runs a trace through the model into a database. */
#ifndef ANALYZER_STORE_LOAD_H
#define ANALYZER_STORE_LOAD_H

#include "analyzer/store/store.h"
#include "common/trace/file.h"

/* Fills the empty tables of `db`, inside the caller's transaction. An error is in SQLite's own
 * words. A damaged trace is no error. */
bool load_trace(sqlite3 *db, struct trace_file *file, const struct store_options *options,
                GError **error);

/* What _recording.symbols_fingerprint holds. The caller frees it. */
char *symbols_fingerprint(struct symbolizer *symbolizer);

#endif
