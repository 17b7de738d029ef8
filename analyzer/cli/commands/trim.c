/* fragtrace trim: hands over to the recorder, which becomes this process. */
#include <inttypes.h>

#include "analyzer/cli/recording.h"
#include "common/base/units.h"

#define DEFAULT_LEAST_BYTES MIB /* under --every */
#define LONGEST_INTERVAL_NS (NS_PER_SECOND * 3600 * 24 * 30)

static int run(const struct arguments *arguments, GError **error)
{
    static const char *const flags[] = {"tree", "dry-run", "json"};
    int64_t pid = 0, interval_ns = option_number(arguments, "every", 0);
    if (!parse_count(arguments->operands[0], &pid, NULL) || pid == 0 || pid > INT32_MAX) {
        fail_usage(error, "'%s' is not a pid; find one with ps or pgrep", arguments->operands[0]);
        return STATUS_CANNOT_TRACE;
    }
    if (option_given(arguments, "every") &&
        (interval_ns == 0 || interval_ns > LONGEST_INTERVAL_NS)) {
        fail_usage(error, "--every needs a time above 0 and up to 30 days, such as 10s");
        return STATUS_CANNOT_TRACE;
    }
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "trim %" PRId64 " %" PRId64 " %" PRId64, pid, interval_ns,
                    option_number(arguments, "min", interval_ns != 0 ? DEFAULT_LEAST_BYTES : 0));
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        if (option_given(arguments, flags[i]))
            g_string_append_printf(line, " %s", flags[i]);
    g_auto(GStrv) words = g_strsplit(line->str, " ", 0);
    run_recorder((const char *const *)words, error);
    return STATUS_CANNOT_TRACE;
}

const struct command trim_command = {
    .name = "trim",
    .summary = "Have a running process give its free pages back",
    .usage = "PID [OPTIONS]",
    .description =
        "Predicts how much the process's allocator can return, stops the process briefly to have "
        "the allocator do so, and prints both figures. Nothing is loaded into the process. Exits "
        "with 125, having changed nothing, if that cannot be done safely.",
    .examples =
        (const struct example[]){
            {"fragtrace trim 4242 --dry-run", "See what process 4242 could give back"},
            {"fragtrace trim 4242 --tree --every 10s", "Keep it and its workers small"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "tree", .help = "Its descendants too"},
            {.name = "dry-run", .help = "Only predict; the process is not stopped"},
            {.name = "json", .help = "Print a line of JSON for each process"},
            {.name = "every",
             .kind = OPTION_TIME,
             .value_name = "TIME",
             .help = "Keep looking this often, until the process ends or Ctrl-C"},
            {.name = "min",
             .kind = OPTION_SIZE,
             .value_name = "SIZE",
             .help = "Trim only if this much would come back (default 1M with --every)"},
            {0},
        },
    .min_operands = 1,
    .max_operands = 1,
    .error_status = STATUS_CANNOT_TRACE,
    .run = run,
};
