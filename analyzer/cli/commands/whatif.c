/* fragtrace whatif */
#include <string.h>
#include <unistd.h>

#include "analyzer/cli/input.h"
#include "analyzer/query/selection.h"
#include "analyzer/store/trace_copy.h"
#include "analyzer/whatif/answer.h"
#include "analyzer/whatif/plan.h"
#include "analyzer/whatif/run.h"
#include "analyzer/whatif/subject.h"
#include "common/base/install.h"
#include "common/base/terminal.h"
#include "common/base/units.h"
#include "common/system/limits.h"

/* An allocator can be thousands of times slower than the recorded one: some clear every page of a
 * huge calloc. The first replay sets the time that the others get. */
enum { TIMEOUT_FACTOR = 20, MIN_TIMEOUT_SECONDS = 20 };

/* Takes `scenario`, which may be NULL after a failure. A duplicate is left out. */
static bool add_scenario(GPtrArray *list, struct scenario *scenario, bool requested)
{
    if (scenario == NULL)
        return false;
    for (guint i = 0; i < list->len; i++) {
        struct scenario *other = g_ptr_array_index(list, i);
        if (g_string_equal(other->name, scenario->name) &&
            g_strcmp0(other->library, scenario->library) == 0) {
            other->requested |= requested;
            scenario_free(scenario);
            return true;
        }
    }
    scenario->requested = requested;
    g_ptr_array_add(list, scenario);
    return true;
}

/* Adds what --scenario and --library name. */
static bool add_named(GPtrArray *list, const struct arguments *arguments, GError **error)
{
    for (const char *const *name = option_list(arguments, "scenario"); *name != NULL; name++) {
        if (!add_scenario(list, scenario_parse(*name, error), true))
            return false;
    }
    for (const char *const *path = option_list(arguments, "library"); *path != NULL; path++) {
        if (!add_scenario(list, scenario_of_library(*path, error), true))
            return false;
    }
    return true;
}

/* Adds `base` as --env changes it, and that again as --isolate does. */
static bool add_variants(GPtrArray *list, const struct scenario *base,
                         const struct arguments *arguments, GError **error)
{
    struct scenario *variant = scenario_copy(base);
    for (const char *const *each = option_list(arguments, "env"); *each != NULL; each++) {
        if (!scenario_add_setting(variant, *each, error)) {
            scenario_free(variant);
            return false;
        }
    }
    bool requested = base->requested || option_given(arguments, "env");
    add_scenario(list, scenario_copy(variant), requested);
    if (option_given(arguments, "isolate")) {
        scenario_isolate(variant, option_text(arguments, "isolate"));
        add_scenario(list, scenario_copy(variant), true);
    }
    scenario_free(variant);
    return true;
}

static GPtrArray *choose_scenarios(const struct arguments *arguments, const json_t *subject,
                                   GError **error)
{
    g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func(scenario_free);
    g_autoptr(GPtrArray) bases = g_ptr_array_new_with_free_func(scenario_free);
    if (!add_named(bases, arguments, error))
        return NULL;

    struct scenario *original = scenario_recorded(field_text(subject, "allocator"),
                                                  field_text(subject, "allocator_settings"));
    if (bases->len == 0)
        add_scenario(bases, original ? scenario_copy(original) : scenario_parse("glibc", error),
                     false);
    add_scenario(list, original, false);
    if (!option_given(arguments, "scenario")) {
        for (const char *const *name = default_scenarios; *name != NULL; name++)
            add_scenario(list, scenario_parse(*name, error), false);
        /* Without its thread, jemalloc purges only while the program is calling it. */
        if (option_given(arguments, "idle") || option_given(arguments, "real-time"))
            add_scenario(list, scenario_parse("jemalloc+background_thread", error), false);
    }
    for (guint i = 0; i < bases->len; i++) {
        if (!add_variants(list, g_ptr_array_index(bases, i), arguments, error))
            return NULL;
    }
    return g_steal_pointer(&list);
}

