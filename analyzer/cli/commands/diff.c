/* fragtrace diff */
#include <inttypes.h>

#include "analyzer/cli/input.h"
#include "analyzer/diff/diff.h"
#include "analyzer/query/selection.h"

enum { DEFAULT_ROWS = 10 };

static int64_t select_new_process(sqlite3 *db, const struct arguments *arguments, GError **error)
{
    if (!option_given(arguments, "new-process"))
        return select_process(db, arguments, error);
    int64_t id = option_number(arguments, "new-process", 0);
    if (!statement_int(db, SQL("diff/has_process"), BIND(bind_int(":process", id)), error))
        fail(error,
             "--new-process: there is no process %" PRId64 "; the view `processes` lists them", id);
    return id;
}

static bool select_input(struct diff_input *input, enum side side,
                         const struct arguments *arguments, GError **error)
{
    const char *when = option_text(arguments, side == SIDE_OLD ? "from" : "to");
    int64_t process_id = side == SIDE_OLD ? select_process(input->db, arguments, error)
                                          : select_new_process(input->db, arguments, error);
    if (*error == NULL)
        input->snapshot_id = select_snapshot(input->db, process_id,
                                             when ? when : option_text(arguments, "at"), error);
    if (*error != NULL)
        g_prefix_error(error, "%s: ", input->path);
    return *error == NULL;
}

static void warn_of_gaps(const json_t *input)
{
    if (!field_int(input, "blocks_visible"))
        print_warning("%s shows no blocks, so only mappings are compared",
                      field_text(input, "file"));
    else if (!field_int(input, "complete"))
        print_warning("%s is incomplete, so some differences may be missing events",
                      field_text(input, "file"));
}

static int run(const struct arguments *arguments, GError **error)
{
    bool two_runs = arguments->operand_count == 2;
    if (!two_runs && !option_given(arguments, "from") && !option_given(arguments, "new-process")) {
        fail_usage(error, "nothing to compare with; give a second file, or --from WHEN");
        return STATUS_ERROR;
    }
    const char *old_path = arguments->operands[0], *new_path = arguments->operands[two_runs];
    g_autoptr(sqlite3) old = input_open(arguments, old_path, STORE_SUMMARY, error);
    g_autoptr(sqlite3) new =
        two_runs &&old != NULL ? input_open(arguments, new_path, STORE_SUMMARY, error) : NULL;
    struct diff_input inputs[SIDES] = {{old_path, old, 0}, {new_path, two_runs ? new : old, 0}};
    if (*error != NULL || !select_input(&inputs[SIDE_OLD], SIDE_OLD, arguments, error) ||
        !select_input(&inputs[SIDE_NEW], SIDE_NEW, arguments, error))
        return STATUS_ERROR;
    g_autoptr(json_t) difference = difference_between(inputs, error);
    if (difference == NULL)
        return STATUS_ERROR;

    warn_of_gaps(json_object_get(difference, "old"));
    if (two_runs)
        warn_of_gaps(json_object_get(difference, "new"));
    if (option_given(arguments, "json")) {
        json_print(difference, stdout);
        return STATUS_OK;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    difference_render(text, difference, option_number(arguments, "top", DEFAULT_ROWS));
    fputs(text->str, stdout);
    return STATUS_OK;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "Compare two runs, or two moments of one",
    .usage = "OLD NEW [OPTIONS]\nFILE --from WHEN [--to WHEN] [OPTIONS]",
    .description = "Shows how totals, holes, blocks and mappings changed, by call site. Sites are "
                   "known by their functions' names, so the runs may come from different builds.",
    .examples =
        (const struct example[]){
            {"fragtrace diff before.frag after.frag --at peak", "Compare two runs at their peaks"},
            {"fragtrace diff run.frag --from refresh#2 --to refresh",
             "See what grew between the second refresh and the last"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "from",
             .kind = OPTION_TEXT,
             .value_name = "WHEN",
             .help = "The old moment (default: that of --at)"},
            {.name = "to",
             .kind = OPTION_TEXT,
             .value_name = "WHEN",
             .help = "The new moment (default: that of --at)"},
            {.name = "new-process",
             .kind = OPTION_COUNT,
             .value_name = "ID",
             .help = "The process on the new side, where it differs from the old"},
            {.name = "top",
             .kind = OPTION_COUNT,
             .value_name = "N",
             .help = "Show this many call sites (default 10)"},
            {.name = "json", .help = "Print every difference as JSON"},
            {0},
        },
    .shared_options = SHARED_SYMBOLS | SHARED_PROCESS | SHARED_AT,
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
