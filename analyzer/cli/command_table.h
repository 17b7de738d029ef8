/* The command table, and the options that each command takes. */
#ifndef ANALYZER_CLI_COMMAND_TABLE_H
#define ANALYZER_CLI_COMMAND_TABLE_H

#include "analyzer/cli/command.h"

/* Ends with NULL. */
extern const struct command *const commands[];

/* NULL if there is none, with an error that suggests the nearest. */
const struct command *command_find(const char *name, GError **error);

/* A new array of `const struct option_spec *`: its own options, the shared ones, and --help. */
GPtrArray *command_options(const struct command *command);

#endif