static bool make_plan(sqlite3 *db, const struct arguments *arguments, int64_t snapshot_id,
                      const json_t *subject, struct plan *plan, GError **error)
{
    const char *function = option_text(arguments, "isolate");
    g_autoptr(GHashTable) stacks =
        function != NULL ? replay_stacks_of(db, function, snapshot_id, error) : NULL;
    struct trace_file *file = *error ? NULL : trace_behind(db, arguments->operands[0], error);
    if (file == NULL)
        return false;
    struct plan_request request = {
        .process = (uint32_t)field_int(subject, "process_id"),
        .snapshot = field_int(subject, "derived") ? 0 : (uint32_t)snapshot_id,
        .peak_resident_bytes = (uint64_t)field_int(subject, "peak_resident_bytes"),
        .chosen_stacks = stacks,
    };
    bool planned = plan_replay(file, &request, plan, error);
    trace_file_close(file);
    if (planned && function != NULL && plan->chosen_allocations == 0)
        print_warning("%s allocates nothing in this process before that moment", function);
    if (planned && !field_int(subject, "whole"))
        print_warning("the trace lacks some of this process's events; what it has is replayed");
    return planned;
}

static bool memory_suffices(int64_t needed_bytes, int64_t allowed_bytes, GError **error)
{
    return needed_bytes <= allowed_bytes ||
           fail(error,
                "the replay needs about %s of memory and may use %s; run it on a larger machine, "
                "choose an earlier moment with --at, or raise --max-memory",
                human_size(needed_bytes).text, human_size(allowed_bytes).text);
}

/* A scenario that the user named must succeed, and so must at least one. */
static json_t *run_scenarios(struct run_settings *settings, const GPtrArray *list,
                             const json_t *subject, GError **error)
{
    g_autoptr(json_t) rows = json_array();
    size_t measured = 0;
    for (guint i = 0; i < list->len; i++) {
        struct scenario *scenario = g_ptr_array_index(list, i);
        scenario_prefer_version(scenario, field_text(subject, "allocator"),
                                field_text(subject, "allocator_path"));
        g_autoptr(GError) failure = NULL;
        struct replay_result result;
        progress_update("Replaying", (double)i / list->len);
        int64_t began_us = g_get_monotonic_time();
        enum run_outcome outcome = replay_run(settings, scenario, &result, &failure);
        if (outcome == RUN_DONE) {
            int64_t timeout_ns = (g_get_monotonic_time() - began_us) * 1000 * TIMEOUT_FACTOR;
            if (settings->timeout_ns == 0)
                settings->timeout_ns = MAX(timeout_ns, MIN_TIMEOUT_SECONDS * NS_PER_SECOND);
            json_array_append_new(rows, answer_row(subject, scenario, &result, NULL));
            measured++;
        } else if (scenario->requested || (measured == 0 && i + 1 == list->len)) {
            fail(error, "cannot replay %s: %s", scenario->name->str, failure->message);
            break;
        } else if (outcome == RUN_FAILED) {
            print_warning("cannot replay %s: %s", scenario->name->str, failure->message);
            json_array_append_new(rows, answer_row(subject, scenario, NULL, failure->message));
        }
    }
    progress_end();
    return *error == NULL ? g_steal_pointer(&rows) : NULL;
}

