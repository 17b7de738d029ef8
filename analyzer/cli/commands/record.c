/* fragtrace record: hands over to the launcher, which becomes this process. */
#include <unistd.h>

#include "analyzer/cli/command.h"
#include "common/base/install.h"
#include "common/base/settings.h"

static bool check_limits(const struct arguments *arguments, GError **error)
{
    const char *output = option_text(arguments, "output");
    if (output != NULL && (output[0] == '\0' || g_str_equal(output, "-")))
        return fail_usage(error, "--output needs a file's name: standard output is the command's");
    if (option_number(arguments, "max-size", 1) == 0 ||
        option_number(arguments, "window", 1) == 0 || option_number(arguments, "duration", 1) == 0)
        return fail_usage(error, "a limit of 0 would record nothing; leave it out for no limit");
    return true;
}

static void add_settings(GStrvBuilder *words, const struct arguments *arguments)
{
    for (const struct option_spec *option = arguments->command->options; option->name; option++) {
        if (!settings_has(option->name) || !option_given(arguments, option->name))
            continue;
        g_autofree char *word = g_strconcat(
            option->name, "=",
            option->kind == OPTION_FLAG ? "1" : option_text(arguments, option->name), NULL);
        g_strv_builder_add(words, word);
    }
}

static int run(const struct arguments *arguments, GError **error)
{
    g_autofree char *recorder = installed_path("lib/fragtrace/fragtrace-recorder", error);
    if (recorder == NULL || !check_limits(arguments, error))
        return STATUS_CANNOT_TRACE;
    const char *output = option_text(arguments, "output");
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, recorder, "launch", output != NULL ? output : "", NULL);
    add_settings(builder, arguments);
    g_strv_builder_add(builder, "--");
    g_strv_builder_addv(builder, (const char **)arguments->program);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    execv(recorder, words);
    fail_errno(error, "install fragtrace again, as %s cannot be run", recorder);
    return STATUS_CANNOT_TRACE;
}

const struct command record_command = {
    .name = "record",
    .summary = "Trace a command and its descendants",
    .usage = "[OPTIONS] -- CMD [ARGS...]",
    .description =
        "Runs CMD and writes every allocation and mapping of its process tree to one trace. CMD "
        "keeps its terminal, streams and signals. If descendants outlive it, record names them and "
        "waits; Ctrl-C then ends the trace cleanly.\n"
        "Exits with CMD's status, or 128 plus the signal that killed it. 125 means that tracing "
        "could not start, 126 that CMD could not be run, and 127 that it was not found.",
    .examples =
        (const struct example[]){
            {"fragtrace record -o run.frag -- ./server --port 8080", "Trace a program"},
            {"fragtrace record --duration 10m -- ./server", "Trace its first ten minutes"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "output",
             .letter = 'o',
             .kind = OPTION_FILE,
             .value_name = "FILE",
             .help = "Where to write; %p is the pid (default fragtrace.%p.frag)"},
            {.name = "max-size",
             .kind = OPTION_SIZE,
             .value_name = "SIZE",
             .help = "Finish the trace at about this size; CMD runs on"},
            {.name = "window",
             .kind = OPTION_SIZE,
             .value_name = "SIZE",
             .help = "Keep about this much of the latest events, and a checkpoint"},
            {.name = "duration",
             .kind = OPTION_TIME,
             .value_name = "TIME",
             .help = "Finish the trace after this long; CMD runs on"},
            {.name = "no-wait",
             .help = "Finish the trace when CMD ends, even if descendants live on"},
            {.name = "sample",
             .kind = OPTION_COUNT,
             .value_name = "N",
             .help = "Record the blocks on one page in N, such as 64, and estimate the rest"},
            {.name = "objects", .help = "Also record the small objects in CPython's own arenas"},
            {.name = "no-scripts", .help = "Leave out the frames of Python, Ruby and Perl"},
            {.name = "holders",
             .help = "At marks and at exit, find lost blocks and what holds the others"},
            {0},
        },
    .program_rule = PROGRAM_REQUIRED,
    .error_status = STATUS_CANNOT_TRACE,
    .run = run,
};
