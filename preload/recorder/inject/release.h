/* Has a running process's own allocator give its free pages back. Nothing is loaded. */
#ifndef PRELOAD_RECORDER_INJECT_RELEASE_H
#define PRELOAD_RECORDER_INJECT_RELEASE_H

#include "preload/recorder/stop/tracee.h"
#include "schema/allocators.h"

struct release {
    const struct allocator_descriptor *allocator; /* NULL if it is not known */
    uint64_t function;                            /* the address of its `release_pages` */
    uint64_t returned_bytes;
    int64_t stopped_ns;
};

/* Each fails with a bare cause, as "it is suspended", and has then changed nothing. */

/* Finds the allocator and its function. The first may be known even after a failure. */
bool release_find(struct release *release, const struct tracee *tracee, GError **error);

/* Makes the call at a safe point, and measures what came back. */
bool release_make(struct release *release, struct tracee *tracee, GError **error);

#endif
