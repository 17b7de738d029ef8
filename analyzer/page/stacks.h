/* The part that holds the page's call stacks.
 *
 *   frames  [[function, location, inlined, role], ...], each distinct frame once
 *   stacks  [[stack_id, site, frame, frame, ...], ...], innermost frame first; `site` is the
 *           position among them of the frame that the views call `function`
 *
 * The middle of a very deep stack is replaced by one frame with the role "omitted".
 */
#ifndef ANALYZER_PAGE_STACKS_H
#define ANALYZER_PAGE_STACKS_H

#include "analyzer/page/part.h"

/* A packed part with as many of `stack_ids` (int64_t, most wanted first, repeats allowed) as fit
 * in `most_bytes`. Fails as query.h says, and then returns a part that must only be freed. */
struct part *stacks_part(sqlite3 *db, const GArray *stack_ids, size_t most_bytes, GError **error);

#endif
