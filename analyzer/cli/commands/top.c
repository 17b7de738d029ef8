/* fragtrace top */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "analyzer/cli/command.h"
#include "analyzer/live/reading.h"
#include "analyzer/live/screen.h"
#include "analyzer/live/target.h"
#include "analyzer/live/tree.h"
#include "analyzer/live/tree_reading.h"
#include "common/base/output.h"
#include "common/base/terminal.h"
#include "common/base/units.h"

enum {
    NS_PER_MS = 1000 * 1000,
    SHORTEST_INTERVAL_MS = 10,
    FIRST_INTERVAL_MS = 200, /* so that the first reading has rates and still comes at once */
    ANSWER_TIMEOUT_MS = 5000,
    PATIENCE_MS = 2000, /* across exec, a process is briefly not traced */
    RETRY_MS = 50,
};

enum { SIGNALS, KEYS, PROCESS, SOURCE_COUNT };
enum progress { GOING, QUIT, ENDED, FAILED };

struct watch {
    const struct arguments *arguments;
    struct target target;
    struct live_tree *tree; /* or NULL */
    bool on_screen, answered;
    struct pollfd sources[SOURCE_COUNT];
    struct control_counters before;
    json_t *first, *latest;
};

static int64_t now_ms(void)
{
    return g_get_monotonic_time() / 1000;
}

static void show(const struct watch *watch, bool in_place)
{
    if (watch->latest == NULL)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    if (watch->on_screen) {
        (watch->tree != NULL ? tree_reading_append_screen : reading_append_screen)(
            watch->latest, watch->first, terminal_columns(), text);
    } else if (option_given(watch->arguments, "json")) {
        g_autofree char *line = json_to_text(watch->latest, JSON_COMPACT);
        g_string_printf(text, "%s\n", line);
    } else {
        (watch->tree != NULL ? tree_reading_append_lines : reading_append_lines)(watch->latest,
                                                                                 text);
    }
    if (in_place)
        screen_draw(text->str, "q quits; change is since top started");
    else
        fputs(text->str, stdout);
    fflush(stdout);
}

static bool write_metrics(const struct watch *watch, bool traced, GError **error)
{
    const char *path = option_text(watch->arguments, "openmetrics");
    if (path == NULL || watch->latest == NULL)
        return true;
    g_autoptr(GString) text = g_string_new(NULL);
    /* No two files in a collector's folder have one name, so no two services share a series. */
    g_autofree char *service = g_path_get_basename(path);
    if (g_str_has_suffix(service, ".prom"))
        *strrchr(service, '.') = '\0';
    if (watch->tree != NULL)
        tree_reading_append_metrics(watch->latest, service, text);
    else
        reading_append_metrics(watch->latest, traced, text);
    return output_write(path, NULL, text->str, text->len, error);
}

static enum progress handle_signal(struct watch *watch)
{
    struct signalfd_siginfo info;
    if (read(watch->sources[SIGNALS].fd, &info, sizeof info) != sizeof info)
        return GOING;
    if (info.ssi_signo == SIGTSTP) {
        screen_leave();
        raise(SIGSTOP);
        watch->sources[KEYS].fd = screen_enter();
    } else if (info.ssi_signo != SIGWINCH) {
        return QUIT;
    }
    show(watch, true);
    return GOING;
}

static enum progress wait_for(struct watch *watch, int64_t duration_ms)
{
    enum progress progress = GOING;
    int64_t due_ms = now_ms() + duration_ms;
    for (int64_t left_ms; progress == GOING && (left_ms = due_ms - now_ms()) > 0;) {
        char key;
        if (poll(watch->sources, SOURCE_COUNT, (int)MIN(left_ms, INT32_MAX)) <= 0)
            continue;
        if (watch->sources[SIGNALS].revents != 0)
            progress = handle_signal(watch);
        else if (watch->sources[PROCESS].revents != 0)
            progress = ENDED;
        else if (read(watch->sources[KEYS].fd, &key, 1) != 1 || g_ascii_tolower(key) == 'q')
            progress = QUIT;
    }
    return progress;
}

