/* Opens a command's FILE as its options ask. The command declares SHARED_SYMBOLS. */
#ifndef ANALYZER_CLI_INPUT_H
#define ANALYZER_CLI_INPUT_H

#include "analyzer/cli/command.h"
#include "analyzer/query/query.h"
#include "analyzer/store/store.h"

/* The store's options from --debug-dir, --sysroot and --wrapper, with progress on a terminal. They
 * borrow from `arguments`. */
struct store_options input_options(const struct arguments *arguments, enum store_detail detail);

/* Opens a trace or a database read-only, and warns if the trace is damaged. Hold the result in
 * `g_autoptr(sqlite3)`, or close it with sqlite3_close(). */
sqlite3 *input_open(const struct arguments *arguments, const char *path, enum store_detail detail,
                    GError **error);

/* The warning that input_open() gives, for a database opened some other way. */
void input_warn_of_damage(sqlite3 *db, const char *path);

#endif
