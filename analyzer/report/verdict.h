/* The verdict: why a process holds the memory that it does at one snapshot, and what to do.
 *
 * A finding is a JSON object of plain text, which is not yet safe for any output:
 *   kind      limit, growth, pinned, ...; docs/commands/report.md lists them all
 *   cause     the mechanism, such as arenas or leak; null if unknown
 *   problem   false where the finding only explains, as "healthy" and "live_data" do
 *   title     two or three words, such as "Pinned fragmentation"
 *   summary   one or two sentences with figures
 *   remedies  best first: [{text, environment, call, saves_bytes}]
 *   remedy    all their text, or null where there is nothing to do
 *   isolate   the function that `whatif --isolate` should try, or null
 *   bytes     how much memory it concerns
 *   sites     the call sites responsible, largest first: as sites.h says
 *
 * Cost: a few indexed queries over per-snapshot totals; none reads `blocks` or `holes`.
 */
#ifndef ANALYZER_REPORT_VERDICT_H
#define ANALYZER_REPORT_VERDICT_H

#include "analyzer/query/query.h"

/* A new array of at least one finding. The first is the verdict. Problems come before explanations,
 * and otherwise the weightiest first. NULL on failure. */
json_t *verdict_findings(sqlite3 *db, int64_t snapshot_id, GError **error);

#endif