static enum progress read_counters(struct watch *watch, struct control_counters *counters,
                                   GError **error)
{
    int64_t due_ms = now_ms() + PATIENCE_MS;
    enum progress progress = GOING;
    while (progress == GOING) {
        struct control_request request = {.kind = CONTROL_COUNTERS};
        struct control_reply reply;
        g_autoptr(GError) failure = NULL;
        if (target_call(&watch->target, &request, &reply, ANSWER_TIMEOUT_MS, &failure)) {
            *counters = reply.counters;
            break;
        }
        if (target_ended(&watch->target))
            return ENDED;
        if (now_ms() >= due_ms) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return FAILED;
        }
        progress = wait_for(watch, RETRY_MS);
    }
    return progress;
}

static enum progress read_process(struct watch *watch, json_t **reading, GError **error)
{
    struct control_counters now = {0};
    enum progress progress = read_counters(watch, &now, error);
    if (progress != GOING)
        return progress;
    g_autofree char *command = target_command(&watch->target);
    *reading = reading_new(watch->target.pid, command != NULL ? command : watch->target.name, &now,
                           &watch->before);
    watch->before = now;
    return GOING;
}

/* What feeds a collector outlasts the service: once it has had an answer, none means "down". */
static enum progress read_tree(struct watch *watch, json_t **reading, GError **error)
{
    bool outlasts = watch->answered && option_given(watch->arguments, "openmetrics");
    g_autoptr(GError) failure = NULL;
    if (outlasts)
        live_tree_follow_restart(watch->tree);
    *reading = live_tree_read(watch->tree, &failure);
    if (outlasts || field_int(*reading, "time_ns") != 0)
        return GOING;
    if (failure == NULL && !watch->answered)
        target_fail(&watch->target, ECONNREFUSED, NULL, &failure);
    if (failure == NULL)
        return ENDED;
    g_propagate_error(error, g_steal_pointer(&failure));
    return FAILED;
}

static enum progress read_target(struct watch *watch, json_t **reading, GError **error)
{
    enum progress progress =
        (watch->tree != NULL ? read_tree : read_process)(watch, reading, error);
    watch->answered = true;
    return progress;
}

static enum progress take_reading(struct watch *watch, GError **error)
{
    g_autoptr(json_t) reading = NULL;
    enum progress progress = read_target(watch, &reading, error);
    if (progress != GOING)
        return progress;
    json_decref(watch->latest);
    watch->latest = g_steal_pointer(&reading);
    if (watch->first == NULL)
        watch->first = json_incref(watch->latest);
    if (!write_metrics(watch, true, error))
        return FAILED;
    if (!option_given(watch->arguments, "quiet"))
        show(watch, watch->on_screen);
    return ferror(stdout) ? QUIT : GOING;
}

/* Signals arrive through a descriptor, so that the terminal is always put back. */
static void open_sources(struct watch *watch)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    if (watch->on_screen) {
        sigaddset(&signals, SIGHUP);
        sigaddset(&signals, SIGQUIT);
        sigaddset(&signals, SIGTSTP);
        sigaddset(&signals, SIGWINCH);
    }
    sigprocmask(SIG_BLOCK, &signals, NULL);
    watch->sources[SIGNALS].fd = signalfd(-1, &signals, SFD_CLOEXEC);
    /* Without a pidfd, the next reading notices the end. */
    watch->sources[PROCESS].fd =
        watch->tree != NULL ? -1 : (int)syscall(SYS_pidfd_open, watch->target.pid, 0);
    watch->sources[KEYS].fd = watch->on_screen ? screen_enter() : -1;
    for (int i = 0; i < SOURCE_COUNT; i++)
        watch->sources[i].events = POLLIN;
}

