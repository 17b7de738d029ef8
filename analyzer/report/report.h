/* The report on one snapshot, gathered as JSON and then set as text. The text is made from the JSON
 * alone, so the two cannot disagree. docs/commands/report.md describes the keys. */
#ifndef ANALYZER_REPORT_REPORT_H
#define ANALYZER_REPORT_REPORT_H

#include "analyzer/query/query.h"

enum { REPORT_FORMAT_VERSION = 1, REPORT_FRAMES = 4 };

/* A new object whose lists of sites and processes have at most `most` rows; NULL on failure.
 * `snapshot_id` is 0 if the recording has no snapshot. `path` is the file as the user named it.
 * `error` must not be NULL. */
json_t *report_gather(sqlite3 *db, const char *path, int64_t snapshot_id, int64_t most,
                      GError **error);

/* A new command line that predicts what a finding's remedy gains, or NULL if there is none. Of the
 * report it needs `file`, `when`, `process` and `totals.processes`. */
char *report_prediction_command(const json_t *report, const json_t *finding);

/* Writes it on standard output, with so many frames of the verdict's stack; 0 shows all. Any number
 * but REPORT_FRAMES also shows the stacks of further findings. */
void report_print(const json_t *report, size_t frames);

#endif
