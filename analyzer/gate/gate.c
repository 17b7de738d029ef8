#include "analyzer/gate/gate.h"

#include <string.h>

#include "analyzer/cli/input.h"
#include "analyzer/gate/baseline.h"
#include "analyzer/gate/budgets.h"
#include "analyzer/gate/evidence.h"
#include "analyzer/gate/measure.h"
#include "analyzer/gate/traced_run.h"
#include "common/base/text.h"

/* The command as it was typed, with --update. */
static char *update_command(const struct arguments *arguments)
{
    GString *command = g_string_new("fragtrace check --update");
    for (char **word = arguments->words; *word != NULL; word++) {
        g_autofree char *quoted = text_for_shell(*word);
        g_string_append_printf(command, " %s", quoted);
    }
    return g_string_free(command, false);
}

static struct profile *read_baseline(const struct arguments *arguments, GError **error)
{
    const char *path = option_text(arguments, "baseline");
    if (path == NULL)
        return NULL;
    if (option_given(arguments, "update")) {
        baseline_may_replace(path, error);
        return NULL;
    }
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        g_autofree char *command = update_command(arguments);
        fail(error, "the baseline %s does not exist; create it with: %s", path, command);
        return NULL;
    }
    return baseline_read(path, error);
}

static sqlite3 *open_trace(const struct arguments *arguments, const char *path,
                           const struct suppressions *suppressions, GError **error)
{
    enum store_detail detail = STORE_SUMMARY;
    for (const char *const *sql = option_list(arguments, "sql"); *sql != NULL; sql++)
        detail = MAX(detail, store_detail_for_query(*sql));
    struct store_options options = input_options(arguments, detail);
    options.symbols.system_lines = suppressions_list_frames(suppressions);
    return store_open(path, &options, error);
}

static void update_baseline(json_t *result, const struct arguments *arguments, const char *trace,
                            const struct profile *run, GError **error)
{
    const char *path = option_text(arguments, "baseline");
    if (run == NULL || json_array_size(json_object_get(result, "cannot_tell")) > 0)
        result_say(result, "warnings", "%s was not written, as the gate cannot tell", path);
    else if (result_failed(result, "command"))
        result_say(result, "warnings", "%s was not written, as the command failed", path);
    else if (*error == NULL && baseline_write(run, path, trace, error))
        json_object_set_new(result, "baseline_written", json_text(path));
}

/* Returns the run's profile, or NULL on failure. */
static struct profile *apply_budgets(json_t *result, const struct arguments *arguments, sqlite3 *db,
                                     struct suppressions *suppressions, GError **error)
{
    struct profile *run = measure_run(db, suppressions, error);
    if (run == NULL)
        return NULL;
    json_object_set_new(result, "suppressions", suppressions_describe(suppressions));
    size_t before = json_array_size(json_object_get(result, "checks"));
    budgets_apply(result, arguments, db, run, error);
    for (const char *const *sql = option_list(arguments, "sql"); *sql != NULL; sql++)
        budget_of_query(result, db, *sql, error);

    if (option_given(arguments, "baseline"))
        evidence_warn_of_symbols(db, result, error);
    else if (json_array_size(json_object_get(result, "checks")) == before &&
             json_array_size(json_object_get(result, "cannot_tell")) == 0)
        result_say(result, "warnings",
                   "no memory figure was checked; give --baseline, or a budget such as "
                   "--max-leaked 0");
    return run;
}

json_t *gate_run(const struct arguments *arguments, struct tolerances tolerances, bool quiet,
                 GError **error)
{
    /* A mistake in either file is found before a long test is run. */
    g_autoptr(Profile) baseline = read_baseline(arguments, error);
    g_autoptr(Suppressions) suppressions =
        *error == NULL ? suppressions_read(option_list(arguments, "suppressions"), error) : NULL;
    g_autoptr(TracedRun) traced = NULL;
    if (*error == NULL && arguments->program != NULL)
        traced = traced_run_new(arguments->program, option_text(arguments, "output"), quiet, error);
    if (*error != NULL)
        return NULL;
    const char *trace = traced != NULL ? traced->trace_path : arguments->operands[0];
    g_autoptr(sqlite3) db = open_trace(arguments, trace, suppressions, error);
    if (db == NULL)
        return NULL;

    g_autoptr(json_t) result = result_new();
    if (traced != NULL)
        result_add_check(result, "command", traced->exit_status == 0, "%s ended with status %d",
                         arguments->program[0], traced->exit_status);
    else
        evidence_warn_of_status(db, result, error);
    g_autoptr(Profile) run = evidence_is_whole(db, result, error)
                                 ? apply_budgets(result, arguments, db, suppressions, error)
                                 : NULL;
    if (option_given(arguments, "update"))
        update_baseline(result, arguments, trace, run, error);
    else if (run != NULL && baseline != NULL)
        compare_with_baseline(result, db, run, baseline, tolerances, error);

    if (result_failed(result, BASELINE_CHECKS) && !result_failed(result, "command")) {
        g_autofree char *command = update_command(arguments);
        json_object_set_new(result, "accept_command", json_text(command));
    }
    return *error == NULL ? g_steal_pointer(&result) : NULL;
}
