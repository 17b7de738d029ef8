/* What `record` and `attach` share: passing their options on to the recorder. */
#ifndef ANALYZER_CLI_RECORDING_H
#define ANALYZER_CLI_RECORDING_H

#include "analyzer/cli/command.h"

/* Runs the recorder in place of this process, with `subject` after the settings. Returns only on
 * failure. */
void become_recorder(const struct arguments *arguments, const char *mode,
                     const char *const *subject, GError **error);

#endif
