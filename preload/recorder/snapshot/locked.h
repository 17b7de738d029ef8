/* Locked memory, and how much of it is in RAM only because it is locked.
 *
 * Locking faults in every page, so residency no longer shows which were used. Their contents do: a
 * page that was never written holds zeros. A sample of pages is read, and only that one fact about
 * each is kept. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_LOCKED_H
#define PRELOAD_RECORDER_SNAPSHOT_LOCKED_H

#include "preload/recorder/snapshot/snapshot.h"

/* A process's latest calls of mlock, and of mlockall. Zeroed, it has none. */
struct lock_calls {
    struct lock_call {
        uint64_t start, end;
        uint32_t stack;
    } ranges[32];
    uint32_t count, all_stack;
};

void lock_calls_add(struct lock_calls *calls, struct lock_call call);

/* A new array of struct trace_locked, without their stacks. Any thread may call this. */
GArray *locked_read(const struct proc *proc, const struct snapshot *snapshot);

void locked_write(const GArray *ranges, const struct lock_calls *calls, struct writer *writer);

#endif
