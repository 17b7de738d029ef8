/* Parses a command's words against its declaration. command.h has the readers of the result.
 *
 * Accepts --name VALUE, --name=VALUE, -x VALUE and -xVALUE, before or after operands. It accepts
 * no abbreviations, as a new option would change what they mean.
 */
#ifndef ANALYZER_CLI_ARGUMENTS_H
#define ANALYZER_CLI_ARGUMENTS_H

#include "analyzer/cli/command.h"

/* `words` ends with NULL and must outlive the result. Parsing stops at --help. */
struct arguments *arguments_parse(const struct command *command, char **words, GError **error);
void arguments_free(struct arguments *arguments);
typedef struct arguments Arguments;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arguments, arguments_free)

#endif
