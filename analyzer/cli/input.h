/* Opens a command's FILE, and chooses within it, as the shared options of command.h ask. */
#ifndef ANALYZER_CLI_INPUT_H
#define ANALYZER_CLI_INPUT_H

#include "analyzer/cli/command.h"
#include "analyzer/diagnosis/diagnosis.h"
#include "analyzer/query/selection.h"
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

/* The process_id that --process or --pid names, by default the largest that has the mark of --at.
 * Fails as selection.h says. */
int64_t select_process(sqlite3 *db, const struct arguments *arguments, GError **error);

/* Its snapshot_id at --at. A trace that is cut before its first snapshot is still readable: then
 * this gives 0 and no error. */
int64_t select_requested(sqlite3 *db, const struct arguments *arguments, GError **error);

/* The same, but without --at it is the moment, and the process, that best explain the run. */
int64_t select_explaining(sqlite3 *db, struct diagnosis *diagnosis,
                          const struct arguments *arguments, GError **error);

#endif
