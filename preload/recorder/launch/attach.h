/* `fragtrace attach`: this process injects the shim, is the recorder, and takes the hooks out. */
#ifndef PRELOAD_RECORDER_LAUNCH_ATTACH_H
#define PRELOAD_RECORDER_LAUNCH_ATTACH_H

#include "preload/recorder/serve/recording.h"

/* `options` gives the settings, and `output` is a pattern for trace_output_open. `words` has the
 * pid, and then perhaps "despite-seccomp" and "tree". Returns the exit status. */
int attach(struct recording_options *options, const char *output, char **words);

#endif
