#include "preload/recorder/launch/trim.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#include "common/base/error.h"
#include "common/base/units.h"
#include "common/system/clock.h"
#include "common/system/descendants.h"
#include "preload/recorder/launch/trim_pace.h"
#include "preload/recorder/launch/trim_words.h"

/* CPU time for a prediction, after which it is only a lower bound. */
#define ONE_LOOK_NS (10 * NS_PER_SECOND)
#define REPEATED_LOOK_NS (NS_PER_SECOND / 10)
#define LONGEST_SLEEP_NS (NS_PER_SECOND / 4) /* between checks that the process is still there */

struct trimming {
    pid_t root;
    int64_t interval_ns, least_bytes;
    bool tree, dry_run, json;
    GHashTable *targets; /* struct target, by pid */
    sigset_t ending;
};

struct target {
    pid_t pid;
    uint64_t start_time;
    struct trim_pace pace;
    char *refusal; /* the cause that was last printed */
};

enum outcome {
    OUTCOME_DONE,
    OUTCOME_REFUSED_NOW, /* another try may do better */
    OUTCOME_REFUSED,
};

static struct vitals vitals_of(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", pid);
    uint64_t resident_kib = read_number_at(AT_FDCWD, path, "\nRssAnon:");
    struct vitals vitals = {monotonic_ns(), monotonic_ns(), (int64_t)(resident_kib << 10)};
    struct timespec used;
    clockid_t clock;
    if (clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0)
        vitals.cpu_ns = used.tv_sec * NS_PER_SECOND + used.tv_nsec;
    return vitals;
}

static bool has_ended(const struct target *target)
{
    return proc_start_time(target->pid) != target->start_time;
}

static void predict(const struct trimming *trimming, const struct tracee *tracee,
                    struct trim_result *result)
{
    const struct allocator_descriptor *allocator = result->release.allocator;
    int64_t budget_ns = trimming->interval_ns != 0 ? REPEATED_LOOK_NS : ONE_LOOK_NS;
    result->predicted =
        allocator != NULL && heap_predict_release(&tracee->proc, allocator->name, sizeof(uint64_t),
                                                  budget_ns, &result->prediction, NULL);
}

static bool is_worth_it(const struct trimming *trimming, const struct trim_result *result)
{
    return !result->predicted || !result->prediction.complete ||
           (int64_t)result->prediction.bytes >= trimming->least_bytes;
}

/* Under --every, a cause is printed once for as long as it lasts. */
static void report_refusal(struct target *target, const GError *cause, const char *text)
{
    if (g_strcmp0(target->refusal, cause->message) != 0)
        print_message("%s", text);
    g_free(target->refusal);
    target->refusal = g_strdup(cause->message);
}

static enum outcome trim_opened(const struct trimming *trimming, struct target *target,
                                struct tracee *tracee, int64_t began_cpu_ns)
{
    g_autoptr(GError) cause = NULL;
    struct trim_result result = {.pid = target->pid};
    bool found = release_find(&result.release, tracee, &cause);
    predict(trimming, tracee, &result);
    pace_looked(&target->pace, cpu_time_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns);
    bool wanted = is_worth_it(trimming, &result);
    if (found && wanted && !trimming->dry_run)
        result.called = release_make(&result.release, tracee, &cause);
    if (result.called || cause != NULL)
        pace_trimmed(&target->pace, vitals_of(target->pid), (int64_t)result.release.returned_bytes,
                     result.release.stopped_ns);
    if (cause != NULL) {
        g_autofree char *text = trim_refusal(&result, &tracee->proc, cause);
        if (!has_ended(target) || (target->pid == trimming->root && trimming->interval_ns == 0))
            report_refusal(target, cause, text);
        return found ? OUTCOME_REFUSED_NOW : OUTCOME_REFUSED;
    }
    g_clear_pointer(&target->refusal, g_free);
    if (wanted || trimming->interval_ns == 0)
        trim_print(&result, trimming->json);
    return OUTCOME_DONE;
}

