/* `fragtrace record`: starts the recorder and the command, and stands in for the command.
 *
 * The launcher is the command's parent and does nothing else, so that it can still pass on the exit
 * status if the recorder is killed. The command gets the launcher's terminal, process group,
 * descriptors, signal mask and ignored signals unchanged. As the parent, the launcher keeps the
 * command's status for the recorder to read, and holds the caller until the trace is whole. Where
 * a supervisor must see the command itself (supervisor.h), the launcher becomes the command.
 */
#ifndef PRELOAD_RECORDER_LAUNCH_LAUNCHER_H
#define PRELOAD_RECORDER_LAUNCH_LAUNCHER_H

#include "preload/recorder/serve/recording.h"

/* `options` gives the limits; `output` is a pattern for trace_output_open. Returns the exit status.
 */
int launch(struct recording_options *options, const char *output, char **command);

#endif
