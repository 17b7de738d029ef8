/* Rankings of call sites. A site here is a function or a script's line, with all the stacks that
 * end in it: one cause often has many callers, and would otherwise be split into rows that each
 * look small.
 *
 * Each ranking is a new array of at most `most` objects, largest first, with `function`, the
 * `stack_id` of its largest stack, the number of `stacks`, and the `bytes` that it is ranked by.
 */
#ifndef ANALYZER_REPORT_SITES_H
#define ANALYZER_REPORT_SITES_H

#include "analyzer/report/moment.h"

enum { FINDING_SITES = 3 };

/* `sql` is one of the rankings in query/sql/sites.sql, which says what each adds. */
json_t *sites_ranked(const struct moment *moment, const char *sql, int64_t most);

/* The same for a finding. Where the bytes are spread over many small sites and most of them have
 * one caller, that comes first, with the number of its `callees`. */
json_t *sites_blamed(const struct moment *moment, const char *sql);

/* For a finding: the sites whose blocks last used the free bytes, with their `live_blocks`. */
json_t *sites_freed(const struct moment *moment);

/* For a finding: a ranking that compares the snapshots :first and :last. */
json_t *sites_between(const struct moment *moment, const char *sql, int64_t first_id,
                      int64_t last_id);

/* The mean size of the blocks that the site's largest stack allocated. */
int64_t site_block_bytes(const struct moment *moment, const json_t *site);

/* The sites that pin, hold, leak or allocate the most, each with all of those figures in place of
 * `bytes`. */
json_t *sites_leading(const struct moment *moment, int64_t most);

/* A new site, from any row that has function and stack_id. */
json_t *site_new(const json_t *row, int64_t stacks, int64_t bytes);

/* Whether it stands for what the process had when `attach` began, which has no stack. */
bool site_predates_attaching(const json_t *process, const json_t *site);

/* A site's name for a sentence, which the caller frees: shortened, without C++ parameters, and with
 * the nearest named caller where it is only an address. */
char *site_name(const struct moment *moment, const json_t *site);

/* Adds `frames` (see query/stack.h), the script_ keys and any `mixed_frames` to each object that
 * has a stack_id. Returns `sites`. */
json_t *sites_with_frames(const struct moment *moment, json_t *sites);

/* A function's name without template arguments and parameters, which the caller frees. */
char *brief_function(const char *function);

/* Of frames that start at a site, the nearest caller with another real name; or NULL. */
const char *named_caller(const json_t *frames);

#endif
