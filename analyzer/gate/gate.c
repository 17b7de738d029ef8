#include "analyzer/gate/baseline.h"
#include "analyzer/gate/per_test.h"
#include "analyzer/gate/traced_run.h"
#include "common/base/error.h"

enum { MAX_SENTENCES = 10 };

/* Adds the sentences that a query gives to one of the result's lists. */
static void remark_on_query(const struct gate *gate, const char *list, const char *sql,
                            const struct parameter *parameters, GError **error)
{
    g_autoptr(json_t) rows = query_rows(gate->db, sql, parameters, error);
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
    remark_on_query(gate, "cannot_tell", SQL("gate/missing_evidence"), NULL, error);
    if (gate->request->baseline != NULL || budgets_need_blocks(gate->request))
        remark_on_query(gate, "cannot_tell", SQL("gate/sampled"), NULL, error);
    if (result_count(gate->result, "cannot_tell") == 0)
        remark_on_query(gate, "cannot_tell", SQL("gate/nothing_judged"), NULL, error);
    remark_on_query(gate, "warnings", SQL("gate/other_notes"), NULL, error);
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

static char *list_as_json(const char *const *texts)
{
    g_autoptr(json_t) list = json_array();
    for (; *texts != NULL; texts++)
        json_array_append_new(list, json_text(*texts));
    return json_to_text(list, 0);
}

static void select_processes(const struct gate *gate, GError **error)
{
    g_autofree char *only = list_as_json(gate->request->only);
    g_autofree char *skip = list_as_json(gate->request->skip);
    g_autofree char *tests = gate->tests != NULL ? json_to_text(gate->tests, 0) : g_strdup("[]");
    const struct parameter *patterns =
        BIND(bind_text(":only", only), bind_text(":skip", skip), bind_text(":tests", tests));
    sqlite3_exec(gate->db, "PRAGMA query_only = OFF", NULL, NULL, NULL);
    statement_int(gate->db, SQL("gate/selection"), NULL, error);
    statement_int(gate->db, SQL("gate/select"), patterns, error);
    sqlite3_exec(gate->db, "PRAGMA query_only = ON", NULL, NULL, NULL);
    remark_on_query(gate, "cannot_tell", SQL("gate/untraced"), patterns, error);
}

static sqlite3 *open_trace(const struct gate_request *request, const char *path,
                           const GArray *suppressions, GError **error)
{
    struct store_options options = request->store;
    for (const char *const *sql = request->queries; *sql != NULL; sql++)
        options.detail = MAX(options.detail, store_detail_for_query(*sql));
    options.omits_object_sample = true;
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

/* Missing symbols matter only where they may be why a site did not match. */
static void remark_on_symbols(const struct gate *gate, const struct footprint *baseline,
                              GError **error)
{
    g_autoptr(json_t) modules = json_array();
    FOR_EACH_ITEM (check, json_object_get(gate->result, "checks")) {
        for (size_t i = 0; i < result_count(check, "sites"); i++) {
            const json_t *site = json_array_get(json_object_get(check, "sites"), i);
            const json_t *frame = json_array_get(json_object_get(site, "stack"), 0);
            json_array_append(modules, json_object_get(frame, "module"));
        }
    }
    g_autofree char *names = json_to_text(modules, 0);
    remark_on_query(gate, "warnings", SQL("gate/missing_debug_info"),
                    BIND(bind_text(":names", names)), error);
    if (json_array_size(modules) > 0 && !baseline->debug_info && gate->run->debug_info)
        result_remark(gate->result, "warnings",
                      "the baseline comes from a build without debug information, so sites may not "
                      "match; totals are still compared");
}

static bool wants_scans(const struct gate_request *request, const struct footprint *baseline)
{
    return !request->no_scan && (request->update || request->limits[LOST_BUDGET] >= 0 ||
                                 (baseline != NULL && baseline->scanned));
}

/* Nothing that is about lost blocks can pass while some are unknown. Whoever records a trace
 * without --holders has chosen to do without them, unless there is a budget for them. */
static void remark_on_scans(const struct gate *gate, const struct footprint *baseline,
                            GError **error)
{
    const struct gate_request *request = gate->request;
    bool has_budget = request->limits[LOST_BUDGET] >= 0;
    bool fails_anyway = has_budget ? result_failures(gate->result, "lost_bytes") > 0
                                   : result_failures(gate->result, "command") +
                                             result_failures(gate->result, BASELINE_CHECKS) >
                                         0;
    if (!wants_scans(request, baseline) || fails_anyway)
        return;
    if (statement_int(gate->db, SQL("gate/scans_were_on"), NULL, error))
        remark_on_query(gate, "cannot_tell", SQL("gate/missing_scans"),
                        BIND(bind_text(":remedy", has_budget ? "" : ", or give --no-scan")), error);
    else if (has_budget || baseline != NULL)
        result_remark(gate->result, has_budget ? "cannot_tell" : "warnings",
                      "the trace has no scan for lost blocks; record it with --holders");
}

/* With Python's objects as blocks on one side only, every site would differ. A baseline older than
 * 0.3.0 does not say. */
static void compare_with_baseline(const struct gate *gate, const struct footprint *baseline,
                                  GError **error)
{
    if (json_object_get(baseline->totals, "objects") != NULL &&
        baseline->with_objects != gate->run->with_objects) {
        result_remark(gate->result, "cannot_tell",
                      "the baseline was written %s --objects; do the same here, or write it again",
                      baseline->with_objects ? "with" : "without");
        return;
    }
    check_baseline(gate, baseline, error);
    remark_on_symbols(gate, baseline, error);
}

static void run_checks(const struct gate *gate, const struct footprint *baseline, GError **error)
{
    json_t *result = gate->result;
    size_t before = result_count(result, "checks");
    if (gate->run != NULL)
        check_budgets(gate, error);
    if (gate->tests != NULL)
        check_tests(gate, error);
    if (baseline != NULL)
        compare_with_baseline(gate, baseline, error);
    remark_on_scans(gate, baseline, error);
    if (gate->request->baseline == NULL && result_count(result, "checks") == before &&
        result_count(result, "cannot_tell") == 0)
        result_remark(result, "warnings",
                      "no memory figure was checked; give --baseline, or a budget such as "
                      "--max-lost 0");
    if (result_failures(result, BASELINE_CHECKS) > 0 && result_failures(result, "command") == 0)
        json_object_set_new(result, "accept_command", json_text(gate->request->update_command));
}

static void judge_command(const struct gate *gate, const struct traced_run *traced, GError **error)
{
    char *const *program = gate->request->program;
    if (program == NULL) {
        remark_on_query(gate, "warnings", SQL("gate/failed_command"), NULL, error);
        return;
    }
    result_add_check(gate->result, "command", traced->exit_status == 0, "%s ended with status %d",
                     program[0], traced->exit_status);
    if (traced->randomised)
        result_remark(gate->result, "warnings",
                      "address randomisation could not be turned off, so figures may vary from run "
                      "to run; in Docker, allow the personality call in the seccomp profile");
}

json_t *gate_run(const struct gate_request *request, GError **error)
{
    /* A mistake in either file is found before a long test is run. */
    g_autoptr(Footprint) baseline = read_baseline(request, error);
    g_autoptr(GArray) suppressions = suppressions_read(request->suppressions, error);
    g_auto(TracedRun) traced = {
        .trace_path = g_strdup(request->trace),
        .keep = request->keep,
        .scans = wants_scans(request, baseline),
        .objects =
            request->objects || request->per_test || (baseline != NULL && baseline->with_objects),
    };
    g_autofree char *tests_path =
        *error == NULL && request->per_test ? per_test_prepare(request, error) : NULL;
    if (*error == NULL && request->program != NULL)
        traced_run_record(&traced, request->program, request->quiet, error);
    g_autoptr(json_t) tests = tests_path != NULL ? per_test_collect(tests_path) : NULL;
    g_autoptr(sqlite3) db =
        *error == NULL ? open_trace(request, traced.trace_path, suppressions, error) : NULL;
    if (db == NULL)
        return NULL;

    g_autoptr(StackReader) stacks = stack_reader_new(db, error);
    g_autoptr(json_t) root = query_row(db, SQL("gate/root"), NULL, error);
    g_autoptr(json_t) result = result_new(field_text(root, "command"));
    g_autoptr(Footprint) run = NULL;
    struct gate gate = {request, db, stacks, NULL, result, tests, suppressions};
    select_processes(&gate, error);
    judge_command(&gate, &traced, error);
    if (has_evidence(&gate, error)) {
        /* A suite has a hundred thousand stacks, and its tests are judged without their totals. */
        if (!request->per_test || has_budgets(request))
            run = footprint_measure(db, stacks, suppressions, error);
        gate.run = run;
        run_checks(&gate, baseline, error);
        json_object_set_new(result, "suppressions", suppressions_describe(suppressions));
    }
    if (request->update)
        update_baseline(&gate, traced.trace_path, error);
    result_conclude(result);
    return *error == NULL ? g_steal_pointer(&result) : NULL;
}
