#include "analyzer/gate/per_test.h"

#include <string.h>
#include <unistd.h>

#include "analyzer/gate/incidental.h"
#include "analyzer/gate/listing.h"
#include "common/base/error.h"
#include "common/base/install.h"

/* The folder's name keeps the plugin's frames from being taken for the program's. */
#define PLUGIN_FOLDER "lib/fragtrace/site-packages"
#define PLUGIN "fragtrace_pytest"

enum {
    /* Healthy tests often leave a class or a handler of their own in a registry: 1 to 5 KiB. */
    FAILING_BYTES_PER_RUN = 6 << 10,
    /* Marks are costly, and one leak in common code makes every test grow. */
    MAX_EXAMINED_TESTS = 10,
    MARKS = 3,
    MAX_NAMED_TESTS = 5,
};

static int64_t tolerance(const struct gate_request *request)
{
    return request->tolerance_bytes >= 0 ? request->tolerance_bytes : FAILING_BYTES_PER_RUN;
}

static void add_to_variable(const char *name, const char *separator, const char *item)
{
    const char *old = g_getenv(name);
    g_autofree char *list = g_strjoin(separator, old != NULL && *old != '\0' ? old : item,
                                      old != NULL && *old != '\0' ? item : NULL, NULL);
    g_setenv(name, list, true);
}

char *per_test_prepare(const struct gate_request *request, GError **error)
{
    g_autofree char *folder = installed_path(PLUGIN_FOLDER, error);
    char *path = NULL;
    int fd = folder != NULL ? g_file_open_tmp("fragtrace-tests-XXXXXX", &path, NULL) : -1;
    if (fd < 0) {
        fail(error, "cannot make a file in %s; set TMPDIR", g_get_tmp_dir());
        return NULL;
    }
    close(fd);
    /* A test that a suppression may excuse must be examined. */
    int most_examined = *request->suppressions != NULL ? INT_MAX : MAX_EXAMINED_TESTS;
    g_autofree char *setting =
        g_strdup_printf("%" G_GINT64_FORMAT ":%d:%s", tolerance(request), most_examined, path);
    g_setenv("FRAGTRACE_PER_TEST", setting, true);
    g_unsetenv("PYTEST_CURRENT_TEST");
    add_to_variable("PYTHONPATH", ":", folder);
    add_to_variable("PYTEST_PLUGINS", ",", PLUGIN);
    return path;
}

static bool is_whole_line(json_t *test)
{
    const char *name, *outcome;
    json_int_t pid;
    return json_unpack(test, "{ss sI ss}", "test", &name, "pid", &pid, "outcome", &outcome) == 0;
}

json_t *per_test_collect(const char *path)
{
    g_autofree char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    unlink(path);
    json_t *tests = json_array();
    char *rest = NULL;
    for (char *line = text != NULL ? strtok_r(text, "\n", &rest) : NULL; line != NULL;
         line = strtok_r(NULL, "\n", &rest)) {
        g_autoptr(json_t) test = json_loads(line, 0, NULL);
        if (is_whole_line(test))
            json_array_append(tests, test);
    }
    return tests;
}

/* What one site of one test has live at each mark. */
struct gain {
    GPtrArray *identity;
    int64_t live_bytes[MARKS];
    int64_t stack_id, stack_bytes; /* of the stack that gained most */
    int64_t bytes_per_run;
};

static bool is_pytests_file(const char *path)
{
    return path != NULL && (strstr(path, "/_pytest/") != NULL || strstr(path, "/pluggy/") != NULL ||
                            g_str_has_suffix(path, "/" PLUGIN ".py"));
}

/* pytest keeps a little of every run, such as the finalisers of fixtures. */
static bool is_of_pytest(const struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        const struct stack_frame *frame = &stack->frames[i];
        if (frame->language != NULL && strcmp(frame->role, "standard_library") != 0)
            return is_pytests_file(frame->file);
    }
    return false;
}

static void add_stack(const struct gate *gate, GTree *gains, const json_t *row, GError **error)
{
    static const char *const columns[MARKS] = {"first_bytes", "middle_bytes", "last_bytes"};
    int64_t stack_id = field_int(row, "stack_id");
    int64_t bytes = field_int(row, "last_bytes") - field_int(row, "first_bytes");
    struct leak leak = {.bytes = MAX(bytes, 0)};
    struct stack stack = stack_reader_read(gate->stacks, stack_id, error);
    if (is_of_jit(&stack) || suppressions_apply(gate->suppressions, &stack, &leak))
        return;
    stack = stack_reader_mix(gate->stacks, stack_id, stack, error);
    if (is_of_pytest(&stack) || suppressions_apply(gate->suppressions, &stack, &leak))
        return;
    struct gain *gain = identity_map_entry(gains, identity_of_stack(&stack), sizeof *gain);
    for (int i = 0; i < MARKS; i++)
        gain->live_bytes[i] += field_int(row, columns[i]);
    if (bytes > gain->stack_bytes) {
        gain->stack_id = stack_id;
        gain->stack_bytes = bytes;
    }
}

