#include "preload/recorder/stop/tracer.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STACK_BYTES = 1 << 20,
    SEARCHED_DESCRIPTORS = 1024,
    ORPHANED = SIGUSR1,
    GRACE_SECONDS = 2, /* the step may wait for a lock of the dead caller's */
};

struct job {
    bool (*run)(void *);
    void *context;
    pid_t caller;
    bool allowed;
};

/* The tracer has the thread-local variables of its caller, which sleeps meanwhile. */
static _Thread_local volatile sig_atomic_t open_steps, orphaned, in_process;

/* A shim that is joining would wait for an answer for as long as the caller's sockets are open. */
static void close_sockets(void)
{
    struct stat file;
    int saved_errno = errno;
    for (int fd = STDERR_FILENO + 1; fd < SEARCHED_DESCRIPTORS; fd++)
        if (fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode))
            close(fd);
    errno = saved_errno;
}

static void on_orphaned(int number)
{
    orphaned = number;
    if (open_steps == 0)
        _exit(0);
    close_sockets();
    alarm(GRACE_SECONDS);
}

/* On a thread, SIGCHLD is the caller's to take. */
void tracer_pause(gulong us)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    if (in_process)
        sigaddset(&awaited, SIGCHLD);
    sigtimedwait(&awaited, NULL, &(struct timespec){0, (long)us * 1000});
}

void tracer_begin_step(void)
{
    open_steps++;
}

void tracer_end_step(void)
{
    if (--open_steps == 0 && orphaned)
        _exit(0);
}

static int run_in_process(void *pointer)
{
    struct job *job = pointer;
    sigset_t held;
    sigfillset(&held);
    sigdelset(&held, ORPHANED);
    sigdelset(&held, SIGALRM);
    sigaction(ORPHANED, &(struct sigaction){.sa_handler = on_orphaned, .sa_flags = SA_RESTART},
              NULL);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &held, NULL);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, ORPHANED);
    in_process = true;
    if (getppid() == job->caller)
        job->allowed = job->run(job->context);
    in_process = false;
    return 0;
}

static void *run_on_thread(void *pointer)
{
    struct job *job = pointer;
    job->run(job->context);
    return NULL;
}

/* A tracer that ended in the middle of its job may have left the shared memory in any state. */
static void await_tracer(pid_t tracer)
{
    int status = 0;
    while (waitpid(tracer, &status, __WALL) < 0 && errno == EINTR)
        continue;
    if (WIFSIGNALED(status))
        raise(WTERMSIG(status));
    if (status != 0)
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

bool tracer_run(bool (*run)(void *), void *context, GError **error)
{
    struct job job = {run, context, getpid(), false};
    g_autofree char *stack = g_try_malloc(STACK_BYTES);
    pid_t tracer = stack != NULL ? clone(run_in_process, stack + STACK_BYTES,
                                         CLONE_VM | CLONE_FILES | CLONE_VFORK, &job)
                                 : -1;
    if (tracer > 0)
        await_tracer(tracer);
    if (job.allowed)
        return true;
    GThread *thread = g_thread_try_new("tracer", run_on_thread, &job, error);
    if (thread != NULL)
        g_thread_join(thread);
    return thread != NULL;
}
