/* A table of figures by stack, cut down to a number of rows without changing its totals.
 *
 * A stack's importance is the sum of its shares of each figure. The most important stacks keep
 * their rows. The others of the most important functions are merged into a row for each function,
 * with no stack_id, and the rest into a row with neither. `stacks` counts those in a row.
 */
#ifndef ANALYZER_PAGE_MERGED_STACKS_H
#define ANALYZER_PAGE_MERGED_STACKS_H

#include "analyzer/page/part.h"

/* As part_add_query(). The query gives stack_id, function and up to four figures, in order of
 * stack_id; rows of one stack are added up. `most` bounds both the stacks and the functions. */
void part_add_merged_stacks(struct part *part, sqlite3 *db, const char *name,
                            const struct parameter *parameters, size_t most, GError **error);

#endif
