/* Decides what outlives the window: which processes, forks and snapshots a checkpoint keeps.
 *
 * Each kept snapshot costs the blocks that are new since the one before, so their number is
 * bounded. docs/commands/record.md states the limits.
 */
#ifndef PRELOAD_RECORDER_WINDOW_RETENTION_H
#define PRELOAD_RECORDER_WINDOW_RETENTION_H

#include "common/trace/file.h"
#include "common/trace/records.h"

struct retained_snapshot {
    uint32_t id;
    enum trace_snapshot_kind kind; /* a baseline, if only its map is needed */
    uint32_t skipped_marks;
    /* The rest is private. */
    bool kept;
    uint64_t time_ns, resident_bytes, ordinal;
};

struct retention;

/* `index` is that of the trace_file whose records follow. */
struct retention *retention_new(const GArray *index);
void retention_free(struct retention *retention);

/* Takes every record that is to be folded, and then decides. */
void retention_add(struct retention *retention, const struct trace_record *record);
void retention_decide(struct retention *retention);

bool retention_keeps_process(const struct retention *retention, uint32_t process);
bool retention_keeps_fork(const struct retention *retention, uint32_t fork);
/* NULL if it is dropped. */
const struct retained_snapshot *retention_snapshot(const struct retention *retention, uint32_t id);

#endif
