/* Runs a trace through the model into a database. */
#ifndef ANALYZER_STORE_LOAD_H
#define ANALYZER_STORE_LOAD_H

#include "analyzer/store/rows.h"
#include "analyzer/store/store.h"
#include "common/trace/code.h"
#include "common/trace/file.h"

/* Fills the empty tables of `db`, inside the caller's transaction. An error is in SQLite's own
 * words. A damaged trace is no error. */
bool load_trace(sqlite3 *db, struct trace_file *file, const struct store_options *options,
                GError **error);

/* What _recording.symbols_fingerprint holds. The caller frees it. */
char *symbols_fingerprint(struct symbolizer *symbolizer);

/* scan_rows.c: one part of a pointer scan. */
void write_scan(struct rows *rows, const struct trace_scan *scan, enum store_detail detail);

/* code_rows.c: resolves the frames, and writes _modules, _names, _frames and _stacks. */
void write_code(struct rows *rows, const struct trace_code *code, struct symbolizer *symbolizer);

/* Declares to `symbolizer` the modules that write_code() once wrote to `db`. */
bool declare_stored_modules(sqlite3 *db, struct symbolizer *symbolizer);

/* class_rows.c */
void write_block_class(struct rows *rows, uint32_t process, const struct trace_block_class *class);

#endif
