#include "preload/recorder/launch/attacher.h"

#include <poll.h>

#include "common/base/error.h"
#include "common/base/install.h"
#include "common/base/units.h"
#include "common/system/descendants.h"
#include "common/trace/control.h"
#include "preload/recorder/inject/load.h"
#include "preload/recorder/inject/refusal.h"
#include "preload/recorder/launch/old_blocks.h"
#include "preload/recorder/serve/server.h"
#include "preload/wire/tree.h"

enum {
    POLL_MS = 1,
    PROBE_MS = 200,
    LISTINGS = 2, /* the second finds those that were forked while their parent waited its turn */
};

static struct attacher {
    struct attach_request request;
    struct recording *recording;
    GThread *thread;
    atomic_bool root_tried, root_joined, cancelled, finished;

    /* Until it has finished, only the thread touches these. */
    GHashTable *tried; /* a set of pids */
    GPtrArray *notes;
    unsigned workers;
    int64_t longest_stop_ns;

    /* The thread hands each attachment to the recorder, which takes it when that process joins. */
    GMutex lock;
    GCond changed;
    pid_t installing; /* or 0 */
    const struct attachment *installed;
} attacher;

bool attacher_check(const struct tracee *tracee, bool despite_seccomp, GError **error)
{
    struct control_reply reply;
    if (!check_attachable(tracee, despite_seccomp, error))
        return false;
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

bool attacher_load(struct tracee *tracee, GError **error)
{
    return make_ready(tracee, error) && hooks_link(tracee, error);
}

/* Nothing else is served until this returns: the old blocks must come before any event. */
static void take_attachment(struct image *image)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&attacher.lock);
    while (attacher.installing == image->pid && attacher.installed == NULL)
        g_cond_wait(&attacher.changed, &attacher.lock);
    if (attacher.installing != image->pid)
        return;
    old_blocks_write(image, attacher.installed);
    attacher.installing = 0;
    g_cond_signal(&attacher.changed);
}

static bool install(struct attachment *attachment, GError **error)
{
    g_mutex_lock(&attacher.lock);
    attacher.installing = attachment->tracee.pid;
    g_mutex_unlock(&attacher.lock);
    bool joined = hooks_install(attachment, error);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&attacher.lock);
    attacher.installed = attachment;
    if (!joined)
        attacher.installing = 0;
    g_cond_signal(&attacher.changed);
    while (attacher.installing != 0)
        g_cond_wait(&attacher.changed, &attacher.lock);
    attacher.installed = NULL;
    return joined;
}

static void clear_attachment(struct attachment *attachment)
{
    g_clear_error(&attachment->doubt);
    heap_capture_clear(&attachment->capture);
    tracee_close(&attachment->tracee);
}

