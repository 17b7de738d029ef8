#include "preload/recorder/launch/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/install.h"
#include "common/base/units.h"
#include "common/trace/control.h"
#include "preload/recorder/heaps/block_classes.h"
#include "preload/recorder/inject/hooks.h"
#include "preload/recorder/inject/load.h"
#include "preload/recorder/inject/refusal.h"
#include "preload/recorder/serve/recorder.h"
#include "preload/recorder/serve/server.h"
#include "preload/recorder/serve/tree.h"
#include "preload/wire/listener.h"
#include "preload/wire/tree.h"

enum { POLL_MS = 1, PROBE_MS = 200 };

struct installation {
    struct attachment attachment;
    GError *error;
    atomic_bool ended;
};

static struct recording *begun; /* once the recorder has called `begin` */

/* An abstract socket is seen only in its own network namespace. */
static bool enter_network_of(const struct tracee *tracee, GError **error)
{
    struct stat own, its;
    int space = openat(tracee->proc.folder, "ns/net", O_RDONLY | O_CLOEXEC);
    if (space < 0)
        return true;
    bool entered = stat("/proc/self/ns/net", &own) != 0 || fstat(space, &its) != 0 ||
                   own.st_ino == its.st_ino || setns(space, CLONE_NEWNET) == 0;
    close(space);
    return entered || fail(error,
                           "process %d is in another network namespace, where it cannot reach the "
                           "recorder; run as root, or inside its container",
                           tracee->pid);
}

static bool check_unattached(const struct tracee *tracee, GError **error)
{
    struct control_reply reply;
    if (tracee->state.session[0] == '\0' ||
        control_call(tracee->state.session, &(struct control_request){.kind = CONTROL_COUNTERS},
                     &reply, PROBE_MS) == ECONNREFUSED)
        return true;
    return fail(error, "another `fragtrace attach` is tracing process %d; end that first",
                tracee->pid);
}

/* An attach that was killed has left its hooks. */
static bool make_ready(struct tracee *tracee, GError **error)
{
    if (tracee->state.version != 0)
        return tracee->state.session[0] == '\0' ||
               hooks_remove(tracee, tracee->state.session, error);
    g_autofree char *shim = installed_path(SHIM64_PATH, error);
    return shim != NULL && load_shim(tracee, shim, error) &&
           (tracee->state.version == ATTACH_VERSION ||
            fail(error, "the shim did not start in process %d; install fragtrace again",
                 tracee->pid));
}

/* The trace is created once nothing speaks against attaching, and before the process is changed. */
static bool prepare(struct recording_options *options, const char *output, bool despite_seccomp,
                    GError **error)
{
    static char session[TRACE_SESSION_BYTES];
    struct tracee tracee;
    options->session = session;
    bool ready = tracee_open(&tracee, options->root_pid, error) &&
                 check_attachable(&tracee, despite_seccomp, error) &&
                 enter_network_of(&tracee, error) && check_unattached(&tracee, error) &&
                 ((options->listener = listener_open(session)) >= 0 ||
                  fail(error, "cannot open a socket: %s; check the limit on open files",
                       g_strerror(-options->listener))) &&
                 trace_output_open(options->output, output, options->root_pid,
                                   options->settings.keep, error) &&
                 make_ready(&tracee, error) && hooks_link(&tracee, error);
    tracee_close(&tracee);
    return ready;
}

static void *install(void *pointer)
{
    struct installation *installation = pointer;
    hooks_install(&installation->attachment, &installation->error);
    installation->ended = true;
    return NULL;
}

/* Nothing is served once the process has joined: the old blocks must come before any event. */
static void serve_installation(struct server *server, struct installation *installation)
{
    const struct recording *recording = server->recording;
    GThread *thread = g_thread_try_new("inject", install, installation, &installation->error);
    while (thread != NULL && !installation->ended && recording->images->len == 0) {
        poll(&(struct pollfd){.fd = recording->options.listener, .events = POLLIN}, 1, POLL_MS);
        server_serve(server);
    }
    if (thread != NULL)
        g_thread_join(thread);
}

