/* The gate's result: the JSON object that `check --json` prints and every other format renders.
 * docs/commands/check.md lists its keys. */
#ifndef ANALYZER_GATE_RESULT_H
#define ANALYZER_GATE_RESULT_H

#include "analyzer/query/stack_reader.h"

/* A check lists at most this many sites or rows, and counts the rest. */
enum { RESULT_MAX_LISTED = 100 };

json_t *result_new(void);

/* Adds a sentence to "cannot_tell", "warnings" or "improvements". */
void result_remark(json_t *result, const char *list, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Adds a check and returns it, borrowed. */
json_t *result_add_check(json_t *result, const char *name, bool passed, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Records the figure that a check judged, and what it was held to. */
void check_set_figure(json_t *check, int64_t value, int64_t limit);

/* Lists a site, with its stack, under a check. Its message is the function's name and then
 * `predicate`. Returns it, borrowed; or NULL if the list is full. */
json_t *check_add_site(json_t *check, struct stack_reader *stacks, int64_t stack_id, int64_t value,
                       const char *predicate, GError **error);

/* The length of one of the result's lists. */
size_t result_count(const json_t *result, const char *list);
/* How many checks whose names start with `prefix` failed. */
size_t result_failures(const json_t *result, const char *prefix);

/* Sets the verdict and the exit status from what was added. */
void result_conclude(json_t *result);

#endif
