/* What the database says about the moment to replay. */
#ifndef ANALYZER_WHATIF_SUBJECT_H
#define ANALYZER_WHATIF_SUBJECT_H

#include "analyzer/query/replayable.h"

/* A new set of stack ids (GUINT_TO_POINTER): those whose `function` this is or, if there are none,
 * those that pass through it. Fails if there are none of either. */
GHashTable *replay_stacks_of(sqlite3 *db, const char *function, int64_t snapshot_id,
                             GError **error);

#endif
