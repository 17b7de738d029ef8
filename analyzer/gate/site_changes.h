/* Sets the figures of two snapshots side by side, by function and within that by call stack. */
#ifndef ANALYZER_GATE_SITE_CHANGES_H
#define ANALYZER_GATE_SITE_CHANGES_H

#include "analyzer/diff/diff.h"

enum { CHANGE_FIGURES = 3 };

struct change_query {
    /* For snapshot ?1: stack_id (or NULL), a name for what kind of memory it is (or NULL), and the
     * figures. Rows are ordered by the change in the first, and then in the others. */
    const char *sql;
    const char *figures[CHANGE_FIGURES];
};

/* A new {old, new, change} from two borrowed values, either of which may be null or NULL. */
json_t *change_new(const json_t *old, const json_t *new);

/* Sets two arrays in `difference`, of what changed, the largest change first: under `sites_key` one
 * element a function, and under `modules_key` (unless that is NULL) one a module. */
void site_changes_add(json_t *difference, const char *sites_key, const char *modules_key,
                      const struct change_query *query, const struct moment moments[SIDES],
                      GError **error);

#endif
