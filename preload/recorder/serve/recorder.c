#include "preload/recorder/serve/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/base/error.h"
#include "preload/recorder/serve/doorbell.h"
#include "preload/recorder/serve/drain.h"
#include "preload/recorder/serve/heartbeat.h"
#include "preload/recorder/serve/scanner.h"
#include "preload/recorder/serve/server.h"
#include "preload/recorder/serve/tree.h"
#include "preload/recorder/window/window.h"

enum {
    NAP_MS = 5,
    SLEEP_MS = 100,
    NAPS_BEFORE_SLEEP = 4,
    FLUSH_MS = 250,
    PATIENCE_WITH_DESCENDANTS_MS = 300,
    EVENT_BATCH = 256,
    MAX_NAMED = 8,
};

struct recorder {
    struct recording recording;
    struct server server;
    struct window *window; /* or NULL */
    uint64_t flushed_ns, root_ended_ns, all_joined_ns;
    unsigned quiet_rounds;
    bool named_descendants;
    const char *warning_shown;
};

/* Deaths are noted before requests are served and acted on after, so that whatever a process sent
 * before it died is seen first. */
static void handle_events(struct recorder *recorder)
{
    struct recording *recording = &recorder->recording;
    struct epoll_event events[EVENT_BATCH];
    int count = epoll_wait(recording->poller, events, EVENT_BATCH, 0);
    for (int i = 0; i < count; i++)
        if (events[i].data.ptr != NULL)
            tree_mark_dead(recording, events[i].data.ptr);
    guint dead = recording->dead->len;
    server_serve(&recorder->server);
    while (dead-- > 0)
        tree_reap(recording, recording->dead->pdata[0]);
    doorbell_rearm();
}

/* Returns whether there is more to do at once. */
static bool drain_all(struct recorder *recorder)
{
    struct recording *recording = &recorder->recording;
    bool backlog = false, active = false;
    for (guint i = 0; i < recording->images->len;) {
        struct image *image = recording->images->pdata[i];
        image->monitor.in_round = true;
        active |= drain(image) > 0;
        image->monitor.in_round = false;
        monitor_serve(image);
        tree_review(recording, image);
        if (i == recording->images->len || recording->images->pdata[i] != image)
            continue;
        monitor_step(image);
        active |= image->monitor.active;
        backlog |= drain_has_request(image);
        i++;
    }
    backlog |= server_retry_postponed(&recorder->server);
    recorder->quiet_rounds = active ? 0 : recorder->quiet_rounds + 1;
    return backlog || recording->dead->len > 0;
}

/* Without a launcher, only a traced process can show the user a warning: the root as it ends, or
 * whoever is left when the trace does. */
static void dismiss_departing(struct recorder *recorder)
{
    const struct recording *recording = &recorder->recording;
    bool finished = recording->writer == NULL;
    for (guint i = 0; i < recording->departing->len; i++) {
        struct image *image = recording->departing->pdata[i];
        const char *warning = recording->warnings->len > 0 ? recording->warnings->pdata[0] : NULL;
        bool is_ending_root =
            image->pid == recording->options.root_pid && image->fate.exit_status >= 0;
        if (warning == recorder->warning_shown || !(finished || is_ending_root))
            warning = NULL;
        if (warning != NULL && !finished)
            recorder->warning_shown = warning;
        image_dismiss(image, warning);
    }
    g_ptr_array_set_size(recording->departing, 0);
}

static void name_descendants(struct recorder *recorder)
{
    const struct recording *recording = &recorder->recording;
    g_autoptr(GString) names = g_string_new(NULL);
    g_autoptr(GList) processes = g_hash_table_get_values(recording->processes);
    unsigned count = 0;
    for (const GList *next = processes; next != NULL; next = next->next) {
        const struct tree_process *process = next->data;
        const char *name =
            process->image != NULL ? process->image->description->command : process->awaited_path;
        if (count++ < MAX_NAMED)
            g_string_append_printf(names, "%s%s (%d)", count > 1 ? ", " : "",
                                   name != NULL ? name : "untraced", process->pid);
    }
    if (count > MAX_NAMED)
        g_string_append_printf(names, " and %u more", count - MAX_NAMED);
    if (count > 0)
        print_message(
            "the command has ended; waiting for %s. Ctrl-C ends the trace, and --no-wait does so "
            "at once",
            names->str);
    recorder->named_descendants = count > 0;
}