/* Leaves only those whose frees a sampled recording will hear of. */
static void count_old_blocks(struct counters *counters, struct block_list *blocks)
{
    struct block_list kept = {0};
    struct block_reader reader = {.list = blocks};
    for (struct span block; block_reader_next(&reader, &block);) {
        uint64_t bytes = block.end - block.start;
        uint64_t weight = sampling_weight(&counters->sampling, block.start, bytes);
        counters->usable_bytes += bytes * weight;
        if (weight != 0)
            block_list_add(&kept, block);
    }
    counters->inherited_blocks += kept.count;
    block_list_clear(blocks);
    *blocks = kept;
}

static void write_old_blocks(struct image *image, const struct attachment *attachment)
{
    const struct heap_capture *capture = &attachment->capture;
    struct writer *writer = image->recording->writer;
    writer_select(writer, image->number, 0);
    block_classes_write(capture, 0, writer);
    count_old_blocks(&image->counters, &capture->walk->blocks);
    heap_walk_write(capture->walk, writer);
    if (!attachment->exact)
        recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED,
                       "A thread of process %d may have been inside malloc or free as tracing "
                       "began, so one block for each such thread may be miscounted.",
                       image->pid);
}

static void describe_start(struct image *image, const struct attachment *attachment)
{
    if (attachment->walked) {
        write_old_blocks(image, attachment);
    } else {
        g_autofree char *text = g_strdup_printf(
            "The blocks that process %d had before tracing began are unknown: %s. Only later ones "
            "are counted.",
            image->pid, attachment->doubt->message);
        recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED, "%s", text);
        print_message("%s", text);
    }
    print_message("tracing process %d, which was stopped for %s; Ctrl-C detaches", image->pid,
                  human_time(attachment->stopped_ns).text);
}

/* The recorder has closed every other descriptor, so the tracee is opened afresh. */
static bool begin(struct server *server)
{
    struct recording *recording = begun = server->recording;
    struct installation installation = {.attachment.session = recording->options.session};
    struct attachment *attachment = &installation.attachment;
    if (tracee_open(&attachment->tracee, recording->options.root_pid, &installation.error))
        serve_installation(server, &installation);
    bool attached = installation.error == NULL && recording->images->len > 0;
    if (attached)
        describe_start(recording->images->pdata[0], attachment);
    else if (installation.error != NULL)
        print_message("%s", installation.error->message);
    g_clear_error(&installation.error);
    g_clear_error(&attachment->doubt);
    heap_capture_clear(&attachment->capture);
    tracee_close(&attachment->tracee);
    return attached;
}

/* Forked children have the hooks too. A process that has ended needs nothing. */
static void detach_from(void *pid, void *process, void *session)
{
    (void)process;
    g_autoptr(GError) error = NULL;
    struct tracee tracee;
    if (tracee_open(&tracee, GPOINTER_TO_INT(pid), NULL) &&
        strcmp(tracee.state.session, session) == 0 && !hooks_remove(&tracee, session, &error) &&
        tracee_refresh(&tracee, NULL))
        print_message("%s. It runs on with idle hooks, which the next attach removes",
                      error->message);
    tracee_close(&tracee);
}

/* Signals that end the recording wait for it, and none may suspend the process's tracer. */
static void hold_signals(void)
{
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGHUP);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    signal(SIGTSTP, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
}

int attach(struct recording_options *options, const char *output, char **words)
{
    options->root_pid = (pid_t)strtol(words[0], NULL, 10);
    g_autoptr(GError) error = NULL;
    options->launched = true;
    options->settings.no_wait = 1;
    options->settings.holders = 0;
    options->begin = begin;
    hold_signals();
    if (!prepare(options, output, words[1] != NULL, &error)) {
        print_message("%s", error->message);
        trace_output_discard(options->output);
        return STATUS_CANNOT_TRACE;
    }
    bool traced = recorder_run(options, -1) == 0;
    if (begun != NULL)
        g_hash_table_foreach(begun->processes, detach_from, (void *)options->session);
    if (!traced)
        return STATUS_CANNOT_TRACE;
    trace_output_announce(options->output);
    return STATUS_OK;
}
