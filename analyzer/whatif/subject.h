/* What the database says about the moment to replay. */
#ifndef ANALYZER_WHATIF_SUBJECT_H
#define ANALYZER_WHATIF_SUBJECT_H

#include "analyzer/query/query.h"

/* A new object: the snapshot's process_id, derived, anonymous_bytes, virtual_bytes and live_bytes;
 * its process's pid, command, allocator, allocator_settings and peak_resident_bytes; and
 *   whole                                       no event is missing, as far as the trace goes
 *   other_resident_bytes, other_virtual_bytes   anonymous and mapped memory outside the heaps
 *   heap_peak_bytes                             the most that the heaps held at a snapshot so far
 * Fails, with the reason, for a process that cannot be replayed. */
json_t *replay_subject(sqlite3 *db, int64_t snapshot_id, GError **error);

/* A new set of stack ids (GUINT_TO_POINTER): those whose `function` this is or, if there are none,
 * those that pass through it. Fails if there are none of either. */
GHashTable *replay_stacks_of(sqlite3 *db, const char *function, int64_t snapshot_id,
                             GError **error);

#endif
