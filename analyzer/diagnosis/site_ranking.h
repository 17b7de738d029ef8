/* Rankings of call sites.
 *
 * A ranking's query gives a row for each stack: stack_id, and figures that are summed unless their
 * names start with "largest_". The first gives the order, and is not shown if it is called
 * `weight`. The result is a new array of at most `most` objects, with those figures, `function`,
 * the `stack_id` of the largest stack, the number of `stacks`, and any function that gave way as
 * `through`. */
#ifndef ANALYZER_DIAGNOSIS_SITE_RANKING_H
#define ANALYZER_DIAGNOSIS_SITE_RANKING_H

#include "analyzer/diagnosis/sites.h"

enum { MOST_SITE_FIGURES = 12 };

struct site_total {
    const char *name; /* that tells it from the others */
    double figures[MOST_SITE_FIGURES], maxima[MOST_SITE_FIGURES]; /* by column, after stack_id */
    int64_t stacks;
    struct site *largest;
};

struct site_query {
    const char *sql, *rows; /* these and the next are as for life_prepare() */
    int64_t number;
    /* Leaves in an array of struct site_total those to show, in order; NULL for the largest. */
    void (*order)(GPtrArray *totals, size_t most);
    /* Where the bytes are spread over many small sites and most of them have one caller, that comes
     * first, with the number of its `callees`. */
    bool with_shared_caller;
};
#define SITES(...) ((struct site_query){.sql = __VA_ARGS__})

json_t *sites_ranked(const struct moment *moment, struct site_query how, int64_t most);

/* For a finding: the sites whose blocks last used the free bytes, with their `live_blocks`. */
json_t *sites_freed(const struct moment *moment);

#endif
