/* Plans the jumps at a shared allocator's standard functions (shim/hooks/shared_entries.h). */
#ifndef PRELOAD_RECORDER_INJECT_ENTRIES_H
#define PRELOAD_RECORDER_INJECT_ENTRIES_H

#include "preload/recorder/stop/tracee.h"

/* Fills in the entries that the shim has listed, in its memory, unless one cannot be patched. */
void entries_plan(const struct tracee *tracee);

#endif
