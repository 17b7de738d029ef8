/* Sets the figures of two snapshots side by side, by function and within that by call stack. */
#ifndef ANALYZER_DIFF_SITE_CHANGES_H
#define ANALYZER_DIFF_SITE_CHANGES_H

#include "analyzer/diff/diff.h"

/* A new {old, new, change} from two borrowed values, either of which may be null or NULL. */
json_t *change_new(const json_t *old, const json_t *new);

/* Sets "sites", "modules" and "mappings" in `difference`, which already has "old" and "new", to
 * arrays of what changed, the largest change first. */
void site_changes_add(json_t *difference, const struct diff_input inputs[SIDES], GError **error);

#endif
