/* fragtrace attach: hands over to the recorder, which becomes this process. */
#include <inttypes.h>

#include "analyzer/cli/recording.h"
#include "common/base/units.h"

static int run(const struct arguments *arguments, GError **error)
{
    int64_t pid = 0;
    if (!parse_count(arguments->operands[0], &pid, NULL) || pid == 0 || pid > INT32_MAX) {
        fail_usage(error, "'%s' is not a pid; find one with ps or pgrep", arguments->operands[0]);
    } else {
        g_autofree char *number = g_strdup_printf("%" PRId64, pid);
        const char *forced = option_given(arguments, "despite-seccomp") ? "despite-seccomp" : NULL;
        become_recorder(arguments, "attach", (const char *[]){number, forced, NULL}, error);
    }
    return STATUS_CANNOT_TRACE;
}

const struct command attach_command = {
    .name = "attach",
    .summary = "Trace a process that is already running",
    .usage = "PID [OPTIONS]",
    .description =
        "Stops the process briefly, finds the blocks that glibc's heap already has, and traces it "
        "and its new children until it ends, --duration passes or Ctrl-C. It then runs on as "
        "before. Exits with 125 if tracing could not start.",
    .examples =
        (const struct example[]){
            {"fragtrace attach 4242 --duration 1m -o run.frag", "Trace process 4242 for a minute"},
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
             .help = "Detach when the trace has about this size"},
            {.name = "window",
             .kind = OPTION_SIZE,
             .value_name = "SIZE",
             .help = "Keep about this much of the latest events, and a checkpoint"},
            {.name = "duration",
             .kind = OPTION_TIME,
             .value_name = "TIME",
             .help = "Detach after this long"},
            {.name = "sample",
             .kind = OPTION_COUNT,
             .value_name = "N",
             .help = "Record the blocks on one page in N, such as 64, and estimate the rest"},
            {.name = "no-scripts", .help = "Leave out the frames of Python, Ruby and Perl"},
            {.name = "despite-seccomp",
             .help = "Attach even though the process has a seccomp filter"},
            {0},
        },
    .min_operands = 1,
    .max_operands = 1,
    .error_status = STATUS_CANNOT_TRACE,
    .run = run,
};
