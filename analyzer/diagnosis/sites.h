/* Rankings of call sites. A site here is a function or a script's line, with all the stacks that
 * end in it: one cause often has many callers, and would otherwise be split into rows that each
 * look small. It is the user's where that can be told, so a function that only allocates what its
 * callers ask for gives way to them, and so does one in a distribution's library, or with no name.
 *
 * A ranking's query gives a row for each stack: stack_id, and figures that are summed unless
 * their names start with "largest_". The first gives the order, and nothing else if it is called
 * `weight`. The result is a new array of at most `most` objects, with those figures, `function`,
 * the `stack_id` of the largest stack, the number of `stacks`, and the function that gave way, if
 * any, as `through`.
 */
#ifndef ANALYZER_DIAGNOSIS_SITES_H
#define ANALYZER_DIAGNOSIS_SITES_H

#include "analyzer/diagnosis/moment.h"

struct sites *sites_new(const struct life *life);
void sites_free(struct sites *sites);

enum { MOST_SITE_FIGURES = 12 };

struct stack_row {
    int64_t stack_id;
    struct site *site;
    double figures[MOST_SITE_FIGURES]; /* the query's columns after stack_id */
};

struct site_total {
    const char *name; /* that tells it from the others */
    double figures[MOST_SITE_FIGURES];
    /* The rest is private. */
    int64_t stacks;
    struct site *largest;
    double maxima[MOST_SITE_FIGURES];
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

/* As many as a finding has, with any shared caller. */
json_t *sites_blamed(const struct moment *moment, const char *sql);

/* For a finding: the sites whose blocks last used the free bytes, with their `live_blocks`. */
json_t *sites_freed(const struct moment *moment);

/* What a stack shares with the others of its site, or of that site's caller; NULL if unknown. */
const char *site_group(struct sites *sites, int64_t stack_id, bool of_caller);
/* Whether it runs a script's line or a compiled method, and not only a runtime's native code. */
bool site_is_programs(struct sites *sites, int64_t stack_id);

#endif
