/* `fragtrace inspect`: a trace that holds one snapshot of a process, read from /proc alone. */
#ifndef PRELOAD_RECORDER_LAUNCH_INSPECT_H
#define PRELOAD_RECORDER_LAUNCH_INSPECT_H

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* Touches `path` only once the process has been read. */
bool inspect(pid_t pid, const char *path, GError **error);

#endif
