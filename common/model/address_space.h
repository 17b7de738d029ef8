/* One process image's segments and mapped ranges, as its mapping calls left them.
 *
 * Calls that nobody saw, such as the loader's, are made up for by reconcile().
 */
#ifndef COMMON_MODEL_ADDRESS_SPACE_H
#define COMMON_MODEL_ADDRESS_SPACE_H

#include "common/model/range_map.h"
#include "common/trace/records.h"

enum memory_type {
    MEMORY_HEAP,
    MEMORY_ANONYMOUS,
    MEMORY_STACK,
    MEMORY_MODULE,
    MEMORY_FILE,
    MEMORY_SHARED,
    MEMORY_KERNEL,
    MEMORY_TRACER,
};

enum segment_origin {
    SEGMENT_BY_PROGRAM,
    SEGMENT_BY_ALLOCATOR,
    SEGMENT_BY_LOADER,
    SEGMENT_BY_KERNEL,
    SEGMENT_BY_UNKNOWN,
    SEGMENT_BY_PYMALLOC, /* an arena, all of whose objects were offered to the trace */
};

/* A mapped range's flags. The low four are those of a trace_region, and the first three PROT_*. */
enum {
    RANGE_ACCESS = TRACE_REGION_READ | TRACE_REGION_WRITE | TRACE_REGION_EXECUTE,
    RANGE_PERMISSIONS = RANGE_ACCESS | TRACE_REGION_SHARED,
    RANGE_WAS_COMMITTED = 1 << 8,
    RANGE_INHERITED = 1 << 9, /* mapped in the parent at the fork */
};

struct segment {
    uint64_t id, address, size_bytes;
    uint64_t mapped_bytes, committed_bytes, peak_committed_bytes;
    uint64_t recommitted_bytes, reused_bytes, purged_bytes, refilled_bytes;
    uint64_t created_ns, released_ns; /* the latter UNKNOWN until it is released */
    uint64_t epoch;                   /* its address space's, when it was mapped */
    const char *path;                 /* NULL until a snapshot shows one */
    uint32_t stack;
    enum memory_type type;
    enum segment_origin origin;
    bool inherited;
    bool holds_blocks; /* now or in the past */
    bool is_arena;     /* the allocator reserved it and commits it bit by bit */
};

/* What the address spaces of one recording share. */
struct segment_registry {
    uint64_t last_id;
    /* Called once for each segment: when it is released, or its process ends. */
    void (*closed)(void *data, uint32_t process, const struct segment *segment);
    void *data;
};

struct address_space {
    struct segment_registry *registry;
    uint32_t process;
    uint64_t page_bytes;
    uint64_t time_ns;    /* set by the caller before each change */
    uint64_t epoch;      /* how many snapshots have been taken */
    uint64_t generation; /* rises whenever a range changes */
    uint64_t mapped_bytes, committed_bytes, peak_mapped_bytes, peak_committed_bytes;
    uint64_t largest_freed_chunk; /* of the segments that raised the threshold; see glibc.h */
    struct range_map mapped;      /* owned by segments */
    struct range_map purged;      /* owned by segments; not yet refilled */
    struct range_map unmapped;    /* once mapped by this image, and free now */
    struct segment *brk;          /* outlives its last byte */
    struct range known_heap;      /* a range whose segment is known to hold blocks */
    bool is_sampled;              /* so `refilled_bytes` is closed as UNKNOWN */
    bool ignores_pymalloc;        /* its arenas are the program's, and its objects count for 0 */
};

static inline bool is_committed(unsigned flags)
{
    return (flags & (TRACE_REGION_WRITE | TRACE_REGION_SHARED)) == TRACE_REGION_WRITE;
}

/* VmData or VmStk, which has all of a mapping that grows down, whatever its permissions. */
static inline bool is_private_data(unsigned region_flags)
{
    return is_committed(region_flags) || (region_flags & TRACE_REGION_GROWS_DOWN);
}

void address_space_init(struct address_space *space, struct segment_registry *registry);
/* Fills an empty space with a forked child's copy of `parent`. */
void address_space_inherit(struct address_space *space, const struct address_space *parent);
/* Closes every segment; reports them only if `process` has been set. */
void address_space_clear(struct address_space *space);

/* Applies TRACE_MMAP, TRACE_MUNMAP, TRACE_MPROTECT, TRACE_MADVISE, TRACE_MREMAP or TRACE_BRK. */
void address_space_apply(struct address_space *space, enum trace_tag tag,
                         const struct trace_mapping *call);

/* Notes a new block. It may be left out for one inside a page that already has a live block. */
void address_space_note_block(struct address_space *space, uint64_t address, uint64_t size_bytes);

/* reconcile.c: makes `space` agree with a snapshot during which no mapping call happened. What no
 * call explains becomes a segment with no stack. */
void reconcile(struct address_space *space, const struct trace_snapshot *snapshot);
/* The name and the type of the part of a region that lies in a segment, which may be NULL. */
const char *region_path(const struct address_space *space, const struct trace_region *region,
                        const struct segment *segment);
enum memory_type region_type(const struct trace_region *region, enum memory_type classified,
                             const struct segment *segment);
/* What each region is, judged by the map alone. The caller frees the array. */
enum memory_type *classify_regions(const struct trace_snapshot *snapshot);

/* The steps that calls are made of. A new segment must be given a range at once. */
struct segment *address_space_new_segment(struct address_space *space, uint64_t address,
                                          enum memory_type type, enum segment_origin origin);
void address_space_map(struct address_space *space, struct range range);
void address_space_unmap(struct address_space *space, uint64_t start, uint64_t end);
void address_space_protect(struct address_space *space, uint64_t start, uint64_t end,
                           unsigned access);

#endif
