/* The recorder's main loop. */
#ifndef PRELOAD_RECORDER_SERVE_RECORDER_H
#define PRELOAD_RECORDER_SERVE_RECORDER_H

#include "preload/recorder/serve/recording.h"

/* Records until the last process of the tree has gone, a limit is reached or it is told to stop.
 * Takes over the descriptors in `options` and closes every other. Writes a byte to `ready_fd`,
 * unless that is -1, once processes can join; if it never gets that far it says why. Returns the
 * process's exit status. */
int recorder_run(const struct recording_options *options, int ready_fd);

#endif
