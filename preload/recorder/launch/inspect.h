/* `fragtrace inspect`: a trace that holds one snapshot of a process or of its core. */
#ifndef PRELOAD_RECORDER_LAUNCH_INSPECT_H
#define PRELOAD_RECORDER_LAUNCH_INSPECT_H

#include <glib.h>
#include <stdbool.h>

/* `mode` is "map", "heap" or "core", and `source` a pid or a core's path. `output` is as for
 * trace_output_name, and is touched only once the source has been read. */
bool inspect(const char *mode, const char *source, const char *output, bool holders,
             GError **error);

#endif
