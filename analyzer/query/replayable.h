/* Whether `whatif` can replay a process up to a snapshot. */
#ifndef ANALYZER_QUERY_REPLAYABLE_H
#define ANALYZER_QUERY_REPLAYABLE_H

#include "analyzer/query/query.h"

/* The row of whatif/subject; or NULL, with an error that says why not and what to do. */
json_t *replay_subject(sqlite3 *db, int64_t snapshot_id, GError **error);

#endif
