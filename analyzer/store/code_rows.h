/* Resolves a trace's frames and writes _modules, _names, _frames and _stacks. */
#ifndef ANALYZER_STORE_CODE_ROWS_H
#define ANALYZER_STORE_CODE_ROWS_H

#include "analyzer/store/rows.h"
#include "analyzer/symbols/symbols.h"
#include "common/trace/code.h"

void write_code(struct rows *rows, const struct trace_code *code, struct symbolizer *symbolizer);

/* Declares to `symbolizer` the modules that write_code() once wrote to `db`. */
bool declare_stored_modules(sqlite3 *db, struct symbolizer *symbolizer);

#endif