/* Growth repeats only as far as the slower stretch bears it out. */
static int64_t bytes_per_run(const struct gain *gain, const json_t *marks)
{
    int64_t least = INT64_MAX;
    for (size_t i = 1; i < MARKS; i++) {
        int64_t runs = field_int(json_array_get(marks, i), "runs") -
                       field_int(json_array_get(marks, i - 1), "runs");
        least = MIN(least, (gain->live_bytes[i] - gain->live_bytes[i - 1]) / MAX(runs, 1));
    }
    return MAX(least, 0);
}

static int fastest_first(const void *left, const void *right)
{
    const struct gain *const *a = left, *const *b = right;
    return ((*a)->bytes_per_run < (*b)->bytes_per_run) -
           ((*a)->bytes_per_run > (*b)->bytes_per_run);
}

static void drop_pytests_frames(json_t *site)
{
    json_t *frames = json_object_get(site, "stack");
    size_t kept = 1;
    while (kept < json_array_size(frames) &&
           !is_pytests_file(field_text(json_array_get(frames, kept), "file")))
        kept++;
    while (json_array_size(frames) > kept)
        json_array_remove(frames, kept);
}

static void add_failure(const struct gate *gate, const char *test, GPtrArray *gains, int64_t total,
                        GError **error)
{
    json_t *check = result_add_check(gate->result, "per_test", false,
                                     "%s keeps %s each time it runs", test, human_size(total).text);
    check_set_figure(check, total, tolerance(gate->request));
    json_object_set_new(check, "test", json_text(test));
    for (guint i = 0; i < gains->len; i++) {
        const struct gain *gain = gains->pdata[i];
        if (i > 0 && gain->bytes_per_run <= total / 20)
            break;
        g_autofree char *predicate =
            g_strdup_printf("keeps %s a run", human_size(gain->bytes_per_run).text);
        drop_pytests_frames(
            list_stack(gate, check, gain->stack_id, gain->bytes_per_run, predicate, error));
    }
}

/* For a test during which the process kept growing. Returns whether it passes all the same. */
static bool check_growing_test(const struct gate *gate, const json_t *test, GError **error)
{
    const json_t *marks = json_object_get(test, "marks");
    g_autofree char *listed = json_to_text(marks, 0);
    const struct parameter *which =
        BIND(bind_int(":pid", field_int(test, "pid")), bind_text(":marks", listed));
    g_autoptr(json_t) rows = query_rows(gate->db, SQL("gate/test_gains"), which, error);
    if (statement_int(gate->db, SQL("gate/test_mark_count"), which, error) != MARKS) {
        result_remark(gate->result, "cannot_tell", "the trace lacks the marks of %s",
                      field_text(test, "test"));
        return false;
    }
    g_autoptr(GTree) sites = identity_map_new(g_free);
    for (size_t i = 0; i < json_array_size(rows); i++)
        add_stack(gate, sites, json_array_get(rows, i), error);
    g_autoptr(GPtrArray) gains = identity_map_values(sites);
    int64_t total = 0;
    for (guint i = 0; i < gains->len; i++) {
        struct gain *gain = gains->pdata[i];
        total += gain->bytes_per_run = bytes_per_run(gain, marks);
    }
    g_ptr_array_sort(gains, fastest_first);
    if (total > tolerance(gate->request))
        add_failure(gate, field_text(test, "test"), gains, total, error);
    return total <= tolerance(gate->request);
}

static void remark_on_outcome(const struct gate *gate, const char *outcome, const char *list,
                              const char *predicate)
{
    const json_t *tests = gate->tests;
    g_autoptr(GString) names = g_string_new(NULL);
    int64_t count = 0;
    for (size_t i = 0; i < json_array_size(tests); i++) {
        const json_t *test = json_array_get(tests, i);
        if (field_is(test, "outcome", outcome) && ++count <= MAX_NAMED_TESTS)
            g_string_append_printf(names, "%s%s", count > 1 ? ", " : "", field_text(test, "test"));
    }
    if (count > 0)
        result_remark(gate->result, list, "%s test%s %s: %s%s", human_count(count).text,
                      plural(count), predicate, names->str,
                      count > MAX_NAMED_TESTS ? " and more" : "");
}

void check_tests(const struct gate *gate, GError **error)
{
    const json_t *tests = gate->tests;
    int64_t passed = 0;
    for (size_t i = 0; i < json_array_size(tests); i++) {
        const json_t *test = json_array_get(tests, i);
        passed += field_is(test, "outcome", "growing") ? check_growing_test(gate, test, error)
                                                       : field_is(test, "outcome", "steady");
    }
    remark_on_outcome(gate, "unrepeatable", "warnings",
                      "passed only at first, and could not be judged");
    remark_on_outcome(gate, "unexamined",
                      result_failures(gate->result, "per_test") > 0 ? "warnings" : "cannot_tell",
                      "also grew, after too many others to be examined");
    if (passed > 0)
        result_add_check(gate->result, "per_test", true, "%s test%s no more than %s a run",
                         human_count(passed).text, passed == 1 ? " keeps" : "s keep",
                         human_size(tolerance(gate->request)).text);
    else if (result_failures(gate->result, "") == 0)
        result_remark(
            gate->result, "cannot_tell",
            "no test was judged; --per-test needs pytest, with tests that pass twice, and "
            "with PYTHONPATH, PYTEST_PLUGINS and FRAGTRACE_PER_TEST passed on to it");
}
