#include "preload/recorder/launch/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/error.h"
#include "preload/recorder/launch/attacher.h"
#include "preload/recorder/serve/recorder.h"
#include "preload/wire/listener.h"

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

/* The trace is created once nothing speaks against attaching, and before the process is changed. */
static bool prepare(struct recording_options *options, const char *output, bool despite_seccomp,
                    GError **error)
{
    static char session[TRACE_SESSION_BYTES];
    struct tracee tracee;
    options->session = session;
    bool ready = tracee_open(&tracee, options->root_pid, error) &&
                 enter_network_of(&tracee, error) &&
                 attacher_check(&tracee, despite_seccomp, error) &&
                 ((options->listener = listener_open(session)) >= 0 ||
                  fail(error, "cannot open a socket: %s; check the limit on open files",
                       g_strerror(-options->listener))) &&
                 trace_output_open(options->output, output, options->root_pid,
                                   options->settings.keep, error) &&
                 attacher_load(&tracee, error);
    tracee_close(&tracee);
    return ready;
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
    struct attach_request request = {.despite_seccomp =
                                         g_strv_contains((const char **)words, "despite-seccomp"),
                                     .tree = g_strv_contains((const char **)words, "tree")};
    attacher_drive(options, request);
    hold_signals();
    if (!prepare(options, output, request.despite_seccomp, &error)) {
        print_message("%s", error->message);
        trace_output_discard(options->output);
        return STATUS_CANNOT_TRACE;
    }
    bool traced = recorder_run(options, -1) == 0;
    attacher_detach();
    if (!traced)
        return STATUS_CANNOT_TRACE;
    trace_output_announce(options->output);
    return STATUS_OK;
}
