/* What a recording knows of a process and of one of its snapshots. Commands ask these bits, and do
 * not work it out again from how the recording was made. */
#ifndef ANALYZER_QUERY_KNOWN_H
#define ANALYZER_QUERY_KNOWN_H

#include "analyzer/query/query.h"

enum known {
    KNOWN_BLOCKS = 1 << 0,      /* some of its blocks */
    KNOWN_EVERY_BLOCK = 1 << 1, /* figures about them are no estimates from a sample of pages */
    KNOWN_STACKS = 1 << 2,      /* it was traced, at least for a time */
    KNOWN_HISTORY = 1 << 3,     /* every block since it started */
    /* Of the snapshot: */
    KNOWN_LEDGER = 1 << 4,          /* what is resident */
    KNOWN_PAGES = 1 << 5,           /* and which pages of heaps are pinned or releasable */
    KNOWN_ALLOCATOR_STATE = 1 << 6, /* glibc's own lists and settings */
    KNOWN_SCAN = 1 << 7,            /* what is lost, and what holds the rest */
};

/* `snapshot_id` may be 0. Fails as query.h says, with nothing known. */
unsigned known_of(sqlite3 *db, int64_t process_id, int64_t snapshot_id, GError **error);

#endif
