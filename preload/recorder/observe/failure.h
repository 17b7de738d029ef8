/* Errors and messages of the recorder. A message names the cause and then the remedy, starts in
 * lower case and has no full stop. */
#ifndef PRELOAD_RECORDER_OBSERVE_FAILURE_H
#define PRELOAD_RECORDER_OBSERVE_FAILURE_H

#include <glib.h>
#include <stdbool.h>

/* Sets `error` and returns false. */
bool refuse(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Prints one line on standard error. Control characters and invalid UTF-8 are shown as '?'. */
void say(const char *format, ...) G_GNUC_PRINTF(1, 2);

#endif
