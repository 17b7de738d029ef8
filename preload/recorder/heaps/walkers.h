/* Chooses and runs the walkers of walker.h. `allocator` is a name as traces spell it. */
#ifndef PRELOAD_RECORDER_HEAPS_WALKERS_H
#define PRELOAD_RECORDER_HEAPS_WALKERS_H

#include "preload/recorder/heaps/walker.h"

/* The part of a walk for which the process must be still. `allocator` is the one that its files
 * suggest, or "". With `searches` that is only a guess, and others are looked for too. */
GPtrArray *walks_begin(const struct heap_source *source, const char *allocator, bool searches);

/* Takes those, and gives one walk of all that they found. It is named for the main allocator. */
struct heap_walk *walks_finish(const struct heap_source *source, GPtrArray *walks,
                               const char *allocator, bool searches);

/* Adds its allocator's state to a snapshot of a running process, where its memory can be read. */
void heap_observe(struct snapshot *snapshot, const struct proc *proc,
                  const struct trace_process *image, enum trace_snapshot_kind kind);

struct heap_release {
    uint64_t bytes;           /* resident, that the allocator's `release_pages` would return */
    uint64_t arena_top_bytes; /* free too, but glibc leaves the tops of its threads' arenas */
    bool complete;            /* else some lists were in use or took too long, and are left out */
};

/* Reads only the map, which pages are resident, and the allocator's lists of free memory. It does
 * not stop the process, and is exact if the caller has. `budget_ns` is of CPU time; 0 for any. */
bool heap_predict_release(const struct proc *proc, const char *allocator, unsigned pointer_bytes,
                          int64_t budget_ns, struct heap_release *release, GError **error);

#endif