/* The trace's reason for ending, or NULL to go on. */
static const char *reason_to_end(struct recorder *recorder)
{
    struct recording *recording = &recorder->recording;
    const struct settings *settings = &recording->options.settings;
    if (tree_is_empty(recording))
        handle_events(recorder);
    if (tree_is_empty(recording) || recording->writer->error != 0)
        return "exit";
    if (recording_is_full(recording))
        return "max_size";
    if (recording->options.hooks != NULL && recording->options.hooks->is_busy())
        recorder->all_joined_ns = recording->now_ns;
    if (settings->duration_ns != 0 &&
        recording->now_ns - recorder->all_joined_ns >= (uint64_t)settings->duration_ns)
        return "duration";
    if (doorbell_interrupted() ||
        ((settings->no_wait || doorbell_terminated()) && recording->root_ended))
        return "interrupted";
    return NULL;
}

/* A trace that is copied once the command has ended must already hold its events. */
static void publish(struct recorder *recorder)
{
    struct recording *recording = &recorder->recording;
    bool root_just_ended = recording->root_ended && recorder->root_ended_ns == 0;
    if (root_just_ended)
        recorder->root_ended_ns = recording->now_ns;
    scanner_collect(recording, root_just_ended || recorder->server.flushes->len > 0);
    if (root_just_ended || recorder->server.flushes->len > 0 ||
        recording->now_ns - recorder->flushed_ns >= MILLISECONDS(FLUSH_MS)) {
        for (guint i = 0; i < recording->images->len; i++)
            perf_map_update(((struct image *)recording->images->pdata[i])->code.generated);
        writer_flush(recording->writer);
        recorder->flushed_ns = recording->now_ns;
    }
    if (recording->root_ended && recording->options.launched && !recording->options.supervised &&
        !recorder->named_descendants &&
        recording->now_ns - recorder->root_ended_ns >= MILLISECONDS(PATIENCE_WITH_DESCENDANTS_MS))
        name_descendants(recorder);
}

static bool open_window(struct recorder *recorder, const struct recording_options *options)
{
    g_autoptr(GError) error = NULL;
    if (options->settings.window_bytes != 0)
        recorder->window = window_new(recorder->recording.writer, options->settings.window_bytes,
                                      options->output->name, &error);
    if (error != NULL)
        print_message("%s", error->message);
    return error == NULL;
}

static void keep_window(struct recorder *recorder)
{
    char *warning = recorder->window != NULL ? window_step(recorder->window) : NULL;
    if (warning == NULL)
        return;
    recording_note(&recorder->recording, 0, TRACE_NOTE_DEGRADED, "%s", warning);
    g_ptr_array_add(recorder->recording.warnings, warning);
}

/* The trace has begun once a process has joined, which then waits for its first snapshot. */
static void name_trace(struct recording *recording)
{
    g_autoptr(GError) error = NULL;
    if (g_hash_table_size(recording->keys) > 0 &&
        !trace_output_begin(recording->options.output, &error))
        g_ptr_array_add(recording->warnings, g_strdup(error->message));
}

static const char *record(struct recorder *recorder)
{
    struct recording *recording = &recorder->recording;
    for (;;) {
        uint32_t rings = doorbell_count(recording);
        recording_tick(recording);
        tree_poll(recording);
        if (doorbell_has_events() || recording->dead->len > 0)
            handle_events(recorder);
        /* A reader must hear of a death that came before its request. */
        if (recorder->server.flushes->len > 0)
            handle_events(recorder);
        name_trace(recording);
        guint flushes = recorder->server.flushes->len;
        bool more = drain_all(recorder);
        const char *reason = reason_to_end(recorder);
        if (reason != NULL)
            return reason;
        tree_sampler_step(recording);
        cgroup_watch_step(recording);
        publish(recorder);
        if (flushes == recorder->server.flushes->len)
            server_answer_flushes(&recorder->server);
        dismiss_departing(recorder);
        keep_window(recorder);

        atomic_store(&recording->session->idle, recorder->quiet_rounds >= NAPS_BEFORE_SLEEP);
        if (!more && recorder->server.flushes->len == 0)
            doorbell_sleep(recording, rings,
                           cgroup_watch_pause_ms(
                               &recording->cgroup_watch,
                               recorder->quiet_rounds > NAPS_BEFORE_SLEEP ? SLEEP_MS : NAP_MS));
    }
}

/* For programs that outlive the trace. */
static void end_images(struct recording *recording, const char *reason)
{
    bool limit = strcmp(reason, "interrupted") != 0;
    while (recording->images->len > 0) {
        struct image *image = recording->images->pdata[0];
        monitor_finish(image);
        drain(image);
        monitor_finish(image);
        if (image->fate.exit_status >= 0) {
            image_end(image, TRACE_ENDED_EXIT, image->fate.exit_status);
            continue;
        }
        monitor_snapshot(image, TRACE_SNAPSHOT_END, NULL);
        image->fate.incomplete = true;
        image_end(image, limit ? TRACE_ENDED_LIMIT : TRACE_ENDED_RUNNING, -1);
    }
}

