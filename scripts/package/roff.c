/* A command's section of the manual page. */
#include "scripts/package/fill.h"

/* Hyphens and quotes must come out as ASCII, so that options can be searched for and pasted. */
static void print_escaped(const char *text)
{
    for (; *text != '\0'; text++) {
        if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(*text);
    }
}

static void print_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_escaped(text);
    fputs(after, stdout);
}

static void write_option(const json_t *option)
{
    fputs(".TP\n", stdout);
    if (text_of(option, "letter") != NULL)
        print_between("\\fB\\-", text_of(option, "letter"), "\\fR, ");
    print_between("\\fB\\-\\-", text_of(option, "name"), "\\fR");
    if (text_of(option, "value_name") != NULL)
        print_between(" \\fI", text_of(option, "value_name"), "\\fR");
    print_between("\n\\&", text_of(option, "help"), ".\n");
}

void write_roff(const json_t *command)
{
    const char *name = text_of(command, "name");
    const json_t *item;
    size_t i;

    printf(".SS %s\n", name);
    json_array_foreach (json_object_get(command, "usage"), i, item) {
        printf("\\fBfragtrace %s\\fR ", name);
        print_between("", json_string_value(item), "\n.br\n");
    }
    json_array_foreach (json_object_get(command, "description"), i, item)
        print_between(".PP\n\\&", json_string_value(item), "\n");
    json_array_foreach (json_object_get(command, "options"), i, item) {
        if (g_strcmp0(text_of(item, "name"), "help") != 0)
            write_option(item);
    }
    json_array_foreach (json_object_get(command, "examples"), i, item) {
        print_between(".PP\n\\&", text_of(item, "explanation"), ":\n");
        print_between(".RS 4\n.EX\n\\&", text_of(item, "line"), "\n.EE\n.RE\n");
    }
}
