/* A snapshot's regions joined to the segments that they belong to, and the gaps between them. */
#ifndef COMMON_MODEL_LAYOUT_H
#define COMMON_MODEL_LAYOUT_H

#include "common/model/address_space.h"

/* The part of a region that lies in one segment. */
struct piece {
    uint64_t start, end;
    const struct trace_region *region;
    struct segment *segment; /* NULL for the tracer's, and for what no call explains yet */
    const char *path;
    enum memory_type type;
    bool inherited;
    bool of_pymalloc; /* set by the census */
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
    const struct trace_snapshot *snapshot; /* the one that gave the map */
    struct trace_snapshot *derived;        /* the same if it was derived, or else NULL */
    GArray *pieces, *gaps;                 /* by address */
    struct footprint program, tracer;
    uint64_t free_bytes, largest_free_bytes;
    uint64_t unplaced_bytes; /* in the Rss of a region, but on none of its pieces' pages */
};

/* Where `taken` is NULL or has no map, one is derived from `space` and `last`; see below. */
void layout_init(struct layout *layout, const struct trace_snapshot *taken,
                 const struct trace_snapshot *last, const struct address_space *space,
                 const struct mmap_windows *windows);
void layout_clear(struct layout *layout);

/* The largest mapping without a hint that fits in the gap [start, end). `below_stack` says that the
 * region after the gap grows down. */
uint64_t gap_usable_bytes(const struct mmap_windows *windows, uint64_t start, uint64_t end,
                          bool below_stack);

/* derive.c: counted references to snapshots that outlive their record. They have no label. */
struct trace_snapshot *snapshot_copy(const struct trace_snapshot *snapshot);
struct trace_snapshot *snapshot_ref(struct trace_snapshot *snapshot);
void snapshot_unref(struct trace_snapshot *snapshot); /* accepts NULL */
/* The map as events left it. Residency, limits and the tracer's regions are those of `last`, the
 * latest snapshot that had a map, which may be NULL. The kernel's totals are UNKNOWN. */
struct trace_snapshot *snapshot_derive(const struct address_space *space,
                                       const struct trace_snapshot *last);

#endif
