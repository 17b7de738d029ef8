/* Finds the recording to join. For a bare LD_PRELOAD that means starting a recorder from inside the
 * program, which gets no SIGCHLD, no child that wait() can see, and no descriptor. */
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "preload/shim/elf/patch.h"
#include "preload/shim/events/session.h"
#include "preload/shim/events/warning.h"
#include "preload/shim/hooks/linked.h"
#include "preload/shim/start/startup.h"
#include "preload/wire/connection.h"
#include "preload/wire/environment.h"
#include "preload/wire/listener.h"
#include "preload/wire/sys.h"
#include "preload/wire/tree.h"

enum { MAX_SETTINGS = 16 };

/* The recorder's whole environment: fragtrace's own variables. */
static const char *settings[MAX_SETTINGS + 1];

static void collect_settings(char **environment)
{
    static const char prefix[] = "FRAGTRACE_";
    for (size_t count = 0; environment != NULL && *environment != NULL && count < MAX_SETTINGS;
         environment++)
        if (strncmp(*environment, prefix, sizeof prefix - 1) == 0)
            settings[count++] = *environment;
}

static _Noreturn void become_recorder(int listener, const char *const *arguments)
{
    if (listener == RECORDER_LISTENER_FD)
        SYS(fcntl, listener, F_SETFD, 0);
    else
        SYS(dup3, listener, RECORDER_LISTENER_FD, 0);
    SYS(execve, arguments[0], arguments, settings);
    warn_user("cannot run " RECORDER_FILE " from the folder fragtrace/ beside the shim; keep the "
              "installed tree together. The program runs untraced");
    sys_exit(1);
}

static void close_all(void)
{
    enum { SYS_CLOSE_RANGE = 436, MOST_TRIED = 1 << 16 }; /* Linux 5.9; older headers lack it */
    if (SYS_PADDED(SYS_CLOSE_RANGE, 0, UINT_MAX, 0, 0, 0, 0, 0) == 0)
        return;
    for (int fd = 0; fd < MOST_TRIED; fd++)
        SYS(close, fd);
}

/* Orphans go to PID 1. If that is the program itself, this go-between stays as the recorder's
 * parent: it sends no signal on exit, which hides it from any wait() without __WALL. */
static _Noreturn void go_between(int listener, const char *const *arguments, bool stay)
{
    SYS(setsid, 0);
    long recorder = SYS(clone, SIGCHLD, 0);
    if (recorder == 0)
        become_recorder(listener, arguments);
    if (stay) {
        close_all();
        while (SYS(wait4, recorder, NULL, 0, NULL) == -EINTR)
            continue;
    }
    sys_exit(0);
}

/* `output` is the trace's path, or "" for the default. Writes the session's name to `name`. On
 * return the socket accepts connections; a recorder that cannot write says why, and closes it. */
static bool start_recorder(const char *recorder, const char *output, char *name)
{
    int listener = listener_open(name);
    if (listener < 0) {
        warn_user("cannot open a Unix socket for the recorder; the program runs untraced");
        return false;
    }
    int subreaper = 0;
    SYS(prctl, PR_GET_CHILD_SUBREAPER, &subreaper);
    if (subreaper) /* or it would get the recorder back as an orphan */
        SYS(prctl, PR_SET_CHILD_SUBREAPER, 0);
    bool stay = SYS(getpid, 0) == 1;
    long child = SYS(clone, 0, 0);
    if (child == 0)
        go_between(listener, (const char *[]){recorder, "serve", name, output, NULL}, stay);
    SYS(close, listener);
    if (sys_failed(child))
        warn_user("cannot start a process for the recorder; the program runs untraced");
    while (!sys_failed(child) && !stay && SYS(wait4, child, NULL, __WCLONE, NULL) == -EINTR)
        continue;
    if (subreaper)
        SYS(prctl, PR_SET_CHILD_SUBREAPER, 1);
    return !sys_failed(child);
}

static void follow_linked_allocator(const char *name, struct join_request *description)
{
    connection_ask_plan(name, &linked_plan);
    if (linked_plan.summary.outcome == LINKED_NONE)
        return;
    patch_begin();
    linked_redirect(description);
    patch_end();
}

void join_recording(char **environment, const char *recorder, struct join_request *description)
{
    char name[TRACE_SESSION_BYTES + 1] = "";
    char **output = environment_find(environment, OUTPUT_VARIABLE);
    char **inherited = environment_find(environment, SESSION_VARIABLE);
    const char *origin = output != NULL ? *output : NULL;
    warning_prepare();
    collect_settings(environment);
    if (output == NULL && inherited != NULL)
        strncpy(name, *inherited + sizeof SESSION_VARIABLE, TRACE_SESSION_BYTES);
    else if (!start_recorder(recorder, origin != NULL ? origin + sizeof OUTPUT_VARIABLE : "", name))
        name[0] = '-';
    else if (inherited != NULL)
        *inherited = (char *)session_assignment();
    /* Descendants must join this recording, not start another over the same file. */
    if (output != NULL)
        *output = (char *)session_assignment();
    if (linked_is_possible())
        follow_linked_allocator(name, description);
    session_join(name, origin, description);
}
