#include "preload/recorder/launch/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "preload/recorder/launch/command.h"
#include "preload/recorder/launch/relay.h"
#include "preload/recorder/launch/trace_output.h"
#include "preload/recorder/serve/recorder.h"
#include "preload/wire/environment.h"
#include "preload/wire/join.h"
#include "preload/wire/listener.h"

struct launcher {
    struct command command;
    pid_t child, recorder;
    struct relay relay;
};

static _Noreturn void become_command(const struct launcher *launcher, const char *session,
                                     int ready[2])
{
    char byte;
    close(ready[1]);
    if (read(ready[0], &byte, 1) != 1)
        _exit(STATUS_CANNOT_TRACE);
    const struct command *command = &launcher->command;
    char *assignment = g_strconcat(SESSION_VARIABLE "=", session, NULL);
    char **environment = environment_build(g_malloc(environment_bytes(environ, command->shim)),
                                           environ, command->shim, assignment);
    relay_restore(&launcher->relay);
    execvpe(command->path, command->arguments, environment);
    int error = errno;
    print_message("cannot run %s: %s; check the file and its first line", command->path,
                  g_strerror(error));
    _exit(error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

/* The child waits on `ready`, and gives up if that is closed without a byte. */
static void start_recorder(struct launcher *launcher, struct recording_options *options, int ready)
{
    g_autoptr(GError) error = NULL;
    options->trace_fd = trace_output_create(options->path, &error);
    if (options->trace_fd < 0) {
        print_message("%s", error->message);
        return;
    }
    launcher->recorder = fork();
    if (launcher->recorder == 0) {
        setsid();
        _exit(recorder_run(options, ready));
    }
    if (launcher->recorder < 0)
        print_message("cannot start the recorder: %s; check the limit on processes",
                      g_strerror(errno));
}

/* Returns whether it finished its work. */
static bool await_recorder(const struct launcher *launcher, const char *path)
{
    for (;;) {
        int status = 0;
        if (waitpid(launcher->recorder, &status, WNOHANG | WUNTRACED) == 0) {
            int number = relay_next_signal(NULL);
            if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT)
                kill(launcher->recorder, SIGTERM);
        } else if (WIFSTOPPED(status)) {
            kill(launcher->recorder, SIGCONT);
        } else {
            if (WIFSIGNALED(status))
                print_message(
                    "the recorder died (%s); the program ran on untraced and %s is incomplete",
                    g_strsignal(WTERMSIG(status)), path);
            return status == 0;
        }
    }
}

/* A reader of the command's output must see its end when the command closes it. */
static void release_descriptors(void)
{
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);
}

static int run(struct launcher *launcher, struct recording_options *options, const char *output)
{
    static char session[TRACE_SESSION_BYTES];
    int ready[2];
    options->session = session;
    options->listener = listener_open(session);
    if (options->listener < 0)
        errno = -options->listener;
    relay_prepare(&launcher->relay);
    if (options->listener < 0 || pipe2(ready, O_CLOEXEC) != 0 || (launcher->child = fork()) < 0) {
        print_message("cannot start tracing: %s; check the limits on processes and open files",
                      g_strerror(errno));
        return STATUS_CANNOT_TRACE;
    }
    if (launcher->child == 0)
        become_command(launcher, session, ready);

    g_autofree char *path = trace_output_name(output, launcher->child);
    options->path = path;
    options->root_pid = launcher->child;
    start_recorder(launcher, options, fcntl(ready[1], F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    close(ready[1]);
    release_descriptors();
    prctl(PR_SET_NAME, "fragtrace");
    int status = relay_until_exit(launcher->child);
    if (launcher->recorder > 0 && await_recorder(launcher, path) &&
        (output[0] == '\0' || isatty(STDERR_FILENO))) {
        g_autofree char *quoted = text_for_shell(path);
        print_message("wrote %s; next: fragtrace report %s", path, quoted);
    }
    waitpid(launcher->child, NULL, 0);
    return status;
}

int launch(struct recording_options *options, const char *output, char **arguments)
{
    struct launcher launcher = {0};
    options->launched = true;
    int status = command_prepare(&launcher.command, arguments);
    if (status == 0)
        status = run(&launcher, options, output);
    command_clear(&launcher.command);
    return status;
}
