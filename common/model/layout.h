/* A snapshot's regions joined to the segments that they belong to, and the gaps between them. */
#ifndef COMMON_MODEL_LAYOUT_H
#define COMMON_MODEL_LAYOUT_H

#include "common/model/address_space.h"

/* The part of a region that lies in one segment. */
struct piece {
    uint64_t start, end;
    const struct trace_region *region;
    struct segment *segment; /* NULL for the tracer's, and for what no call explains yet */
    enum memory_type type;
    bool inherited;
    struct region_usage usage;
};

struct gap {
    uint64_t start, end, usable_bytes;
};

struct footprint {
    uint64_t virtual_bytes, reserved_bytes, private_bytes;
    struct region_usage usage;
};

/* It points into the snapshot and the address space, and is valid while neither changes. */
struct layout {
    const struct trace_snapshot *snapshot;
    GArray *pieces, *gaps; /* by address */
    struct footprint program, tracer;
    uint64_t free_bytes, largest_free_bytes;
};

void layout_init(struct layout *layout, const struct trace_snapshot *snapshot,
                 const struct address_space *space, const struct mmap_windows *windows);
void layout_clear(struct layout *layout);

#endif
