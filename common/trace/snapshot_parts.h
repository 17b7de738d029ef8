/* Splits a trace_snapshot into its records, and gathers them again. Private to this folder. */
#ifndef COMMON_TRACE_SNAPSHOT_PARTS_H
#define COMMON_TRACE_SNAPSHOT_PARTS_H

#include "common/trace/definitions.h"
#include "common/trace/slab_state.h"

struct snapshot_parts {
    bool open; /* between TRACE_SNAPSHOT and TRACE_SNAPSHOT_DONE */
    struct trace_snapshot snapshot;
    GString *label;
    GArray *regions, *runs;
    struct trace_malloc_state *malloc_state;
    struct trace_slab_state *slab_state;
    uint64_t page_bytes;
    uint64_t next_page; /* where the next TRACE_PAGES goes on from */
};

void snapshot_parts_init(struct snapshot_parts *parts);
void snapshot_parts_clear(struct snapshot_parts *parts);

/* Returns its number, or 0 past the limit. Regions or pages past theirs are left out. */
uint32_t put_snapshot(struct writer *writer, struct trace_snapshot snapshot);

/* Each takes the body of the record that it is named for. */
void take_snapshot(struct fields *fields, struct snapshot_parts *parts, uint64_t page_bytes);
void take_region(struct fields *fields, struct snapshot_parts *parts, struct definitions *names);
void take_pages(struct fields *fields, struct snapshot_parts *parts);
void take_allocator_state(struct fields *fields, struct snapshot_parts *parts);

/* The whole snapshot, valid until the next one opens. */
struct trace_snapshot snapshot_parts_finish(struct snapshot_parts *parts);

#endif
