/* The outcome of the replays, as rows and in words. */
#ifndef ANALYZER_WHATIF_ANSWER_H
#define ANALYZER_WHATIF_ANSWER_H

#include "analyzer/query/json.h"
#include "analyzer/whatif/scenario.h"
#include "analyzer/whatif/script.h"

/* A new object with the keys of `whatif --json`. `subject` is replay_subject()'s, with
 * the plan's `racing_threads` and the option `idle_ns`. Either `result`
 * or `failure` is NULL. */
json_t *answer_row(const json_t *subject, const struct scenario *scenario,
                   const struct replay_result *result, const char *failure);

/* Prints on standard output. `when` names the moment and `calls` counts what was replayed. */
void answer_print(const json_t *subject, const json_t *rows, const char *when, int64_t calls);
/* The same as JSON, with a doubt about all the rows as a warning. */
void answer_print_json(const json_t *subject, const json_t *rows);

#endif
