/* Starts a recorder from inside the traced program, for a bare LD_PRELOAD. The program gets no
 * SIGCHLD, no child that wait() can see, and no descriptor. */
#ifndef PRELOAD_SHIM_EVENTS_START_RECORDER_H
#define PRELOAD_SHIM_EVENTS_START_RECORDER_H

#include <stdbool.h>

/* `output` is the trace's path, or "" for the default. Writes the session's name to `name`. On
 * return the socket accepts connections; a recorder that cannot write says why, and closes it. */
bool start_recorder(const char *output, char *name);

#endif
