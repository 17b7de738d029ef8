/* One instant of a process: its snapshot, its threads, and the blocks that a walk finds.
 *
 * The walk reads a running process while it is stopped, and keeps nothing but a packed list of
 * blocks. Only a pointer scan needs a copy of its memory; the walk then reads that. */
#ifndef PRELOAD_RECORDER_HEAPS_HEAP_CAPTURE_H
#define PRELOAD_RECORDER_HEAPS_HEAP_CAPTURE_H

#include "preload/recorder/heaps/core.h"
#include "preload/recorder/heaps/pymalloc_walk.h"
#include "preload/recorder/heaps/python_objects.h"
#include "preload/recorder/heaps/walkers.h"

struct heap_capture {
    /* The caller sets these. The rest start as zeros. */
    struct proc *proc; /* NULL for a core */
    unsigned pointer_bytes;
    const char *allocator; /* this and the next as for walks_begin */
    bool searches;
    bool for_scan;
    bool with_python; /* its small objects are blocks too, and all its objects have types */

    struct snapshot snapshot;
    struct memory *memory;
    GArray *threads;           /* struct thread_registers */
    GPtrArray *walks;          /* that are yet to be finished */
    struct heap_walk *walk;    /* once they are, whether sound or not */
    struct python *python;     /* NULL unless that was asked for, and a known build was found */
    struct heap_walk *objects; /* pymalloc's, until they join `walk` */
    GArray *arenas;            /* struct span: pymalloc's, lowest first */
    uint64_t room_bytes;
    int64_t stopped_ns;
};

/* Makes room, going by a map with figures. Fails if there is none to spare. */
bool heap_capture_prepare(struct heap_capture *capture, const struct map *map, GError **error);

/* A stopped_work (stop.h) whose context is a prepared capture. It may be repeated. */
bool heap_capture_take(GArray *threads, void *capture, GError **error);

/* In place of those two: takes over a core's map and memory. The core must outlast their use. */
void heap_capture_take_core(struct heap_capture *capture, struct core *core);

/* Completes the walk, and adds the allocator's state to the snapshot. Fails, with a clause that
 * says why, unless it is sound. */
bool heap_capture_walk(struct heap_capture *capture, GError **error);

/* Scans a walked capture for pointers, and writes the result for a snapshot in the trace. If
 * `lacks_memory`, what is missing may point to any block, so none is called lost. */
void heap_capture_scan(const struct heap_capture *capture, bool lacks_memory, struct writer *writer,
                       uint32_t snapshot);

void heap_capture_clear(struct heap_capture *capture);

#endif
