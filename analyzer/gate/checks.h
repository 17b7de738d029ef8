/* The kinds of check. Each adds to the gate's result, which is of no use once `error` is set. */
#ifndef ANALYZER_GATE_CHECKS_H
#define ANALYZER_GATE_CHECKS_H

#include "analyzer/gate/footprint.h"
#include "analyzer/gate/gate.h"
#include "analyzer/gate/result.h"

/* The names of the checks that a new baseline would settle start with this. */
#define BASELINE_CHECKS "baseline_"

/* One trace being judged. */
struct gate {
    const struct gate_request *request;
    sqlite3 *db;
    struct stack_reader *stacks;
    const struct footprint *run;
    json_t *result;
    const json_t *tests; /* with --per-test, from per_test_collect(); else NULL */
    GArray *suppressions;
};

/* Fills in the result's totals, and holds the run to the request's limits and queries. */
void check_budgets(const struct gate *gate, GError **error);

/* Also mentions improvements. */
void check_baseline(const struct gate *gate, const struct footprint *baseline, GError **error);

#endif
