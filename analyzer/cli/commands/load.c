/* fragtrace load */
#include <string.h>

#include "analyzer/cli/input.h"
#include "common/base/output.h"
#include "common/trace/file.h"

static char *output_name(const struct arguments *arguments, GError **error)
{
    const char *pattern = option_text(arguments, "output");

    if (pattern == NULL)
        return output_default_name(arguments->operands[0], ".db");
    if (strchr(pattern, '%') == NULL)
        return g_strdup(pattern);

    struct trace_file *trace = trace_file_open(arguments->operands[0], error);
    if (trace == NULL)
        return NULL;
    char *name = output_expand_name(pattern, trace->header.root_pid);
    trace_file_close(trace);
    return name;
}

static int run(const struct arguments *arguments, GError **error)
{
    enum store_detail detail = option_given(arguments, "full") ? STORE_ALLOCATIONS : STORE_BLOCKS;
    struct store_options options = input_options(arguments, detail);
    g_autofree char *output = output_name(arguments, error);

    if (output == NULL || !store_load(arguments->operands[0], output, &options, error))
        return STATUS_ERROR;

    g_autoptr(sqlite3) db = store_open(output, &options, error);
    if (db == NULL)
        return STATUS_ERROR;
    input_warn_of_damage(db, arguments->operands[0]);
    if (g_strcmp0(output, option_text(arguments, "output")) != 0)
        print_message("wrote %s", output);
    return STATUS_OK;
}

const struct command load_command = {
    .name = "load",
    .summary = "Turn a trace into a SQLite database",
    .usage = "TRACE [-o run.db] [--full] [OPTIONS]",
    .description =
        "Writes a plain SQLite file that the sqlite3 shell, and every command that reads a trace, "
        "can open. It holds its function names and lines, so it can be read on any machine.\n"
        "The file appears whole or not at all, and replaces only an empty file or a "
        "fragtrace database that has no tables or views of your own.",
    .examples =
        (const struct example[]){
            {"fragtrace load run.frag", "Write run.db in the current folder"},
            {"fragtrace load run.frag -o all.db --full", "Keep every allocation, freed ones too"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "output",
             .letter = 'o',
             .kind = OPTION_FILE,
             .value_name = "FILE",
             .help =
                 "The database to write; %p is the root pid (default: the trace's name, with .db)"},
            {.name = "full", .help = "Fill the `allocations` view with every allocation"},
            {0},
        },
    .shared_options = SHARED_SYMBOLS,
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
