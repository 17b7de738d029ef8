/* Finds out whether a stripped allocator frees blocks through an entry point that has no hook: the
 * trace then has more live bytes than the allocator has handed out.
 *
 * The process runs on while its allocator is read, so only blocks that were live all through the
 * reading can be held against it. A block is recorded after it is allocated and before it is freed.
 * Those bytes are therefore at least all that were recorded before the reading, less all that are
 * freed by its end, where a block that is younger than the reading does not count as freed. */
#ifndef PRELOAD_RECORDER_SERVE_MISSED_FREES_H
#define PRELOAD_RECORDER_SERVE_MISSED_FREES_H

#include "preload/recorder/snapshot/snapshot.h"

struct image;

struct missed_frees {
    bool are_possible, are_proved;
    /* During a reading: the young blocks, by a hash of their addresses; NULL if none are followed.
     * One that another displaces is taken for old, which errs on the safe side. */
    struct young_block {
        uint64_t address, bytes;
    } * young;
    uint64_t credit_bytes; /* recorded before the reading, or young and freed */
};

void missed_frees_begin_reading(struct image *image);
void missed_frees_end_reading(struct image *image);

/* For each event, while `young` is set. `bytes` are as the live counters weigh them. */
void missed_frees_add_block(struct missed_frees *missed, uint64_t address, uint64_t bytes);
void missed_frees_release(struct missed_frees *missed, uint64_t address);

/* Once the allocator has been read. It may add to the snapshot's flags, and write a note. */
void missed_frees_check(struct image *image, struct snapshot *snapshot);

#endif
