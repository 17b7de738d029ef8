/* Lists the sites at which a check failed, with their stacks and the processes that had a part. */
#ifndef ANALYZER_GATE_LISTING_H
#define ANALYZER_GATE_LISTING_H

#include "analyzer/gate/checks.h"

/* The message is the function's name and then `predicate`. Each returns the listed site, borrowed;
 * or NULL if the check's list is full. */
json_t *list_stack(const struct gate *gate, json_t *check, int64_t stack_id, int64_t value,
                   const char *predicate, GError **error);
json_t *list_site(const struct gate *gate, json_t *check, enum site_kind kind,
                  const struct site *site, int64_t value, const char *predicate, GError **error);

#endif
