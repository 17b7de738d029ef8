/* Creates the trace file without destroying anything else. */
#ifndef PRELOAD_RECORDER_LAUNCH_TRACE_OUTPUT_H
#define PRELOAD_RECORDER_LAUNCH_TRACE_OUTPUT_H

#include <glib.h>
#include <sys/types.h>

/* output_expand_name of `pattern`, or of the default if that is empty. */
char *trace_output_name(const char *pattern, pid_t root_pid);

/* Returns a locked descriptor of an empty file with mode 0600, or -1. Replaces only an empty file
 * or a finished trace. A device or a pipe is opened as it is; a pipe needs a reader. */
int trace_output_create(const char *path, GError **error);

#endif
