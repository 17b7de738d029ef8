/* Finds the subcommand, parses its words, runs it and reports its error. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "analyzer/cli/arguments.h"
#include "analyzer/cli/command_table.h"
#include "analyzer/cli/help.h"
#include "common/base/error.h"
#include "common/base/terminal.h"

static int error_status(const struct command *command)
{
    return command != NULL && command->error_status != 0 ? command->error_status : STATUS_ERROR;
}

static int run_command(const struct command *command, char **words, GError **error)
{
    g_autoptr(Arguments) arguments = arguments_parse(command, words, error);

    if (arguments == NULL)
        return error_status(command);
    if (option_given(arguments, "help")) {
        help_print_command(command);
        return STATUS_OK;
    }
    int status = command->run(arguments, error);
    progress_end();
    return *error != NULL && status == STATUS_OK ? error_status(command) : status;
}

static bool is_one_of(const char *word, const char *long_form, const char *short_form)
{
    return strcmp(word, long_form) == 0 || strcmp(word, short_form) == 0;
}

static const struct command *choose_command(const char *word, GError **error)
{
    if (is_one_of(word, "--help", "-h"))
        return &help_command;
    if (word[0] != '-')
        return command_find(word, error);
    fail_usage(error, "unknown option '%s'; only --help and --version come before a command", word);
    return NULL;
}

int main(int count, char **words)
{
    g_autoptr(GError) error = NULL;

    handle_out_of_memory();
    if (count < 2) {
        help_print_overview(stderr);
        return STATUS_ERROR;
    }
    if (is_one_of(words[1], "--version", "-V") || strcmp(words[1], "version") == 0) {
        puts("fragtrace " FRAGTRACE_VERSION);
        return STATUS_OK;
    }

    const struct command *command = choose_command(words[1], &error);
    int status = command != NULL ? run_command(command, words + 2, &error) : STATUS_ERROR;
    if (error == NULL && (fflush(stdout) != 0 || ferror(stdout))) {
        fail_errno(&error, "cannot write to standard output");
        status = error_status(command);
    }
    if (error != NULL)
        print_message("%s", error->message);
    if (g_error_matches(error, FRAGTRACE_ERROR, ERROR_USAGE))
        fprintf(stderr, "See 'fragtrace %s%s--help'.\n", command != NULL ? command->name : "",
                command != NULL ? " " : "");
    return status;
}
