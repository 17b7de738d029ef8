/* Which process image and which moment a command looks at. Every function returns an id, or 0
 * with an error that lists what there is to choose from. */
#ifndef ANALYZER_QUERY_SELECTION_H
#define ANALYZER_QUERY_SELECTION_H

#include "analyzer/query/query.h"

/* What a peak is, for every command. Memory often stays resident until the last of its blocks is
 * freed, so of the snapshots within one part in `close` of the highest, those are passed over whose
 * live bytes have fallen to one part in `emptied`. */
#define PEAK_PARAMETERS bind_int(":close", 50), bind_int(":emptied", 2)

/* The image with the highest resident peak. */
int64_t select_largest_process(sqlite3 *db, GError **error);

/* The same among those that have the mark that WHEN names, if it names one and any has. */
int64_t select_process_at(sqlite3 *db, const char *when, GError **error);

/* The image with this process_id, or the last one with this pid. */
int64_t select_numbered_process(sqlite3 *db, int64_t number, bool is_pid, GError **error);

/* The snapshot_id of that process at WHEN:
 *   NULL, end    its last snapshot
 *   peak         the one with the most resident bytes, before any teardown
 *   LABEL        the last mark with this label; LABEL#3 is the third
 *   label:LABEL  the same, where the label reads as one of the other forms
 *   12.5s        the one nearest to this time since the recording began */
int64_t select_snapshot(sqlite3 *db, int64_t process_id, const char *when, GError **error);

/* The same for `peak`; 0 without an error if it has no snapshot. */
int64_t peak_snapshot(sqlite3 *db, int64_t process_id, GError **error);

/* A new WHEN that selects this snapshot, in its simplest form. Not made safe. NULL on failure. */
char *snapshot_when(sqlite3 *db, int64_t snapshot_id, GError **error);

#endif
