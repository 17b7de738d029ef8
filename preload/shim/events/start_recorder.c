#include "preload/shim/events/start_recorder.h"

#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "preload/shim/events/install.h"
#include "preload/shim/events/tell.h"
#include "preload/wire/join.h"
#include "preload/wire/listener.h"
#include "preload/wire/sys.h"

static _Noreturn void leave(int status)
{
    for (;;)
        SYS(exit_group, status);
}

static _Noreturn void become_recorder(int listener, const char *output, const char *name)
{
    const char *arguments[] = {install_recorder(), "serve", name, output, NULL};
    const char *no_environment[] = {NULL};
    if (listener == RECORDER_LISTENER_FD)
        SYS(fcntl, listener, F_SETFD, 0);
    else
        SYS(dup3, listener, RECORDER_LISTENER_FD, 0);
    SYS(execve, arguments[0], arguments, no_environment);
    tell("cannot run " RECORDER_FILE " from the folder fragtrace/ beside the shim; keep the "
         "installed tree together. The program runs untraced");
    leave(1);
}

/* Orphans go to the nearest subreaper or to PID 1. If that is the program itself, this go-between
 * stays as the recorder's parent: it sends no signal on exit, which hides it from wait(). */
static _Noreturn void go_between(int listener, const char *output, const char *name, bool stay)
{
    SYS(setsid, 0);
    long recorder = SYS(clone, SIGCHLD, 0);
    if (recorder == 0)
        become_recorder(listener, output, name);
    if (stay) {
        SYS(close_range, 0, UINT_MAX, 0);
        while (SYS(wait4, recorder, NULL, 0, NULL) == -EINTR)
            continue;
    }
    leave(0);
}

bool start_recorder(const char *output, char *name)
{
    int listener = listener_open(name);
    if (listener < 0) {
        tell("cannot open a Unix socket for the recorder; the program runs untraced");
        return false;
    }
    int subreaper = 0;
    SYS(prctl, PR_GET_CHILD_SUBREAPER, &subreaper);
    bool stay = subreaper || SYS(getpid, 0) == 1;
    long child = SYS(clone, 0, 0);
    if (child == 0)
        go_between(listener, output, name, stay);
    SYS(close, listener);
    if (sys_failed(child)) {
        tell("cannot start a process for the recorder; the program runs untraced");
        return false;
    }
    while (!stay && SYS(wait4, child, NULL, __WCLONE, NULL) == -EINTR)
        continue;
    return true;
}
