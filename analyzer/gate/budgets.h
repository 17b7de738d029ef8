/* Fixed limits on a run, which need no baseline. */
#ifndef ANALYZER_GATE_BUDGETS_H
#define ANALYZER_GATE_BUDGETS_H

#include "analyzer/cli/command.h"
#include "analyzer/gate/profile.h"
#include "analyzer/gate/result.h"

/* Fills in the result's totals, and adds a check for each budget among the `check` command's
 * options. `run` is the database's profile. */
void budgets_apply(json_t *result, const struct arguments *arguments, sqlite3 *db,
                   const struct profile *run, GError **error);

/* Adds a check that the user's query returns no rows. */
void budget_of_query(json_t *result, sqlite3 *db, const char *sql, GError **error);

#endif
