/* One snapshot of a process or of its core, read whole before any of it is written. */
#ifndef PRELOAD_RECORDER_LAUNCH_INSPECTION_H
#define PRELOAD_RECORDER_LAUNCH_INSPECTION_H

#include "preload/recorder/heaps/heap_capture.h"
#include "preload/wire/join.h"

enum inspection_depth { INSPECT_MAP, INSPECT_HEAP, INSPECT_HOLDERS };

/* Callers read the first five fields. */
struct inspection {
    struct trace_process image;
    struct heap_capture capture;
    bool walked;
    uint64_t pss_bytes;
    GArray *notes; /* struct trace_note */

    struct proc proc;
    struct snapshot unstopped;
    const struct snapshot *snapshot; /* that one, or the capture's */
    struct trace_process *description;
    struct core *core;
    struct join_request guess; /* holds the strings of a core's `image` */
    bool lacks_memory;         /* some of the process's is not in the core */
};

/* A walk that does not add up is no failure: there are then no blocks, and a note says why. A core
 * is always walked. */
struct inspection *inspection_of_process(pid_t pid, enum inspection_depth depth, GError **error);
struct inspection *inspection_of_core(const char *path, enum inspection_depth depth,
                                      GError **error);

void inspection_note(struct inspection *inspection, enum trace_note_kind kind, const char *format,
                     ...) G_GNUC_PRINTF(3, 4);

/* Writes the process from its start to its end, and returns its number. `parent` may be 0. */
uint32_t inspection_write(struct inspection *inspection, uint32_t parent, struct writer *writer);

void inspection_free(struct inspection *inspection);
typedef struct inspection Inspection;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inspection, inspection_free)

#endif
