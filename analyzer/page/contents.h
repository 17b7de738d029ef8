/* Chooses what goes into the page, so that its size and the time to write it stay bounded.
 *
 *   index        the recording, its processes, and the snapshots that are in the page
 *   process-ID   timeline, sites, segments, failures, threads
 *   snapshot-ID  verdict, ledger, usage by stack, regions, holes, pools, arenas, holders
 *   pages-ID     page residency and who pins each page
 *   blocks-ID    single blocks
 *   stacks       the frames of the stacks that the others name
 *
 * Each kind has an allowance, which goes to the snapshots that matter most. A part that is too
 * large is made coarser, and one for which nothing is left is absent; the page says both.
 */
#ifndef ANALYZER_PAGE_CONTENTS_H
#define ANALYZER_PAGE_CONTENTS_H

#include "analyzer/diagnosis/diagnosis.h"

/* An object of packed parts (part.h) by name, under 9.5 MiB in all, for a page that opens on this
 * snapshot, or 0 if the recording has none. `path` is the file as the user named it. `db` has
 * STORE_BLOCKS detail. Fails as query.h says, with NULL. */
json_t *page_contents(sqlite3 *db, struct diagnosis *diagnosis, const char *path,
                      int64_t snapshot_id, GError **error);

#endif