static enum progress watch_process(struct watch *watch, int64_t interval_ms, int64_t count,
                                   GError **error)
{
    open_sources(watch);
    g_autoptr(json_t) for_rates = NULL;
    enum progress progress = read_target(watch, &for_rates, error);
    for (int64_t taken = 0; progress == GOING && taken < count; taken++) {
        progress = wait_for(watch, taken == 0 ? MIN(interval_ms, FIRST_INTERVAL_MS) : interval_ms);
        if (progress == GOING)
            progress = take_reading(watch, error);
    }
    screen_leave();
    if (watch->on_screen)
        show(watch, false);
    return progress;
}

static int run(const struct arguments *arguments, GError **error)
{
    int64_t interval_ms = option_number(arguments, "interval", NS_PER_SECOND) / NS_PER_MS;
    int64_t count = option_number(arguments, "count", INT64_MAX);
    const char *word = arguments->operands[0];
    struct watch watch = {
        .arguments = arguments,
        .on_screen = screen_is_available() && !option_given(arguments, "json") &&
                     !option_given(arguments, "plain") && !option_given(arguments, "quiet"),
    };
    if (interval_ms < SHORTEST_INTERVAL_MS)
        fail_usage(error, "--interval must be at least %dms", SHORTEST_INTERVAL_MS);
    else if (count == 0)
        fail_usage(error, "--count must be at least 1");
    if (*error != NULL || !options_exclusive(arguments, "json", "plain", error) ||
        !target_find(word, option_given(arguments, "tree"), &watch.target, error))
        return STATUS_ERROR;
    if (option_given(arguments, "tree"))
        watch.tree = live_tree_new(&watch.target, target_is_name(word) ? word : NULL);

    enum progress progress = watch_process(&watch, interval_ms, count, error);
    if (progress == ENDED)
        print_message("%sprocess %d (%s) has ended", watch.tree != NULL ? "the recording of " : "",
                      watch.target.pid, watch.target.name);
    if (progress == ENDED || progress == FAILED)
        write_metrics(&watch, false, progress == ENDED ? error : NULL);
    g_clear_pointer(&watch.tree, live_tree_free);
    json_decref(watch.first);
    json_decref(watch.latest);
    return *error == NULL ? STATUS_OK : STATUS_ERROR;
}

const struct command top_command = {
    .name = "top",
    .summary = "Show the live counters of a running traced process",
    .usage = "PID|NAME [OPTIONS]",
    .description = "Shows the totals, allocation rate, segments, largest free region and pools of "
                   "a process that is being recorded, until it ends or you press q. Live bytes are "
                   "usable sizes here, so they include the allocator's rounding.\n"
                   "With --tree and --openmetrics it runs on when the service ends, and follows "
                   "its restarts.\n"
                   "Off a terminal, it prints a line of NAME=VALUE pairs for each reading.",
    .examples =
        (const struct example[]){
            {"fragtrace top redis-server", "Watch the one traced process of that name"},
            {"fragtrace top 4242 --json --count 1", "Print one reading as JSON"},
            {"fragtrace top --tree 4242 --quiet --interval 15s --openmetrics service.prom",
             "Feed node_exporter's textfile collector"},
            {"fragtrace top --tree gunicorn", "Watch a server, its workers and their cgroup"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "tree",
             .help = "Show every process of the recording, their total and their cgroup"},
            {.name = "interval",
             .letter = 'd',
             .kind = OPTION_TIME,
             .value_name = "TIME",
             .help = "The time between readings (default: 1s)"},
            {.name = "count",
             .letter = 'n',
             .kind = OPTION_COUNT,
             .value_name = "N",
             .help = "Stop after this many readings"},
            {.name = "json", .help = "Print each reading as a line of JSON"},
            {.name = "plain", .help = "Print lines even on a terminal"},
            {.name = "openmetrics",
             .kind = OPTION_FILE,
             .value_name = "FILE",
             .help = "Also replace this file with each reading, atomically"},
            {.name = "quiet", .letter = 'q', .help = "Print no readings"},
            {0},
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
