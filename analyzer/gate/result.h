/* The gate's result: the JSON object that `check --json` prints and every other format renders.
 * docs/commands/check.md lists its keys. */
#ifndef ANALYZER_GATE_RESULT_H
#define ANALYZER_GATE_RESULT_H

#include "analyzer/query/json.h"

/* A check lists at most this many sites or rows, and counts the rest. */
enum { RESULT_MAX_LISTED = 100 };

/* `subject` is the command line that was recorded. */
json_t *result_new(const char *subject);

/* Adds a sentence to "cannot_tell", "warnings" or "improvements". */
void result_remark(json_t *result, const char *list, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Adds a check and returns it, borrowed. */
json_t *result_add_check(json_t *result, const char *name, bool passed, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Records the figure that a check judged, and what it was held to. */
void check_set_figure(json_t *check, int64_t value, int64_t limit);

/* The length of one of the result's lists. */
size_t result_count(const json_t *result, const char *list);
/* How many checks whose names start with `prefix` failed. */
size_t result_failures(const json_t *result, const char *prefix);

/* Sets the verdict and the exit status from what was added. */
void result_conclude(json_t *result);

#endif