/* A descendant may end at any time, and that is no failure. */
static enum outcome trim_target(const struct trimming *trimming, struct target *target, bool first)
{
    int64_t began_cpu_ns = cpu_time_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(GError) error = NULL;
    struct tracee tracee;
    enum outcome outcome = OUTCOME_REFUSED;
    if (tracee_open(&tracee, target->pid, &error))
        outcome = trim_opened(trimming, target, &tracee, began_cpu_ns);
    else if (first || !has_ended(target))
        report_refusal(target, error, error->message);
    tracee_close(&tracee);
    return first || !has_ended(target) ? outcome : OUTCOME_DONE;
}

static void free_target(void *pointer)
{
    struct target *target = pointer;
    g_free(target->refusal);
    g_free(target);
}

static gboolean is_gone(void *pid, void *target, void *unused)
{
    (void)pid, (void)unused;
    return has_ended(target);
}

static struct target *target_of(struct trimming *trimming, pid_t pid)
{
    struct target *target = g_hash_table_lookup(trimming->targets, GINT_TO_POINTER(pid));
    if (target != NULL)
        return target;
    target = g_new(struct target, 1);
    *target = (struct target){
        .pid = pid,
        .start_time = proc_start_time(pid),
        .pace = {.interval_ns = trimming->interval_ns, .least_bytes = trimming->least_bytes}};
    g_hash_table_insert(trimming->targets, GINT_TO_POINTER(pid), target);
    return target;
}

static bool is_told_to_end(const struct trimming *trimming, int64_t wait_ns)
{
    static bool told;
    told = told || sigtimedwait(&trimming->ending, NULL, &(struct timespec){0, wait_ns}) > 0;
    return told;
}

/* Gives the best and the worst outcome. */
struct round {
    enum outcome best, worst;
};

static struct round trim_round(struct trimming *trimming, bool first)
{
    g_autoptr(GArray) listed = trimming->tree
                                   ? descendants_of(trimming->root)
                                   : g_array_new(FALSE, FALSE, sizeof(struct descendant));
    struct round round = {OUTCOME_REFUSED, OUTCOME_DONE};
    g_array_prepend_vals(listed, &(struct descendant){.pid = trimming->root}, 1);
    g_hash_table_foreach_remove(trimming->targets, is_gone, NULL);
    for (size_t i = 0; i < listed->len && !is_told_to_end(trimming, 0); i++) {
        struct target *target =
            target_of(trimming, g_array_index(listed, struct descendant, i).pid);
        if (!pace_tick(&target->pace, vitals_of(target->pid)) && !first)
            continue;
        enum outcome outcome = trim_target(trimming, target, first && i == 0);
        round = (struct round){MIN(round.best, outcome), MAX(round.worst, outcome)};
    }
    return round;
}

static void keep_trimming(struct trimming *trimming)
{
    const struct target root = *target_of(trimming, trimming->root);
    int64_t due_ns = monotonic_ns() + trimming->interval_ns;
    while (!is_told_to_end(trimming, CLAMP(due_ns - monotonic_ns(), 0, LONGEST_SLEEP_NS)) &&
           !has_ended(&root)) {
        if (monotonic_ns() < due_ns)
            continue;
        trim_round(trimming, false);
        due_ns = monotonic_ns() + trimming->interval_ns;
    }
}

int trim(char **words)
{
    g_autoptr(GHashTable) targets = g_hash_table_new_full(NULL, NULL, NULL, free_target);
    const char *const *flags = (const char *const *)words + 3;
    struct trimming trimming = {
        .root = (pid_t)strtol(words[0], NULL, 10),
        .interval_ns = strtoll(words[1], NULL, 10),
        .least_bytes = strtoll(words[2], NULL, 10),
        .tree = g_strv_contains(flags, "tree"),
        .dry_run = g_strv_contains(flags, "dry-run"),
        .json = g_strv_contains(flags, "json"),
        .targets = targets,
    };
    sigemptyset(&trimming.ending);
    if (trimming.interval_ns == 0)
        return trim_round(&trimming, true).worst == OUTCOME_DONE ? STATUS_OK : STATUS_CANNOT_TRACE;
    sigaddset(&trimming.ending, SIGINT);
    sigaddset(&trimming.ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &trimming.ending, NULL);
    if (trim_round(&trimming, true).best == OUTCOME_REFUSED && !is_told_to_end(&trimming, 0))
        return STATUS_CANNOT_TRACE;
    keep_trimming(&trimming);
    return STATUS_OK;
}
