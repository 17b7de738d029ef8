/* Replays a trace through the model into a database. */
#ifndef ANALYZER_STORE_LOAD_H
#define ANALYZER_STORE_LOAD_H

#include "analyzer/store/store.h"
#include "analyzer/trace/file.h"

/* Fills the empty `db`, which has no journal and so is useless after a failure. The error then is
 * SQLite's own words. A damaged trace is no failure. */
bool load_trace(sqlite3 *db, struct trace_file *file, const struct store_options *options,
                GError **error);

/* What _recording.symbols_fingerprint holds. The caller frees it. */
char *symbols_fingerprint(struct symbolizer *symbolizer);

#endif
