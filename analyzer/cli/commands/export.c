/* fragtrace export */
#include <string.h>
#include <unistd.h>

#include "analyzer/cli/input.h"
#include "analyzer/export/formats.h"
#include "analyzer/query/selection.h"
#include "common/base/output.h"

static bool format_is(const struct arguments *arguments, const char *format)
{
    return g_strcmp0(option_text(arguments, "format"), format) == 0;
}

static bool check_options(const struct arguments *arguments, const char *path, GError **error)
{
    if (!option_given(arguments, "format"))
        return fail_usage(error, "no format is given; add --format pprof, folded or openmetrics");
    if (format_is(arguments, "openmetrics") &&
        (option_given(arguments, "weight") || option_given(arguments, "keep-wrappers")))
        return fail_usage(error, "openmetrics has no stacks; leave out --weight and "
                                 "--keep-wrappers, or choose pprof or folded");
    if (format_is(arguments, "pprof") && strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return fail_usage(error, "a pprof profile is binary and the output is a terminal; "
                                 "add -o run.pb.gz");
    return true;
}

/* Where blocks cannot be seen, pprof can still open on what was mapped. */
static bool choose_weight(const struct arguments *arguments, struct profile *profile,
                          GError **error)
{
    profile->weight = weight_named(option_text(arguments, "weight"));
    if (format_is(arguments, "pprof") && !option_given(arguments, "weight") &&
        !profile_knows(profile, profile->weight, error))
        profile->weight = weight_named("mapped");
    if (profile_knows(profile, profile->weight, error))
        return true;
    if (g_str_equal(profile->weight->needs, "leaks") &&
        profile_knows(profile, weight_named("live"), error))
        return fail(error, "the process was killed or is still running, so it may yet have "
                           "freed its blocks; use --weight live");
    return fail(error,
                "the %s weight is unknown here, as the process's blocks or pages could not be "
                "seen; try another --weight, such as mapped, or another --at",
                profile->weight->name);
}

static GString *exported(const struct arguments *arguments, sqlite3 *db, GError **error)
{
    struct profile profile = {
        .db = db,
        .snapshot_id = select_requested(db, arguments, error),
        .keep_wrappers = option_given(arguments, "keep-wrappers"),
    };

    profile.process_id = statement_int(db, SQL("export/process_of"),
                                       BIND(bind_int(":snapshot", profile.snapshot_id)), error);
    if (*error != NULL)
        return NULL;
    if (profile.snapshot_id == 0)
        print_warning("the recording ends before its first snapshot, so the export is empty");
    if (format_is(arguments, "openmetrics"))
        return export_metrics(&profile, error);
    if (!choose_weight(arguments, &profile, error))
        return NULL;
    return format_is(arguments, "pprof") ? export_pprof(&profile, error)
                                         : export_folded(&profile, error);
}

static int run(const struct arguments *arguments, GError **error)
{
    const char *input = arguments->operands[0];
    const char *path = option_given(arguments, "output") ? option_text(arguments, "output") : "-";

    if (!check_options(arguments, path, error))
        return STATUS_ERROR;

    g_autoptr(sqlite3) db = input_open(arguments, input, STORE_SUMMARY, error);
    g_autoptr(GString) bytes = db != NULL ? exported(arguments, db, error) : NULL;
    return bytes != NULL && output_write(path, input, bytes->str, bytes->len, error) ? STATUS_OK
                                                                                     : STATUS_ERROR;
}

const struct command export_command = {
    .name = "export",
    .summary = "Write a pprof profile, folded stacks or OpenMetrics",
    .usage = "FILE --format pprof|folded|openmetrics [-o OUTPUT] [OPTIONS]",
    .description = "Writes one moment of one process for other tools.\n"
                   "pprof holds every weight as a sample type. folded holds one weight, for "
                   "flame-graph renderers. openmetrics holds totals, for Prometheus.\n"
                   "The weights live, live-blocks, pinned and mapped describe the moment that --at "
                   "chooses; the others cover the whole run.",
    .examples =
        (const struct example[]){
            {"fragtrace export run.frag --format pprof -o run.pb.gz", "For go tool pprof"},
            {"fragtrace export run.frag --format folded --weight pinned --at peak",
             "The stacks that pin memory at the peak"},
            {"fragtrace export run.frag --format openmetrics -o run.prom", "For Prometheus"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "format",
             .kind = OPTION_TEXT,
             .value_name = "FORMAT",
             .help = "What to write",
             .choices = "pprof|folded|openmetrics"},
            {.name = "output",
             .letter = 'o',
             .kind = OPTION_FILE,
             .value_name = "OUTPUT",
             .help = "Write here instead of to standard output"},
            {.name = "weight",
             .kind = OPTION_TEXT,
             .value_name = "WEIGHT",
             .help = "What folded counts and pprof opens on; live by default",
             .choices = WEIGHT_NAMES},
            {.name = "keep-wrappers",
             .help = "Keep the frames between a call site and the allocator, such as xmalloc"},
            {0},
        },
    .shared_options = SHARED_SYMBOLS | SHARED_PROCESS | SHARED_AT,
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
