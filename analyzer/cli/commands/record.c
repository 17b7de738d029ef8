/* fragtrace record: hands over to the launcher, which becomes this process. */
#include "analyzer/cli/recording.h"

static int run(const struct arguments *arguments, GError **error)
{
    become_recorder(arguments, "launch", (const char *const *)arguments->program, error);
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
        "Ends as CMD did, with its status or by its signal. 125 means that tracing "
        "could not start, 126 that CMD could not be run, and 127 that it was not found.",
    .examples =
        (const struct example[]){
            {"fragtrace record -o run.frag -- ./server --port 8080", "Trace a program"},
            {"fragtrace record --duration 10m -- ./server", "Trace its first ten minutes"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            RECORDING_OPTIONS,
            {.name = "no-wait",
             .help = "Finish the trace when CMD ends, even if descendants live on"},
            {.name = "objects", .help = "Record each of CPython's small objects, not a sample"},
            {.name = "holders",
             .help = "At marks and at exit, find lost blocks and what holds the others"},
            {0},
        },
    .program_rule = PROGRAM_REQUIRED,
    .error_status = STATUS_CANNOT_TRACE,
    .run = run,
};
