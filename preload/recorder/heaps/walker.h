/* What every allocator's walker is given, and what it gives back.
 *
 * A walker finds its allocator by the shape of its data. It needs no symbols, runs no code in the
 * process and trusts nothing that it reads: whatever the memory holds, it ends, in a time that
 * follows the memory's size. It checks what it finds against the allocator's own bookkeeping.
 */
#ifndef PRELOAD_RECORDER_HEAPS_WALKER_H
#define PRELOAD_RECORDER_HEAPS_WALKER_H

#include "common/system/memory.h"
#include "common/system/spans.h"
#include "preload/recorder/heaps/block_list.h"
#include "preload/recorder/snapshot/snapshot.h"

/* A process at one instant: running, stopped, copied or dumped. */
struct heap_source {
    struct memory *memory;
    const struct map *map;
    const GArray *runs;    /* struct span: the resident pages */
    const GArray *threads; /* struct thread_registers; NULL while it runs */
    const GArray *claimed; /* struct span, in order: what another allocator has; or NULL */
    uint64_t room_bytes;   /* that a walk may take */
    int64_t deadline_ns;   /* of this thread's CPU time, for reading a state; 0 for none */
    bool skips_caches;     /* a state need not say what is in threads' caches */
};

enum walk_outcome {
    WALK_SOUND,
    WALK_ABSENT,       /* the allocator is not there, or has not been used */
    WALK_INCONSISTENT, /* it is damaged, or a thread was stopped inside it */
    WALK_UNSUPPORTED,  /* a version or a use that the walker does not know */
    WALK_NO_ROOM,
};

struct heap_mapping {
    uint64_t start, end;
    uint64_t reserved_end; /* 0 unless it was reserved first, and then made accessible */
    bool is_brk;
};

/* What an allocator says of itself. */
struct heap_state {
    struct trace_malloc_state *malloc_state; /* glibc's */
    struct trace_slab_state *slab_state;     /* any other's */
};

struct heap_walk {
    const char *allocator;
    enum walk_outcome outcome;
    char *doubt; /* unless it is sound: a clause that says why not */

    struct block_list blocks;
    uint64_t header_bytes; /* before each block */
    GArray *mappings;      /* struct heap_mapping: all the allocator's memory, in no order */
    GArray *slabs;         /* struct span, in order; NULL for glibc */
    struct heap_state state;

    void *notes; /* what `walk` leaves for `finish` */
    GDestroyNotify free_notes;
};

struct slab_heap;
typedef void slab_reader(struct slab_heap *heap);

struct walker {
    /* Finds every block of a heap that is still. A process may be stopped for as long as it takes.
     */
    void (*walk)(const struct heap_source *source, struct heap_walk *walk);
    /* Completes a sound walk without reading the process, which may have resumed. */
    void (*finish)(const struct heap_source *source, struct heap_walk *walk);
    /* Reads only the state, of a heap that may be in use. It leaves out what it cannot be sure of.
     */
    void (*read_state)(const struct heap_source *source, struct heap_state *state);

    /* In place of those three, for an allocator of the kind that slabs.h describes. */
    slab_reader *read_slabs;
};

extern const struct walker glibc_walker, jemalloc_walker, tcmalloc_walker, mimalloc_walker;

/* A new array of struct span, in order: the heaps that glibc's arenas list. It reads few pages. */
GArray *glibc_listed_heaps(const struct heap_source *source);

/* For walkers. Records the first failure, and returns false. */
bool heap_walk_fail(struct heap_walk *walk, enum walk_outcome outcome, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Fails the walk if its blocks and `other_bytes` take more than the source allows. */
bool heap_walk_has_room(const struct heap_source *source, struct heap_walk *walk,
                        uint64_t other_bytes);
bool heap_source_is_late(const struct heap_source *source);

/* Whether an allocator may keep blocks in the region. */
bool region_may_be_heap(const struct region *region);

struct heap_walk *heap_walk_new(const char *allocator);
/* Moves the blocks and mappings of `other` into `walk`. */
void heap_walk_merge(struct heap_walk *walk, struct heap_walk *other);
void heap_walk_free(struct heap_walk *walk);

/* Hands the state over to a snapshot. */
void heap_state_move(struct heap_state *state, struct snapshot *snapshot);
void heap_state_clear(struct heap_state *state);

/* Writes the calls that would have made its mappings and blocks, with no stack, for the writer's
 * current process. That must have no other record yet; later calls then match them. */
void heap_walk_write(const struct heap_walk *walk, struct writer *writer);

#endif
