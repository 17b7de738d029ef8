/* Everything that is known of one process image, up to the record being applied. */
#ifndef COMMON_MODEL_PROCESS_H
#define COMMON_MODEL_PROCESS_H

#include "common/model/failure.h"
#include "common/model/heap.h"
#include "common/model/held.h"
#include "common/model/pools.h"
#include "common/model/threads.h"
#include "common/model/timeline.h"

/* What the processes of one recording share. */
struct model_context {
    struct segment_registry segments;
    uint64_t last_block_id, last_pool_id;
    GStringChunk *texts;                                /* that a checkpoint restored */
    struct range_map spare_segment_ids, spare_pool_ids; /* that a checkpoint may give out */
};

/* What the mapping calls of one stack did to one type of memory, in bytes. */
struct mapping_total {
    uint64_t key; /* both of the next two */
    uint32_t stack;
    enum memory_type type;
    uint64_t calls, mapped, reserved, committed, decommitted, unmapped, purged;
};

struct misuse_total {
    uint64_t pool_id, stack, kind; /* the key; kind is a pool_misuse */
    uint64_t count, first_ns;
};

struct process {
    struct model_context *context;
    uint32_t id;          /* 0 until it starts */
    uint32_t forked_from; /* the process whose state it inherited, or 0 */
    struct trace_process image;
    uint64_t started_ns, last_seen_ns;
    bool blocks_visible;    /* some of its blocks are known */
    bool blocks_known;      /* all are, if only on picked pages, so where none lies is free */
    bool lacks_inheritance; /* it was forked, but its parent's state is not known */
    bool has_living_parent, has_end_snapshot, sampled_since_map;
    struct address_space space;
    struct heap heap;
    struct timeline timeline;
    struct threads threads;
    struct held held;
    char *title; /* NULL until one is recorded */
    struct failure_log failures;
    GHashTable *mapping_totals;      /* a set of struct mapping_total */
    GTree *pools, *pool_misuse;      /* the latter of struct misuse_total */
    struct trace_snapshot *last_map; /* the latest snapshot that had regions, or NULL */
    struct headroom headroom;        /* for failures; valid for one generation of `space` */
    uint64_t headroom_generation;
    GStringChunk *texts; /* those of `image` */
    void *listener_data;
};

static inline bool process_is_sampled(const struct process *process)
{
    return process->heap.sampling.rate != 0;
}

/* A process that has not started: as `parent` is now, or empty if that is NULL. */
struct process *process_new(struct model_context *context, const struct process *parent);
/* Closes its segments. */
void process_free(struct process *process);

/* `record` is its TRACE_PROCESS. */
void process_start(struct process *process, const struct trace_record *record);
/* Applies any other record of this process. A snapshot corrects the address space. */
void process_apply(struct process *process, const struct trace_record *record);

/* Its layout now, from the snapshot that was just applied or, given NULL, from events. */
void process_layout(const struct process *process, const struct trace_snapshot *taken,
                    struct layout *layout);
/* The program's own totals at a snapshot with that layout; each may be UNKNOWN. */
struct trace_sample snapshot_totals(const struct trace_snapshot *snapshot,
                                    const struct layout *layout);

#endif
