/* Turns one process image's part of a trace into a script for the replayer.
 *
 * A forked image's script begins with what its ancestors did before they forked. Memory use
 * follows the number of live blocks, and the script goes to a temporary file. */
#ifndef ANALYZER_WHATIF_PLAN_H
#define ANALYZER_WHATIF_PLAN_H

#include "common/trace/file.h"

struct plan_request {
    uint32_t process;
    uint32_t snapshot; /* where to stop; 0 for the image's last record */
    uint64_t peak_resident_bytes;
    GHashTable *chosen_stacks; /* the set of stacks to isolate, by GUINT_TO_POINTER; or NULL */
};

struct plan {
    int script_fd; /* the caller closes it */
    uint64_t calls, chosen_allocations;
    uint32_t racing_threads; /* as replay_threads_racing() says */
    uint64_t overhead_bytes; /* what the replayer needs for itself */
};

bool plan_replay(struct trace_file *file, const struct plan_request *request, struct plan *plan,
                 GError **error);

#endif
