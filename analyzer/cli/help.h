/* Help, made from the commands' declarations. */
#ifndef ANALYZER_CLI_HELP_H
#define ANALYZER_CLI_HELP_H

#include "analyzer/cli/command.h"
#include "analyzer/query/json.h"

void help_print_overview(FILE *stream);
void help_print_command(const struct command *command);

/* The declaration as a new object, from which manual pages and completions are made. */
json_t *help_describe(const struct command *command);

#endif
