/* The live figures behind `fragtrace top`. */
#ifndef PRELOAD_RECORDER_SERVE_COUNTERS_H
#define PRELOAD_RECORDER_SERVE_COUNTERS_H

#include "common/model/pools.h"
#include "schema/control.h"
#include "schema/sampling.h"

struct image;

struct counters {
    uint64_t allocations, allocated_bytes, releases, mappings;
    uint64_t usable_bytes; /* inherited and allocated; each ring counts what its thread freed */
    uint64_t inherited_blocks;
    GTree *pools;
    struct sampling sampling; /* with a rate, the figures about blocks are estimates */
};

/* What a child of the image starts with. */
struct counters counters_fork(const struct image *image);

/* `counters` starts zeroed. */
void counters_read(struct image *image, struct control_counters *counters);

/* The same of the whole recording, with the pids above `after`. */
struct recording;
void counters_read_tree(struct recording *recording, uint32_t after, struct control_tree *tree);

#endif
