/* fragtrace report */
#include "analyzer/report/report.h"
#include "analyzer/cli/input.h"
#include "analyzer/query/selection.h"

enum { TEXT_ROWS = 3, JSON_ROWS = 10, MOST_ROWS = 1000000 };

static json_t *gather(sqlite3 *db, const struct arguments *arguments, int64_t most, GError **error)
{
    g_autoptr(Diagnosis) diagnosis = diagnosis_new(db, error);
    int64_t snapshot_id = select_explaining(db, diagnosis, arguments, error);

    if (*error != NULL)
        return NULL;
    g_autoptr(json_t) report = report_gather(diagnosis, arguments->operands[0], snapshot_id,
                                             !option_given(arguments, "at"), most);
    return *error == NULL ? g_steal_pointer(&report) : NULL;
}

static int run(const struct arguments *arguments, GError **error)
{
    bool as_json = option_given(arguments, "json");
    int64_t most = MIN(option_number(arguments, "top", as_json ? JSON_ROWS : TEXT_ROWS), MOST_ROWS);
    g_autoptr(sqlite3) db = input_open(arguments, arguments->operands[0], STORE_SUMMARY, error);
    g_autoptr(json_t) report = db != NULL ? gather(db, arguments, most, error) : NULL;

    if (report == NULL)
        return STATUS_ERROR;
    if (as_json)
        json_print(report, stdout);
    else
        report_print(report, (size_t)option_number(arguments, "frames", REPORT_FRAMES));
    return STATUS_OK;
}

const struct command report_command = {
    .name = "report",
    .summary = "Say where the memory went, who is responsible and what to do",
    .usage = "FILE [--at WHEN] [--json] [OPTIONS]",
    .description =
        "Explains a run, at the moment and in the process that best explain it: a verdict with its "
        "call site and remedy, what to run next, then the totals, what the resident bytes are, "
        "holes, the top call sites and mappings. FILE is a trace or a loaded database.\n"
        "--at and --process choose another moment or process.",
    .examples =
        (const struct example[]){
            {"fragtrace report run.frag", "Explain the run"},
            {"fragtrace report run.frag --at peak --top 10",
             "Explain its peak, with longer tables"},
            {"fragtrace report run.frag --json", "Print the same for a script, with whole stacks"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "json", .help = "Print one JSON object"},
            {.name = "top",
             .kind = OPTION_COUNT,
             .value_name = "N",
             .help = "Rows in each table of call sites (default: 3, or 10 with --json)"},
            {.name = "frames",
             .kind = OPTION_COUNT,
             .value_name = "N",
             .help = "Frames shown for each stack; 0 shows all (default: 4)"},
            {0},
        },
    .shared_options = SHARED_AT | SHARED_PROCESS | SHARED_SYMBOLS,
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
