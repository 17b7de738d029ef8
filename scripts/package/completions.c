/* A command's entries in the tables of completion.bash and completion.zsh. */
#include "scripts/package/fill.h"

#include <stdbool.h>
#include <string.h>

static bool is_kind(const json_t *option, const char *kind)
{
    return g_strcmp0(text_of(option, "kind"), kind) == 0;
}

/* The values worth offering, separated by spaces; may be empty. The caller frees them. */
static char *suggestions(const json_t *option)
{
    const json_t *choice;
    size_t i;

    if (g_strcmp0(text_of(option, "value_name"), "WHEN") == 0)
        return g_strdup("end peak");
    GString *words = g_string_new(NULL);
    json_array_foreach (json_object_get(option, "choices"), i, choice)
        g_string_append_printf(words, "%s%s", i > 0 ? " " : "", json_string_value(choice));
    return g_string_free(words, FALSE);
}

/* What the command's operands are: program, process, command or file. */
static const char *operand_kind(const json_t *command)
{
    const char *usage = json_string_value(json_array_get(json_object_get(command, "usage"), 0));

    if (strstr(usage, "-- ") != NULL)
        return "program";
    if (g_str_has_prefix(usage, "PID"))
        return "process";
    return g_str_has_prefix(usage, "[COMMAND]") ? "command" : "file";
}

static bool runs_program(const json_t *command)
{
    return json_is_true(json_object_get(command, "runs_program"));
}

void write_bash(const json_t *command)
{
    const char *name = text_of(command, "name");
    const json_t *option;
    size_t i;

    printf("    operands[%s]=%s\n", name, operand_kind(command));
    if (runs_program(command))
        printf("    after_dashes[%s]=program\n", name);
    json_array_foreach (json_object_get(command, "options"), i, option) {
        g_autofree char *words = suggestions(option);
        g_autofree char *value =
            *words != '\0' ? g_strconcat("words ", words, NULL) : g_strdup(text_of(option, "kind"));

        printf("    options['%s --%s']='%s'\n", name, text_of(option, "name"), value);
        if (text_of(option, "letter") != NULL)
            printf("    options['%s -%s']='%s'\n", name, text_of(option, "letter"), value);
    }
}

static void append_escaped(GString *out, const char *text)
{
    for (; *text != '\0'; text++) {
        if (strchr("[]:\\", *text) != NULL)
            g_string_append_c(out, '\\');
        g_string_append_c(out, *text);
    }
}

/* One argument of zsh's _arguments. `joint` says how a value may be attached to the name. */
static void write_zsh_option(const json_t *option, const char *dashes, const char *name, char joint)
{
    g_autoptr(GString) spec = g_string_new(NULL);
    g_autofree char *words = suggestions(option);
    bool repeatable = json_is_true(json_object_get(option, "repeatable"));

    g_string_printf(spec, "%s%s%s", repeatable ? "*" : "", dashes, name);
    if (!is_kind(option, "flag"))
        g_string_append_c(spec, joint);
    g_string_append_c(spec, '[');
    append_escaped(spec, text_of(option, "help"));
    g_string_append_c(spec, ']');
    if (!is_kind(option, "flag")) {
        g_string_append_c(spec, ':');
        append_escaped(spec, text_of(option, "value_name"));
        if (*words != '\0')
            g_string_append_printf(spec, ":(%s)", words);
        else if (is_kind(option, "file"))
            g_string_append(spec, ":_files");
        else
            g_string_append(spec, is_kind(option, "folder") ? ":_files -/" : ": ");
    }

    g_autofree char *quoted = g_shell_quote(spec->str);
    printf("    %s\n", quoted);
}

void write_zsh(const json_t *command)
{
    const char *name = text_of(command, "name");
    g_autofree char *summary = g_shell_quote(text_of(command, "summary"));
    const json_t *option;
    size_t i;

    printf("subcommands+=(%s:%s)\n", name, summary);
    printf("[[ $words[2] == %s ]] && operands=%s runs_program=%d specs=(\n", name,
           operand_kind(command), runs_program(command));
    json_array_foreach (json_object_get(command, "options"), i, option) {
        write_zsh_option(option, "--", text_of(option, "name"), '=');
        if (text_of(option, "letter") != NULL)
            write_zsh_option(option, "-", text_of(option, "letter"), '+');
    }
    puts(")");
}
