/* One instant of a running process: its snapshot, its threads and a copy of its memory, and the
 * blocks that a walk finds in that. The process is stopped only while it is copied. */
#ifndef PRELOAD_RECORDER_HEAPS_HEAP_CAPTURE_H
#define PRELOAD_RECORDER_HEAPS_HEAP_CAPTURE_H

#include "preload/recorder/heaps/core.h"
#include "preload/recorder/heaps/glibc_walk.h"

struct heap_capture {
    struct proc *proc; /* this and the next two are the caller's to set; the rest start as zeros */
    unsigned pointer_bytes;
    bool for_scan; /* copies shared memory too */

    struct snapshot snapshot;
    struct memory *memory;
    GArray *threads; /* struct thread_registers */
    struct glibc_walk walk;
    int64_t stopped_ns;
};

/* Makes room for the copy, going by a map with figures. Fails if there is none to spare. */
bool heap_capture_prepare(struct heap_capture *capture, const struct map *map, GError **error);

/* A stopped_work (stop.h) whose context is a prepared capture. It may be repeated. */
bool heap_capture_copy(GArray *threads, void *capture, GError **error);

/* In place of those two: takes over a core's map and memory. The core must outlast their use. */
void heap_capture_take_core(struct heap_capture *capture, struct core *core);

/* Walks the copy, and adds the allocator's state to the snapshot. Fails as glibc_walk does. */
bool heap_capture_walk(struct heap_capture *capture, GError **error);

/* Scans a walked capture for pointers, and writes the result for a snapshot in the trace. */
void heap_capture_scan(const struct heap_capture *capture, struct writer *writer,
                       uint32_t snapshot);

void heap_capture_clear(struct heap_capture *capture);

#endif
