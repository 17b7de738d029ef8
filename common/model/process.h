/* Everything that is known of one process image, up to the record being replayed. */
#ifndef COMMON_MODEL_PROCESS_H
#define COMMON_MODEL_PROCESS_H

#include "common/model/failure.h"
#include "common/model/heap.h"
#include "common/model/timeline.h"

/* What the processes of one recording share. */
struct recording_ids {
    struct segment_registry segments;
    uint64_t last_block_id;
};

struct process {
    uint32_t id; /* 0 until it starts */
    struct trace_process image;
    uint64_t started_ns, last_seen_ns;
    bool blocks_visible, uses_glibc, sets_trim_threshold;
    struct address_space space;
    struct heap heap;
    struct timeline timeline;
    struct failure_log failures;
    struct trace_snapshot *last_map; /* the latest snapshot that had regions, or NULL */
    bool sampled_since_map;
    struct room room; /* for failures; valid for one generation of `space` */
    uint64_t room_generation;
    GStringChunk *texts; /* those of `image` */
};

/* Each gives a process that has not started: empty, or as `parent` is now. */
struct process *process_new(struct recording_ids *ids);
struct process *process_fork(const struct process *parent);
/* Closes its segments. Accepts NULL. */
void process_free(struct process *process);

/* `record` is its TRACE_PROCESS. */
void process_start(struct process *process, const struct trace_record *record);

/* Applies any other record of this process. A snapshot corrects the address space. */
void process_apply(struct process *process, const struct trace_record *record);

/* The program's own totals at a snapshot; each may be UNKNOWN. `layout` is that snapshot's, or that
 * of one derived in its place. */
struct trace_sample snapshot_totals(const struct trace_snapshot *snapshot,
                                    const struct layout *layout);

#endif