static void finish(struct recorder *recorder, const char *reason)
{
    struct recording *recording = &recorder->recording;
    const struct trace_output *output = recording->options.output;
    if (recording->options.hooks != NULL)
        recording->options.hooks->end(&recorder->server);
    name_trace(recording);
    window_free(recorder->window);
    cgroup_watch_finish(recording);
    end_images(recording, reason);
    scanner_collect(recording, true);
    int trace = dup(recording->writer->fd);
    int error = writer_finish(g_steal_pointer(&recording->writer), reason);
    char *restored = trace_output_restore(output, trace), *warning = NULL;
    close(trace);
    if (restored != NULL)
        g_ptr_array_insert(recording->warnings, 0, restored);
    if (error != 0)
        warning = g_strdup_printf("cannot write %s: %s. The program runs on untraced and the trace "
                                  "is incomplete; make room, or limit it with --max-size",
                                  output->name, g_strerror(error));
    else if (strcmp(reason, "max_size") == 0 || strcmp(reason, "duration") == 0)
        warning = g_strdup_printf("the trace has reached its %s and is finished; the program runs "
                                  "on untraced",
                                  reason[0] == 'm' ? "--max-size" : "--duration");
    if (warning != NULL)
        g_ptr_array_insert(recording->warnings, 0, warning);

    for (guint i = 0; i < recording->warnings->len; i++)
        print_message("%s", (const char *)recording->warnings->pdata[i]);
    server_close(&recorder->server);
    dismiss_departing(recorder);
}

/* It must hold nothing of the program's: a pipe would not reach its end, or a disk be unmounted. */
static void detach(const struct recording_options *options, int ready_fd)
{
    int kept[] = {options->output->fd, options->output->earlier_fd, options->listener, ready_fd};
    int highest = MAX(MAX(kept[0], kept[1]), MAX(kept[2], kept[3]));
    for (int fd = STDERR_FILENO + 1; fd < highest; fd++)
        if (fd != kept[0] && fd != kept[1] && fd != kept[2] && fd != kept[3])
            close(fd);
    closefrom(highest + 1);
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fd != STDERR_FILENO || fcntl(fd, F_GETFD) < 0)
            dup2(null, fd);
    if (null > STDERR_FILENO)
        close(null);
    if (chdir("/") != 0)
        print_message("cannot leave the working folder: %s", g_strerror(errno));

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Where huge pages are the default, its stacks and sparse buffers would cost the program's
     * cgroup several times what they use. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    static const int lifted[] = {RLIMIT_NOFILE, RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < G_N_ELEMENTS(lifted); i++) {
        struct rlimit limit;
        getrlimit(lifted[i], &limit);
        limit.rlim_cur = limit.rlim_max;
        setrlimit(lifted[i], &limit);
    }
}

static bool start(struct recorder *recorder, const struct recording_options *options, int ready_fd)
{
    struct recording *recording = &recorder->recording;
    detach(options, ready_fd);
    recording_init(recording, options);
    if (recording->writer->error != 0) {
        print_message("cannot write %s: %s; make room or choose another place",
                      options->output->name, g_strerror(recording->writer->error));
        return false;
    }
    if (!doorbell_install(recording) || !heartbeat_start(options->output->name)) {
        print_message(
            "cannot start the recorder: %s; check the limits on file size, open files and threads",
            g_strerror(errno));
        return false;
    }
    if (!open_window(recorder, options))
        return false;
    server_init(&recorder->server, recording);
    tree_adopt(recording, options->root_pid, 0)->awaited_path = g_strdup("the command");
    if (!options->launched)
        dup2(STDIN_FILENO, STDERR_FILENO);
    if (ready_fd >= 0 && write(ready_fd, "", 1) == 1)
        close(ready_fd);
    return options->hooks == NULL || options->hooks->begin(&recorder->server);
}

int recorder_run(const struct recording_options *options, int ready_fd)
{
    static struct recorder recorder;
    if (start(&recorder, options, ready_fd)) {
        finish(&recorder, record(&recorder));
        stacks_free(recorder.recording.stacks);
        if (options->output->draft == NULL)
            return 0;
        print_message("nothing was recorded, so %s is left as it was", options->output->name);
    }
    trace_output_discard(options->output);
    return 1;
}
