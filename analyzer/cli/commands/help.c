/* fragtrace help */
#include "analyzer/cli/help.h"
#include "analyzer/cli/command_table.h"

static void print_declarations(const struct command *only)
{
    g_autoptr(json_t) list = json_array();

    for (const struct command *const *command = commands; *command != NULL; command++) {
        if (only == NULL || only == *command)
            json_array_append_new(list, help_describe(*command));
    }
    json_print(list, stdout);
}

static int run(const struct arguments *arguments, GError **error)
{
    const struct command *command = NULL;

    if (arguments->operand_count > 0) {
        command = command_find(arguments->operands[0], error);
        if (command == NULL)
            return STATUS_ERROR;
    }
    if (option_given(arguments, "json"))
        print_declarations(command);
    else if (command != NULL)
        help_print_command(command);
    else
        help_print_overview(stdout);
    return STATUS_OK;
}

const struct command help_command = {
    .name = "help",
    .summary = "Describe the commands",
    .usage = "[COMMAND] [--json]",
    .description = "Lists the commands, or describes one with its options and examples.",
    .examples =
        (const struct example[]){
            {"fragtrace help report", "Describe the report command"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "json", .help = "Print an array of commands with their options and examples"},
            {0},
        },
    .max_operands = 1,
    .run = run,
};
