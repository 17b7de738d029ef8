/* How a subcommand describes itself. Parsing, --help and `fragtrace help --json` all read this.
 *
 * A command is a `const struct command NAME_command` in commands/NAME.c, with a line in
 * command_list.h.
 */
#ifndef ANALYZER_CLI_COMMAND_H
#define ANALYZER_CLI_COMMAND_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"

/* A value is checked against its kind before the command runs. */
enum option_kind {
    OPTION_FLAG,
    OPTION_TEXT,
    OPTION_FILE,
    OPTION_FOLDER,
    OPTION_SIZE,  /* read as bytes */
    OPTION_TIME,  /* read as nanoseconds */
    OPTION_COUNT, /* a whole number, 0 or more */
};

struct option_spec {
    const char *name; /* without the dashes; NULL ends a list */
    char letter;      /* the short form, or 0 */
    enum option_kind kind;
    const char *value_name; /* as shown in help; NULL for a flag */
    const char *help;       /* one phrase, capitalised, with no full stop */
    const char *choices;    /* "pprof|folded": the only values allowed; or NULL */
    bool repeatable;        /* otherwise a second, different value is an error */
};

/* Options that several commands take. input.h acts on them. */
enum shared_options {
    SHARED_SYMBOLS = 1 << 0, /* --debug-dir, --sysroot, --wrapper */
    SHARED_PROCESS = 1 << 1, /* --process, --pid */
    SHARED_AT = 1 << 2,      /* --at */
};

enum program_rule {
    PROGRAM_NONE,         /* after `--` come operands */
    PROGRAM_AFTER_DASHES, /* after `--` comes a program, if the user wants one */
    PROGRAM_REQUIRED,     /* a program starts after `--` or at the first word that is no option */
};

struct example {
    const char *line; /* NULL ends a list */
    const char *explanation;
};

struct arguments {
    const struct command *command;
    char **words;    /* everything after the command's name, as typed; ends with NULL */
    char **operands; /* ends with NULL */
    size_t operand_count;
    char **program;     /* the argv of a program to run, or NULL */
    GHashTable *values; /* read through the functions below */
};

struct command {
    const char *name;
    const char *summary;     /* one line for the list of commands, with no full stop */
    const char *usage;       /* what follows the name, such as "FILE [OPTIONS]"; a line a form */
    const char *description; /* a line a paragraph; help wraps them */
    const struct example *examples;
    const struct option_spec *options; /* may be NULL */
    unsigned shared_options;
    size_t min_operands, max_operands;
    enum program_rule program_rule;
    int error_status; /* for wrong usage; 0 means STATUS_ERROR */

    /* Returns the exit status. If it sets `error`, the caller prints that. */
    int (*run)(const struct arguments *arguments, GError **error);
};

/* Options are read by name. Naming one that the command does not declare is a bug, and aborts. */
bool option_given(const struct arguments *arguments, const char *name);
/* The last value, or NULL. */
const char *option_text(const struct arguments *arguments, const char *name);
/* Every value in order, ending with NULL; never NULL itself. */
const char *const *option_list(const struct arguments *arguments, const char *name);
/* The value of a size, time or count. */
int64_t option_number(const struct arguments *arguments, const char *name, int64_t fallback);
/* Fails if both options are given. */
bool options_exclusive(const struct arguments *arguments, const char *first, const char *second,
                       GError **error);

#define COMMAND(name) extern const struct command name##_command;
#include "analyzer/cli/command_list.h"
#undef COMMAND

#endif
