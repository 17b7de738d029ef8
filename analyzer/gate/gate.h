/* Judges a trace, or a program that it records first. docs/ci.md gives the rules. */
#ifndef ANALYZER_GATE_GATE_H
#define ANALYZER_GATE_GATE_H

#include "analyzer/query/json.h"
#include "analyzer/store/store.h"

enum { LOST_BUDGET = 0, BUDGETS = 11 };

/* Everything is borrowed, and lists end with NULL. A negative number is one that was not given. */
struct gate_request {
    char *const *program; /* to record; or NULL */
    const char *trace;    /* to read; with a program, where to keep its trace, or NULL */
    const char *keep;     /* the value of --keep for that trace, or NULL */
    bool quiet;           /* the program's standard output goes to standard error */
    struct store_options store;
    const char *const *suppressions, *const *queries;
    const char *const *only, *const *skip; /* patterns for executables' names */
    int64_t limits[BUDGETS];               /* in the order of budget_option() */
    bool no_growth, per_test;
    bool objects, no_scan; /* record with --objects; do without lost blocks */

    const char *baseline; /* or NULL */
    bool update;
    const char *update_command; /* what the user would type to write the baseline */
    double tolerance_percent, peak_tolerance_percent;
    int64_t tolerance_bytes;
};

/* A budget's name, such as "max-leaked". */
const char *budget_option(int index);
bool has_budgets(const struct gate_request *request);
/* Whether any that it gives is about blocks, of which a sample is not enough. */
bool budgets_need_blocks(const struct gate_request *request);

/* Returns a new result (result.h), or NULL. */
json_t *gate_run(const struct gate_request *request, GError **error);

#endif
