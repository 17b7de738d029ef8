#include "analyzer/cli/command_table.h"

#include <string.h>

#include "common/base/text.h"

const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "analyzer/cli/command_list.h"
#undef COMMAND
    NULL,
};

static const struct option_spec at_options[] = {
    {.name = "at",
     .kind = OPTION_TEXT,
     .value_name = "WHEN",
     .help = "The moment: end (default), peak, a mark's LABEL or LABEL#3, or a time such as 12.5s"},
    {0},
};

static const struct option_spec process_options[] = {
    {.name = "process",
     .kind = OPTION_COUNT,
     .value_name = "ID",
     .help = "The process image with this process_id (default: the highest resident peak)"},
    {.name = "pid", .kind = OPTION_COUNT, .value_name = "N", .help = "The last image of this pid"},
    {0},
};

static const struct option_spec symbol_options[] = {
    {.name = "debug-dir",
     .kind = OPTION_FOLDER,
     .value_name = "DIR",
     .help = "Also look here for debug files and unstripped binaries",
     .repeatable = true},
    {.name = "sysroot",
     .kind = OPTION_FOLDER,
     .value_name = "DIR",
     .help = "The root of the container or machine on which the trace was made"},
    {.name = "wrapper",
     .kind = OPTION_TEXT,
     .value_name = "FUNCTION",
     .help = "Treat this function as an allocation wrapper, and name its callers instead",
     .repeatable = true},
    {0},
};

static const struct option_spec help_options[] = {
    {.name = "help", .letter = 'h', .help = "Show this help"},
    {0},
};

const struct command *command_find(const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(commands)] = {0};

    for (size_t i = 0; commands[i] != NULL; i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        names[i] = commands[i]->name;
    }
    const char *nearest = closest_word(name, names);
    if (nearest != NULL)
        fail_usage(error, "unknown command '%s'; did you mean '%s'?", name, nearest);
    else if (g_str_has_suffix(name, ".frag") || g_str_has_suffix(name, ".db"))
        fail_usage(error, "unknown command '%s'; did you mean 'report %s'?", name, name);
    else if (strchr(name, '/') != NULL)
        fail_usage(error, "unknown command '%s'; did you mean 'record -- %s'?", name, name);
    else
        fail_usage(error, "unknown command '%s'", name);
    return NULL;
}

static void add_options(GPtrArray *all, const struct option_spec *options)
{
    for (; options != NULL && options->name != NULL; options++)
        g_ptr_array_add(all, (void *)options);
}

GPtrArray *command_options(const struct command *command)
{
    GPtrArray *all = g_ptr_array_new();

    add_options(all, command->options);
    add_options(all, command->shared_options & SHARED_AT ? at_options : NULL);
    add_options(all, command->shared_options & SHARED_PROCESS ? process_options : NULL);
    add_options(all, command->shared_options & SHARED_SYMBOLS ? symbol_options : NULL);
    add_options(all, help_options);
    return all;
}