static int run(const struct arguments *arguments, GError **error)
{
    g_autoptr(sqlite3) db = input_open(arguments, arguments->operands[0], STORE_SUMMARY, error);
    int64_t process_id = db != NULL ? select_process(db, arguments, error) : 0;
    int64_t snapshot_id =
        process_id != 0 ? select_snapshot(db, process_id, option_text(arguments, "at"), error) : 0;
    g_autoptr(json_t) subject = snapshot_id != 0 ? replay_subject(db, snapshot_id, error) : NULL;
    g_autoptr(GPtrArray) list = subject ? choose_scenarios(arguments, subject, error) : NULL;
    g_autofree char *when = list != NULL ? snapshot_when(db, snapshot_id, error) : NULL;
    g_autofree char *replayer =
        when != NULL ? installed_path("lib/fragtrace/fragtrace-replay", error) : NULL;
    struct plan plan;
    if (replayer == NULL || !make_plan(db, arguments, snapshot_id, subject, &plan, error))
        return STATUS_ERROR;

    json_object_set_new(subject, "racing_threads", json_integer(plan.racing_threads));
    json_object_set_new(subject, "idle_ns", json_integer(option_number(arguments, "idle", 0)));
    struct run_settings settings = {
        .replayer = replayer,
        .script_fd = plan.script_fd,
        .idle_ms = option_number(arguments, "idle", 0) / (NS_PER_SECOND / 1000),
        .max_resident_bytes =
            option_number(arguments, "max-memory", available_memory_bytes() / 10 * 9),
        .timeout_ns = option_number(arguments, "timeout", 0),
        .real_time = option_given(arguments, "real-time"),
    };
    int64_t needed_bytes = field_int(subject, "heap_peak_bytes") + (int64_t)plan.overhead_bytes;
    g_autoptr(json_t) rows = memory_suffices(needed_bytes, settings.max_resident_bytes, error)
                                 ? run_scenarios(&settings, list, subject, error)
                                 : NULL;
    close(plan.script_fd);
    if (rows == NULL)
        return STATUS_ERROR;
    if (option_given(arguments, "json"))
        answer_print_json(subject, rows);
    else
        answer_print(subject, rows, when, (int64_t)plan.calls);
    return STATUS_OK;
}

const struct command whatif_command = {
    .name = "whatif",
    .summary = "Predict memory use under other allocators and settings",
    .usage = "FILE [--at WHEN] [--isolate FUNCTION] [OPTIONS]",
    .description =
        "Replays the recorded sizes, order and threads against real allocators, in a child "
        "process, and measures the anonymous resident memory and virtual size that result.\n"
        "The recorded configuration is replayed too: how close it comes to the recording shows how "
        "far to trust the rest.",
    .examples =
        (const struct example[]){
            {"fragtrace whatif run.frag --at idle", "Compare the usual remedies at the mark idle"},
            {"fragtrace whatif run.frag --isolate login_token",
             "Give the function that pins the heap one of its own"},
            {"fragtrace whatif run.frag --scenario glibc+arena_max=2+trim",
             "Try one combination of settings"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "isolate",
             .kind = OPTION_TEXT,
             .value_name = "FUNCTION",
             .help = "Also replay with this function's blocks in a heap of their own"},
            {.name = "scenario",
             .kind = OPTION_TEXT,
             .value_name = "NAME",
             .help = "Replay this scenario in place of the usual ones",
             .repeatable = true},
            {.name = "library",
             .kind = OPTION_FILE,
             .value_name = "FILE",
             .help = "Also replay with this allocator preloaded",
             .repeatable = true},
            {.name = "env",
             .kind = OPTION_TEXT,
             .value_name = "NAME=VALUE",
             .help = "Set a variable for each --scenario and --library, or else for the recorded "
                     "allocator",
             .repeatable = true},
            {.name = "idle",
             .kind = OPTION_TIME,
             .value_name = "TIME",
             .help = "Wait this long before measuring, for allocators that purge on a timer"},
            {.name = "real-time", .help = "Replay no faster than the program ran"},
            {.name = "max-memory",
             .kind = OPTION_SIZE,
             .value_name = "SIZE",
             .help = "The most that a replay may use (default: 90% of what is available)"},
            {.name = "timeout",
             .kind = OPTION_TIME,
             .value_name = "TIME",
             .help = "Give up on a replay after this long (default: 20 times as long as the first "
                     "took, and at least 20s)"},
            {.name = "json", .help = "Print an array with an object for each scenario"},
            {0},
        },
    .shared_options = SHARED_SYMBOLS | SHARED_PROCESS | SHARED_AT,
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
