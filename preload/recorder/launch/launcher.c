#include "preload/recorder/launch/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/trace/control.h"
#include "preload/recorder/launch/command.h"
#include "preload/recorder/launch/relay.h"
#include "preload/recorder/launch/supervisor.h"
#include "preload/recorder/serve/recorder.h"
#include "preload/wire/listener.h"

enum {
    GRACE_MS = 1000, /* for workers to follow a server that has ended */
    FLUSH_TIMEOUT_MS = 10000,
};

struct launcher {
    struct recording_options *options;
    const char *output;
    enum supervisor supervisor;
    struct command command;
    struct relay relay;
    int ready[2];          /* the recorder writes a byte once the command can join */
    bool leaves_recording; /* it goes on after this process */
};

static int fail_to_start(void)
{
    print_message("cannot start tracing: %s; check the limits on processes and open files",
                  g_strerror(errno));
    return STATUS_CANNOT_TRACE;
}

/* A service must come back after a restart even if the last trace has filled the disk. */
static _Noreturn void become_command(const struct launcher *launcher)
{
    char byte;
    close(launcher->ready[1]);
    bool traced = read(launcher->ready[0], &byte, 1) == 1;
    if (!traced && launcher->supervisor == SUPERVISOR_NONE)
        _exit(STATUS_CANNOT_TRACE);
    if (!traced)
        print_message("%s runs untraced", launcher->command.path);
    relay_restore(&launcher->relay);
    command_become(&launcher->command, traced ? launcher->options->session : NULL);
}

static bool open_trace(const struct launcher *launcher, pid_t root_pid)
{
    struct recording_options *options = launcher->options;
    g_autoptr(GError) error = NULL;
    options->root_pid = root_pid;
    if (trace_output_open(options->output, launcher->output, root_pid, options->settings.keep,
                          &error))
        return true;
    print_message("%s", error->message);
    return false;
}

static pid_t start_recorder(const struct launcher *launcher)
{
    pid_t recorder = fork();
    if (recorder == 0) {
        setsid();
        _exit(recorder_run(launcher->options,
                           fcntl(launcher->ready[1], F_DUPFD_CLOEXEC, STDERR_FILENO + 1)));
    }
    if (recorder < 0) {
        fail_to_start();
        trace_output_discard(launcher->options->output);
    }
    return recorder;
}

/* The recorder is orphaned at once, so that the command has no child that it did not make. */
static int run_in_place(struct launcher *launcher)
{
    if (!open_trace(launcher, getpid()))
        return STATUS_CANNOT_TRACE;
    pid_t go_between = fork();
    if (go_between == 0)
        _exit(start_recorder(launcher) < 0);
    if (go_between < 0) {
        fail_to_start();
        trace_output_discard(launcher->options->output);
    } else {
        waitpid(go_between, NULL, 0);
    }
    become_command(launcher);
}

/* A reader of the command's output must see its end when the command closes it. */
static void release_descriptors(void)
{
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);
}

/* Descendants are awaited only where nobody is waiting to restart or stop a service. After Ctrl-C
 * they are ending too. A unit whose command exits with 0 may have made itself a daemon. */
static void end_recording(struct launcher *launcher, int status)
{
    struct relay *relay = &launcher->relay;
    const struct trace_output *trace = launcher->options->output;
    if (launcher->supervisor == SUPERVISOR_OF_UNIT && status == 0 && !relay->terminated) {
        struct control_reply reply;
        control_call(launcher->options->session, &(struct control_request){.kind = CONTROL_FLUSH},
                     &reply, FLUSH_TIMEOUT_MS);
        launcher->leaves_recording = true;
        return;
    }
    bool is_due = launcher->supervisor != SUPERVISOR_NONE || relay->terminated ||
                  (WIFSIGNALED(status) && WTERMSIG(status) != SIGINT);
    int ending = relay_await_recorder(relay, is_due ? GRACE_MS : -1);
    if (WIFSIGNALED(ending))
        print_message("the recorder died (%s); the program ran on untraced and %s is incomplete",
                      g_strsignal(WTERMSIG(ending)), trace->name);
    else if (ending == 0 && (launcher->output[0] == '\0' || isatty(STDERR_FILENO)))
        trace_output_announce(trace);
}

/* Returns how the command ended, as wait() gives it. */
static int run_as_parent(struct launcher *launcher)
{
    struct relay *relay = &launcher->relay;
    pid_t parent = getpid();
    if ((relay->command = fork()) < 0)
        return W_EXITCODE(fail_to_start(), 0);
    if (relay->command == 0) {
        supervisor_readdress(parent);
        become_command(launcher);
    }
    if (!open_trace(launcher, relay->command)) {
        kill(relay->command, SIGKILL);
        waitpid(relay->command, NULL, 0);
        return W_EXITCODE(STATUS_CANNOT_TRACE, 0);
    }
    bool recording = (relay->recorder = start_recorder(launcher)) > 0;
    close(launcher->ready[1]);
    release_descriptors();
    prctl(PR_SET_NAME, "fragtrace");
    relay->parent_signals_all = launcher->supervisor == SUPERVISOR_OF_UNIT;
    int status = relay_until_exit(relay);
    if (recording)
        end_recording(launcher, status);
    waitpid(relay->command, NULL, 0);
    return status;
}

/* Returns likewise. */
static int run(struct launcher *launcher)
{
    static char session[TRACE_SESSION_BYTES];
    struct recording_options *options = launcher->options;
    options->launched = true;
    options->supervised = launcher->supervisor != SUPERVISOR_NONE;
    options->session = session;
    options->listener = listener_open(session);
    if (options->listener < 0)
        errno = -options->listener;
    relay_prepare(&launcher->relay);
    if (options->listener < 0 || pipe2(launcher->ready, O_CLOEXEC) != 0)
        return W_EXITCODE(fail_to_start(), 0);
    return launcher->supervisor == SUPERVISOR_OF_PID ? W_EXITCODE(run_in_place(launcher), 0)
                                                     : run_as_parent(launcher);
}

int launch(struct recording_options *options, const char *output, char **arguments)
{
    struct launcher launcher = {options, output, .supervisor = supervisor_find()};
    int refusal = command_prepare(&launcher.command, arguments);
    int status = refusal != 0 ? W_EXITCODE(refusal, 0) : run(&launcher);
    if (!launcher.leaves_recording)
        command_remove_link(&launcher.command);
    command_clear(&launcher.command);
    return relay_end_likewise(status);
}
