#include "analyzer/gate/baseline.h"
#include "analyzer/gate/checks.h"
#include "analyzer/gate/traced_run.h"
#include "common/base/error.h"

enum { MAX_SENTENCES = 10 };

/* Adds the sentences that a query gives to one of the result's lists. */
static void remark_on_rows(const struct gate *gate, const char *list, const char *sql,
                           GError **error)
{
    g_autoptr(json_t) rows = query_rows(gate->db, sql, NULL, error);
    size_t index;
    json_t *row;
    int count = 0;
    json_array_foreach (rows, index, row) {
        if (++count <= MAX_SENTENCES)
            result_remark(gate->result, list, "%s", field_text(row, "text"));
        if (field_is(json_array_get(rows, index + 1), "topic", field_text(row, "topic")))
            continue;
        if (count > MAX_SENTENCES)
            result_remark(gate->result, list, "and %d more of that kind", count - MAX_SENTENCES);
        count = 0;
    }
}

static bool has_evidence(const struct gate *gate, GError **error)
{
    remark_on_rows(gate, "cannot_tell", SQL("gate/missing_evidence"), error);
    if (result_count(gate->result, "cannot_tell") == 0)
        remark_on_rows(gate, "cannot_tell", SQL("gate/nothing_judged"), error);
    remark_on_rows(gate, "warnings", SQL("gate/other_notes"), error);
    return result_count(gate->result, "cannot_tell") == 0;
}

static struct footprint *read_baseline(const struct gate_request *request, GError **error)
{
    if (request->baseline == NULL)
        return NULL;
    if (request->update)
        baseline_may_replace(request->baseline, error);
    else if (g_file_test(request->baseline, G_FILE_TEST_EXISTS))
        return baseline_read(request->baseline, error);
    else
        fail(error, "the baseline %s does not exist; create it with: %s", request->baseline,
             request->update_command);
    return NULL;
}

static sqlite3 *open_trace(const struct gate_request *request, const char *path,
                           const GArray *suppressions, GError **error)
{
    struct store_options options = request->store;
    for (const char *const *sql = request->queries; *sql != NULL; sql++)
        options.detail = MAX(options.detail, store_detail_for_query(*sql));
    options.symbols.system_lines = suppressions_list_frames(suppressions);
    return store_open(path, &options, error);
}

static void update_baseline(const struct gate *gate, const char *trace, GError **error)
{
    const char *path = gate->request->baseline;
    if (gate->run == NULL || result_count(gate->result, "cannot_tell") > 0)
        result_remark(gate->result, "warnings", "%s was not written, as the gate cannot tell",
                      path);
    else if (result_failures(gate->result, "command") > 0)
        result_remark(gate->result, "warnings", "%s was not written, as the command failed", path);
    else if (*error == NULL && baseline_write(gate->run, path, trace, error))
        json_object_set_new(gate->result, "baseline_written", json_text(path));
}

static void run_checks(const struct gate *gate, const struct footprint *baseline, GError **error)
{
    json_t *result = gate->result;
    size_t before = result_count(result, "checks");
    check_budgets(gate, error);
    if (gate->request->baseline != NULL)
        remark_on_rows(gate, "warnings", SQL("gate/missing_debug_info"), error);
    else if (result_count(result, "checks") == before && result_count(result, "cannot_tell") == 0)
        result_remark(result, "warnings",
                      "no memory figure was checked; give --baseline, or a budget such as "
                      "--max-leaked 0");
    if (baseline != NULL)
        check_baseline(gate, baseline, error);
    if (result_failures(result, BASELINE_CHECKS) > 0 && result_failures(result, "command") == 0)
        json_object_set_new(result, "accept_command", json_text(gate->request->update_command));
}

json_t *gate_run(const struct gate_request *request, GError **error)
{
    /* A mistake in either file is found before a long test is run. */
    g_autoptr(Footprint) baseline = read_baseline(request, error);
    g_autoptr(GArray) suppressions = suppressions_read(request->suppressions, error);
    g_auto(TracedRun) traced = {.trace_path = g_strdup(request->trace)};
    if (*error == NULL && request->program != NULL)
        traced_run_record(&traced, request->program, request->quiet, error);
    g_autoptr(sqlite3) db =
        *error == NULL ? open_trace(request, traced.trace_path, suppressions, error) : NULL;
    if (db == NULL)
        return NULL;

    g_autoptr(StackReader) stacks = stack_reader_new(db, error);
    g_autoptr(json_t) result = result_new();
    g_autoptr(Footprint) run = NULL;
    struct gate gate = {request, db, stacks, NULL, result};
    if (request->program != NULL)
        result_add_check(result, "command", traced.exit_status == 0, "%s ended with status %d",
                         request->program[0], traced.exit_status);
    else
        remark_on_rows(&gate, "warnings", SQL("gate/failed_command"), error);
    if (has_evidence(&gate, error)) {
        run = footprint_measure(db, stacks, suppressions, error);
        gate.run = run;
        json_object_set_new(result, "suppressions", suppressions_describe(suppressions));
        run_checks(&gate, baseline, error);
    }
    if (request->update)
        update_baseline(&gate, traced.trace_path, error);
    result_conclude(result);
    return *error == NULL ? g_steal_pointer(&result) : NULL;
}
