/* The gate's result: the JSON object that `check --json` prints and every other format renders.
 * docs/commands/check.md lists its keys. */
#ifndef ANALYZER_GATE_RESULT_H
#define ANALYZER_GATE_RESULT_H

#include "analyzer/query/query.h"

/* A check lists at most this many sites or rows, and counts the rest. */
enum { RESULT_MAX_LISTED = 100 };

json_t *result_new(void);

/* Adds a sentence to "cannot_tell", "warnings" or "improvements". */
void result_say(json_t *result, const char *list, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Adds a check and returns it, borrowed. */
json_t *result_add_check(json_t *result, const char *name, bool passed, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Records the figure that a check judged, and what it was held to. */
void check_set_figure(json_t *check, int64_t value, int64_t limit);

/* Lists a site, with its stack, under a check. Its message is the function's name and then
 * `predicate`. Returns it, borrowed; or NULL if the list is full or on failure. */
json_t *check_add_site(json_t *check, sqlite3 *db, int64_t stack_id, const char *predicate,
                       GError **error);

/* Counts one more site or row; true if the check has room to list it. */
bool check_has_room(json_t *check, const char *list);

/* Whether any check whose name starts with `prefix` failed. */
bool result_failed(const json_t *result, const char *prefix);

/* Sets the verdict from what was added, and returns the exit status. */
int result_conclude(json_t *result);

#endif