/* The recorder has closed every other descriptor, so the tracee is opened afresh. */
static bool attach_root(const struct recording_options *options)
{
    g_autoptr(GError) error = NULL;
    struct attachment attachment = {.session = options->session};
    g_hash_table_add(attacher.tried, GINT_TO_POINTER(options->root_pid));
    if (tracee_open(&attachment.tracee, options->root_pid, &error) && install(&attachment, &error))
        print_message("tracing process %d, which was stopped for %s; Ctrl-C detaches",
                      options->root_pid, human_time(attachment.stopped_ns).text);
    else
        print_message("%s", error->message);
    clear_attachment(&attachment);
    return error == NULL;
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

static void note(char *text)
{
    if (text == NULL)
        return;
    print_message("%s", text);
    g_ptr_array_add(attacher.notes, text);
}

/* A child of a process that has the hooks joins by itself. */
static bool is_recorded(const struct tracee *tracee, const char *session)
{
    g_autofree char *ring = g_strconcat(CONTROL_RING_PATH, session, NULL);
    for (size_t i = 0; i < tracee->map->count; i++) {
        if (g_str_has_prefix(tracee->map->regions[i].path, ring))
            return true;
    }
    return false;
}

/* One that cannot be taken is left out, and one that has ended is not missed. */
static void attach_worker(pid_t pid, const char *session)
{
    g_autoptr(GError) error = NULL;
    struct attachment attachment = {.session = session};
    struct tracee *tracee = &attachment.tracee;
    if (tracee_open(tracee, pid, &error) && !is_recorded(tracee, session) &&
        attacher_check(tracee, attacher.request.despite_seccomp, &error) &&
        attacher_load(tracee, &error) && install(&attachment, &error)) {
        attacher.workers++;
        attacher.longest_stop_ns = MAX(attacher.longest_stop_ns, attachment.stopped_ns);
    }
    if (error != NULL)
        detach_from(GINT_TO_POINTER(pid), NULL, (void *)session);
    if (error != NULL && proc_has_memory(pid))
        note(g_strdup_printf("Process %d is left out: %s.", pid, error->message));
    clear_attachment(&attachment);
}

static void attach_workers(const struct recording_options *options)
{
    unsigned missed = 0;
    for (int listing = 0; listing < LISTINGS && !attacher.cancelled; listing++) {
        g_autoptr(GArray) workers = descendants_of(options->root_pid);
        for (guint i = 0; i < workers->len; i++) {
            pid_t pid = g_array_index(workers, struct descendant, i).pid;
            if (!g_hash_table_add(attacher.tried, GINT_TO_POINTER(pid)))
                continue;
            if (attacher.cancelled)
                missed++;
            else
                attach_worker(pid, options->session);
        }
    }
    if (missed > 0)
        note(g_strdup_printf("The trace ended before %u of the descendants had been attached to.",
                             missed));
    print_message("tracing %u of its descendants too, each stopped for at most %s",
                  attacher.workers, human_time(attacher.longest_stop_ns).text);
}

static void *attach_all(void *pointer)
{
    const struct recording_options *options = pointer;
    /* Listed first, since those that come later are traced. */
    if (!attacher.request.tree)
        note(descendants_left_out(options->root_pid));
    attacher.root_joined = attach_root(options);
    attacher.root_tried = true;
    if (attacher.root_joined && attacher.request.tree)
        attach_workers(options);
    attacher.finished = true;
    return NULL;
}

static void serve_until(struct server *server, const atomic_bool *done)
{
    while (!*done) {
        poll(&(struct pollfd){.fd = server->recording->options.listener, .events = POLLIN}, 1,
             POLL_MS);
        server_serve(server);
    }
}

static bool begin(struct server *server)
{
    g_autoptr(GError) error = NULL;
    attacher.recording = server->recording;
    attacher.thread = g_thread_try_new("attach", attach_all, &server->recording->options, &error);
    if (attacher.thread == NULL) {
        print_message("%s", error->message);
        return false;
    }
    serve_until(server, &attacher.root_tried);
    if (!attacher.root_joined)
        g_thread_join(attacher.thread);
    return attacher.root_joined;
}

static bool is_busy(void)
{
    return !attacher.finished;
}

static void end(struct server *server)
{
    attacher.cancelled = true;
    serve_until(server, &attacher.finished);
    g_thread_join(attacher.thread);
    for (guint i = 0; i < attacher.notes->len; i++)
        recording_note(server->recording, 1, TRACE_NOTE_DEGRADED, "%s",
                       (const char *)attacher.notes->pdata[i]);
}

void attacher_drive(struct recording_options *options, struct attach_request request)
{
    static const struct recording_hooks hooks = {begin, take_attachment, is_busy, end};
    attacher.request = request;
    attacher.tried = g_hash_table_new(NULL, NULL);
    attacher.notes = g_ptr_array_new_with_free_func(g_free);
    options->hooks = &hooks;
}

void attacher_detach(void)
{
    if (attacher.recording == NULL)
        return;
    void *session = (void *)attacher.recording->options.session;
    g_hash_table_foreach(attacher.recording->processes, detach_from, session);
}
