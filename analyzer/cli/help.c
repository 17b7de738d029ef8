#include "analyzer/cli/help.h"

#include <string.h>

#include "analyzer/cli/command_table.h"
#include "common/base/terminal.h"
#include "common/base/text.h"

enum { WIDEST_HELP = 100, OPTION_HELP_COLUMN = 28 };

void help_print_overview(FILE *stream)
{
    fputs("fragtrace explains where a process's memory goes, and names the call sites.\n\n"
          "Usage: fragtrace COMMAND [OPTIONS]\n\nCommands:\n",
          stream);
    for (const struct command *const *command = commands; *command != NULL; command++)
        fprintf(stream, "  %-9s%s\n", (*command)->name, (*command)->summary);
    fputs("\nOptions:\n"
          "  -h, --help     Show this help; after a command, show that command's\n"
          "  -V, --version  Show the version\n\n"
          "Examples:\n"
          "  fragtrace record -o run.frag -- ./server --port 8080\n"
          "  fragtrace report run.frag\n",
          stream);
}

static void append_option(GString *out, const struct option_spec *option, size_t columns)
{
    size_t start = out->len;
    g_autofree char *help = g_strconcat(option->help, option->repeatable ? "; may be repeated" : "",
                                        option->choices ? ": " : NULL, option->choices, NULL);

    if (option->letter != 0)
        g_string_append_printf(out, "  -%c, --%s", option->letter, option->name);
    else
        g_string_append_printf(out, "      --%s", option->name);
    if (option->kind != OPTION_FLAG)
        g_string_append_printf(out, " %s", option->value_name);
    if (out->len - start + 2 > OPTION_HELP_COLUMN) {
        g_string_append_c(out, '\n');
        start = out->len;
    }
    g_string_append_printf(out, "%*s", (int)(OPTION_HELP_COLUMN - (out->len - start)), "");
    append_wrapped(out, help, OPTION_HELP_COLUMN, columns);
}

void help_print_command(const struct command *command)
{
    size_t columns = MIN(terminal_columns(), WIDEST_HELP);
    g_autoptr(GString) out = g_string_new(NULL);
    g_autoptr(GPtrArray) options = command_options(command);
    g_auto(GStrv) forms = g_strsplit(command->usage, "\n", -1);
    g_auto(GStrv) paragraphs = g_strsplit(command->description, "\n", -1);

    for (char **form = forms; *form != NULL; form++) {
        g_string_append_printf(out, "%s fragtrace %s %s\n", form == forms ? "Usage:" : "      ",
                               command->name, *form);
    }
    for (char **paragraph = paragraphs; *paragraph != NULL; paragraph++) {
        if (**paragraph != '\0')
            append_wrapped(g_string_append_c(out, '\n'), *paragraph, 0, columns);
    }
    g_string_append(out, "\nOptions:\n");
    for (size_t i = 0; i < options->len; i++)
        append_option(out, options->pdata[i], columns);
    g_string_append(out, "\nExamples:\n");
    for (const struct example *example = command->examples; example->line != NULL; example++) {
        g_string_append_printf(out, "  %s\n      ", example->line);
        append_wrapped(out, example->explanation, 6, columns);
    }
    fputs(out->str, stdout);
}

static json_t *split_to_array(const char *text, const char *separator)
{
    g_auto(GStrv) parts = g_strsplit(text != NULL ? text : "", separator, -1);
    json_t *array = json_array();

    for (char **part = parts; *part != NULL; part++) {
        if (**part != '\0')
            json_array_append_new(array, json_string(*part));
    }
    return array;
}

static json_t *describe_option(const struct option_spec *option)
{
    static const char *const kinds[] = {
        [OPTION_FLAG] = "flag",     [OPTION_TEXT] = "text", [OPTION_FILE] = "file",
        [OPTION_FOLDER] = "folder", [OPTION_SIZE] = "size", [OPTION_TIME] = "time",
        [OPTION_COUNT] = "count",
    };
    const char letter[] = {option->letter, '\0'};

    return json_pack("{ss ss? ss ss? ss so sb}", "name", option->name, "letter",
                     option->letter != 0 ? letter : NULL, "kind", kinds[option->kind], "value_name",
                     option->value_name, "help", option->help, "choices",
                     split_to_array(option->choices, "|"), "repeatable", option->repeatable);
}

json_t *help_describe(const struct command *command)
{
    g_autoptr(GPtrArray) specs = command_options(command);
    json_t *options = json_array(), *examples = json_array();

    for (size_t i = 0; i < specs->len; i++)
        json_array_append_new(options, describe_option(specs->pdata[i]));
    for (const struct example *example = command->examples; example->line != NULL; example++) {
        json_array_append_new(examples, json_pack("{ss ss}", "line", example->line, "explanation",
                                                  example->explanation));
    }
    return json_pack("{ss ss so so sb so so}", "name", command->name, "summary", command->summary,
                     "usage", split_to_array(command->usage, "\n"), "description",
                     split_to_array(command->description, "\n"), "runs_program",
                     command->program_rule != PROGRAM_NONE, "options", options, "examples",
                     examples);
}
