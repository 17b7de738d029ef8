/* fragtrace help --json | fill LANGUAGE TEMPLATE
 *
 * Prints the template, with the commands in place of the line that holds @COMMANDS@ and the version
 * in place of @VERSION@.
 */
#include "scripts/package/fill.h"

#include <string.h>

typedef void writer(const json_t *command);

static writer *writer_for(const char *language)
{
    if (strcmp(language, "roff") == 0)
        return write_roff;
    if (strcmp(language, "bash") == 0)
        return write_bash;
    return strcmp(language, "zsh") == 0 ? write_zsh : NULL;
}

static void fill(const char *template, writer *write_command, const json_t *commands)
{
    g_auto(GStrv) parts = g_strsplit(template, "@VERSION@", -1);
    g_autofree char *versioned = g_strjoinv(FRAGTRACE_VERSION, parts);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(versioned), "\n", -1);

    for (char **line = lines; *line != NULL; line++) {
        if (strstr(*line, "@COMMANDS@") == NULL) {
            puts(*line);
            continue;
        }
        for (size_t i = 0; i < json_array_size(commands); i++)
            write_command(json_array_get(commands, i));
    }
}

int main(int argc, char **argv)
{
    writer *write_command = argc == 3 ? writer_for(argv[1]) : NULL;
    if (write_command == NULL) {
        fputs("usage: fragtrace help --json | fill roff|bash|zsh TEMPLATE\n", stderr);
        return 2;
    }

    g_autofree char *template = NULL;
    g_autoptr(GError) error = NULL;
    if (!g_file_get_contents(argv[2], &template, NULL, &error)) {
        fprintf(stderr, "fill: %s\n", error->message);
        return 1;
    }

    json_error_t fault;
    json_t *commands = json_loadf(stdin, 0, &fault);
    if (commands == NULL) {
        fprintf(stderr, "fill: cannot read the list of commands: %s\n", fault.text);
        return 1;
    }
    fill(template, write_command, commands);
    json_decref(commands);
    return fflush(stdout) == 0 && !ferror(stdout) ? 0 : 1;
}
