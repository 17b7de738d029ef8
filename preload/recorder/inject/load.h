/* Loads the shim into a running process, by having one of its threads call dlopen. */
#ifndef PRELOAD_RECORDER_INJECT_LOAD_H
#define PRELOAD_RECORDER_INJECT_LOAD_H

#include "preload/recorder/stop/tracee.h"

/* `path` is the shim's. Where the process cannot open that, it gets a copy in memory. Refreshes the
 * tracee. */
bool load_shim(struct tracee *tracee, const char *path, GError **error);

#endif
