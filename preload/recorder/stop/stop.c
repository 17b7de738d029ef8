#include "preload/recorder/stop/stop.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/error.h"
#include "preload/recorder/stop/registers.h"

enum { PATIENCE_US = 2000000, FIRST_PAUSE_US = 10, LONGEST_PAUSE_US = 5000 };

struct stop {
    pid_t pid;
    stopped_work *work;
    void *context;
    GError **error;
    GHashTable *seen; /* thread ids */
    GArray *threads;
    int64_t deadline_us;
    bool done;
};

static char *refusal(const struct proc *proc, const GString *status, int cause)
{
    uint64_t tracer = number_after(status, "\nTracerPid:");
    uint64_t scope = read_number_at(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", "");
    struct stat file;
    if (status == NULL || cause == ESRCH || cause == ENOENT)
        return g_strdup("it has exited; name a running program");
    if (cause == EPERM && tracer != 0 && tracer != UNKNOWN)
        return g_strdup_printf("process %" PRIu64 " is tracing it; detach that debugger first",
                               tracer);
    if (scope == 3)
        return g_strdup("kernel.yama.ptrace_scope is 3, which forbids all tracing until the "
                        "machine restarts; use 'fragtrace record', or a core file");
    if (geteuid() != 0 && number_after(status, "\nUid:") != geteuid())
        return g_strdup("it belongs to another user; run as that user, or as root");
    if (geteuid() != 0 && fstatat(proc->folder, "mem", &file, 0) == 0 && file.st_uid != geteuid())
        return g_strdup("it has changed user or made itself undumpable; run as root");
    if (geteuid() != 0 && (scope == 1 || scope == 2))
        return g_strdup_printf("kernel.yama.ptrace_scope is %" PRIu64 "; run as root", scope);
    return g_strdup_printf("%s; a container's seccomp profile, a security module or the lack of "
                           "CAP_SYS_PTRACE forbids it, so grant that or run from the host",
                           g_strerror(cause));
}

static bool fail_to_trace(const struct proc *proc, const char *action, int cause, GError **error)
{
    g_autoptr(GString) status = read_file_at(proc->folder, "status");
    g_autofree char *reason = refusal(proc, status, cause);
    if (status == NULL)
        return fail(error, "cannot %s the process: %s", action, reason);
    return fail(error, "cannot %s process %" PRIu64 ": %s", action, number_after(status, "\nTgid:"),
                reason);
}

bool check_memory_open(const struct proc *proc, GError **error)
{
    return proc->mem >= 0 || fail_to_trace(proc, "read the memory of", EACCES, error);
}

static bool refused(pid_t id, int cause, GError **error)
{
    struct proc proc;
    proc_open(&proc, id);
    fail_to_trace(&proc, "stop", cause, error);
    proc_close(&proc);
    return false;
}

/* A first thread that has exited stays listed, and can be neither traced nor waited for. */
static bool has_exited(pid_t id)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/statm", id);
    uint64_t pages = read_number_at(AT_FDCWD, path, "");
    return pages == 0 || pages == UNKNOWN;
}

static bool await_stop(struct stop *stop, pid_t id)
{
    for (gulong pause_us = FIRST_PAUSE_US;; pause_us = MIN(2 * pause_us, LONGEST_PAUSE_US)) {
        int status = 0;
        pid_t changed = waitpid(id, &status, __WALL | WNOHANG);
        if (changed < 0 || (changed > 0 && !WIFSTOPPED(status)))
            return true;
        if (changed > 0 && status >> 16 == PTRACE_EVENT_STOP)
            break;
        if (changed > 0) { /* A signal came first: pass it on, and stop before its handler. */
            ptrace(PTRACE_INTERRUPT, id, 0L, 0L);
            ptrace(PTRACE_CONT, id, 0L, (long)WSTOPSIG(status));
        } else if (pause_us == LONGEST_PAUSE_US && has_exited(id)) {
            return true;
        }
        if (g_get_monotonic_time() > stop->deadline_us)
            return fail(stop->error,
                        "cannot stop process %d: its thread %d is waiting in the kernel, as for a "
                        "disk or after vfork; try again",
                        stop->pid, id);
        g_usleep(pause_us);
    }
    struct thread_registers thread;
    if (registers_of_stopped(id, &thread))
        g_array_append_val(stop->threads, thread);
    return true;
}

/* Stops the threads that are listed now and were not before. */
static bool stop_new_threads(struct stop *stop)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", stop->pid);
    g_autoptr(GDir) tasks = g_dir_open(path, 0, NULL);
    g_autoptr(GArray) seized = g_array_new(FALSE, FALSE, sizeof(pid_t));
    bool fine = true;
    for (const char *name; fine && tasks != NULL && (name = g_dir_read_name(tasks)) != NULL;) {
        pid_t id = (pid_t)strtol(name, NULL, 10);
        if (!g_hash_table_add(stop->seen, GINT_TO_POINTER(id)))
            continue;
        if (ptrace(PTRACE_SEIZE, id, 0L, 0L) == 0) {
            ptrace(PTRACE_INTERRUPT, id, 0L, 0L);
            g_array_append_val(seized, id);
        } else {
            int cause = errno;
            fine = has_exited(id) || refused(id, cause, stop->error);
        }
    }
    for (size_t i = 0; i < seized->len; i++)
        fine &= await_stop(stop, g_array_index(seized, pid_t, i));
    return fine;
}

/* A thread that never stopped cannot be detached from, except by the end of its tracer. */
static void *trace(void *argument)
{
    struct stop *stop = argument;
    bool fine = true;
    for (guint known = G_MAXUINT; fine && known != g_hash_table_size(stop->seen);) {
        known = g_hash_table_size(stop->seen);
        fine = stop_new_threads(stop);
    }
    if (fine && stop->threads->len == 0)
        fine = refused(stop->pid, ESRCH, stop->error);
    stop->done = fine && stop->work(stop->threads, stop->context, stop->error);
    for (size_t i = 0; i < stop->threads->len; i++)
        ptrace(PTRACE_DETACH, g_array_index(stop->threads, struct thread_registers, i).id, 0L, 0L);
    return NULL;
}

bool while_stopped(pid_t pid, stopped_work *work, void *context, GError **error)
{
    if (read_number_at(AT_FDCWD, "/proc/self/stat", "") != (uint64_t)getpid())
        return fail(error,
                    "cannot stop process %d: /proc belongs to another pid namespace; mount "
                    "this one's there",
                    pid);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(struct thread_registers));
    struct stop stop = {
        pid, work, context, error, seen, threads, g_get_monotonic_time() + PATIENCE_US, false};
    GThread *tracer = g_thread_try_new("tracer", trace, &stop, error);
    if (tracer != NULL)
        g_thread_join(tracer);
    return stop.done;
}
