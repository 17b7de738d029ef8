/* Takes a snapshot of a process from /proc, and writes it. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_SNAPSHOT_H
#define PRELOAD_RECORDER_SNAPSHOT_SNAPSHOT_H

#include "common/system/memory.h"
#include "common/system/regions.h"
#include "common/trace/slab_state.h"
#include "common/trace/writer.h"

struct snapshot {
    struct map *map; /* NULL if it could not be read */
    GArray
        *regions; /* struct trace_region: the map's, split where the tracer's memory shares them */
    GArray *runs; /* struct span: the resident pages */
    GArray *stacks; /* struct span: threads' stacks; NULL unless its mapping calls were not seen */
    uint32_t flags; /* trace_snapshot_flags; the caller adds those that only it can know */
    struct memory_totals kernel; /* UNKNOWN where they could not be read */
    struct memory_totals tracer;
    struct trace_malloc_state *malloc_state; /* for the caller to set; freed with the rest */
    struct trace_slab_state *slab_state;     /* likewise */
    bool is_brief; /* likewise: it gets the machine's figures as last read, and not its cgroup's */
};

/* `tracer_spans` holds the tracer's private memory, sorted, as struct span. It may be NULL. */
void snapshot_take(struct snapshot *snapshot, struct proc *proc, const GArray *tracer_spans);

/* For a process whose earlier mapping calls were not seen: also marks modules' data and threads'
 * stacks. `threads` is NULL, or their struct thread_registers. */
void snapshot_take_untraced(struct snapshot *snapshot, struct proc *proc,
                            const GArray *tracer_spans, const GArray *threads);

/* The same of a core, whose map it takes over. The pages that `memory` holds count as resident. */
void snapshot_take_dumped(struct snapshot *snapshot, struct map *map, struct memory *memory,
                          const GArray *threads);

/* Splits its regions again, for memory that the tracer mapped while it was being taken. */
void snapshot_mark_tracer(struct snapshot *snapshot, const GArray *tracer_spans);

/* Writes it for the writer's current process. `proc` is NULL for a core. */
void snapshot_write(const struct snapshot *snapshot, struct writer *writer, const struct proc *proc,
                    enum trace_snapshot_kind kind, const char *label);

void snapshot_clear(struct snapshot *snapshot);

/* A copy of `region` that starts at `start` and ends at the next edge of a tracer span. `next` is
 * the index of the first span that may matter, and is advanced. */
struct region region_piece(const struct region *region, uint64_t start, const GArray *tracer_spans,
                           size_t *next);

#endif
