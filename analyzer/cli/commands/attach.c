/* fragtrace attach: hands over to the recorder, which becomes this process. */
#include <inttypes.h>

#include "analyzer/cli/recording.h"
#include "common/base/units.h"

static int run(const struct arguments *arguments, GError **error)
{
    int64_t pid = 0;
    if (!parse_count(arguments->operands[0], &pid, NULL) || pid == 0 || pid > INT32_MAX) {
        fail_usage(error, "'%s' is not a pid; find one with ps or pgrep", arguments->operands[0]);
    } else if (option_given(arguments, "holders")) {
        fail_usage(
            error,
            "a scan needs every block, and attach can miss some; use `fragtrace inspect %" PRId64
            " --heap --holders`",
            pid);
    } else {
        g_autofree char *number = g_strdup_printf("%" PRId64, pid);
        const char *forced = option_given(arguments, "despite-seccomp") ? "despite-seccomp" : "";
        const char *tree = option_given(arguments, "tree") ? "tree" : "";
        become_recorder(arguments, "attach", (const char *[]){number, forced, tree, NULL}, error);
    }
    return STATUS_CANNOT_TRACE;
}

const struct command attach_command = {
    .name = "attach",
    .summary = "Trace a process that is already running",
    .usage = "PID [OPTIONS]",
    .description =
        "Stops the process briefly, finds the blocks that its heap already has, and traces it "
        "and its new children until it ends, --duration passes or Ctrl-C. It then runs on as "
        "before. Exits with 125 if tracing could not start.",
    .examples =
        (const struct example[]){
            {"fragtrace attach 4242 --duration 1m -o run.frag", "Trace process 4242 for a minute"},
            {"fragtrace attach 4242 --tree --duration 1m", "The same, with all its workers"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            RECORDING_OPTIONS,
            {.name = "tree", .help = "Also trace the descendants that it has already"},
            {.name = "objects", .help = "Record each of CPython's small objects, not a sample"},
            {.name = "holders", .help = "Refused: see `inspect --heap --holders`"},
            {.name = "despite-seccomp",
             .help = "Attach even though its seccomp filter cannot be shown to be harmless"},
            {0},
        },
    .min_operands = 1,
    .max_operands = 1,
    .error_status = STATUS_CANNOT_TRACE,
    .run = run,
};
