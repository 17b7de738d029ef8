/* Creates the trace file without destroying anything else. */
#ifndef PRELOAD_RECORDER_LAUNCH_TRACE_FILE_H
#define PRELOAD_RECORDER_LAUNCH_TRACE_FILE_H

#include <glib.h>
#include <sys/types.h>

/* `pattern` with %p replaced by the pid and %% by %; the default name if it is empty. */
char *trace_file_name(const char *pattern, pid_t root_pid);

/* Returns a locked descriptor of an empty file with mode 0600, or -1. Replaces only an empty file
 * or a finished trace. A device or a pipe is opened as it is. */
int trace_file_create(const char *path, GError **error);

#endif
