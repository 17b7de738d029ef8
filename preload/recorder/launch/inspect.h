/* `fragtrace inspect`: a trace that holds one snapshot of a process, of its tree or of its core. */
#ifndef PRELOAD_RECORDER_LAUNCH_INSPECT_H
#define PRELOAD_RECORDER_LAUNCH_INSPECT_H

#include "preload/recorder/serve/recording.h"

/* `output` is a pattern for trace_output_open, and is touched only once the source has been read.
 * `words` has "map", "heap" or "core", then a pid or a core's path, and then perhaps "holders" and
 * "tree". Returns the exit status. */
int inspect(struct recording_options *options, const char *output, char **words);

#endif
