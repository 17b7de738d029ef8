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
#include "preload/recorder/stop/mend.h"
#include "preload/recorder/stop/registers.h"
#include "preload/recorder/stop/tracer.h"
#include "preload/wire/arch/cpu.h"
#include "preload/wire/arch/machine.h"
#include "preload/wire/executable.h"

enum { PATIENCE_US = 2000000, FIRST_PAUSE_US = 10, LONGEST_PAUSE_US = 1000 };

struct stop {
    pid_t pid;
    stopped_work *work;
    void *context;
    GError *error;
    GHashTable *seen; /* thread ids */
    GArray *threads;
    struct mender *mender;
    int64_t began_us;
    bool done, forbidden;
};

static _Thread_local struct stop *current;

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

bool stop_await(pid_t id, int resume, int64_t deadline_us)
{
    for (gulong pause_us = FIRST_PAUSE_US;; pause_us = MIN(2 * pause_us, LONGEST_PAUSE_US)) {
        int status = 0;
        pid_t changed = waitpid(id, &status, __WALL | WNOHANG);
        if (changed < 0 || (changed > 0 && !WIFSTOPPED(status)))
            return false;
        if (changed > 0 &&
            (status >> 16 == PTRACE_EVENT_STOP || WSTOPSIG(status) == (SIGTRAP | 0x80)))
            return true;
        if (changed > 0 && resume == PTRACE_CONT) /* the signal's stop used up the interruption */
            ptrace(PTRACE_INTERRUPT, id, 0L, 0L);
        if (changed > 0)
            ptrace(resume, id, 0L, (long)WSTOPSIG(status));
        if (g_get_monotonic_time() > deadline_us ||
            (changed == 0 && pause_us == LONGEST_PAUSE_US && has_exited(id)))
            return false;
        tracer_pause(pause_us);
    }
}

/* For a thread that has been interrupted. */
static bool take_thread(pid_t id, struct thread_registers *thread, int64_t deadline_us)
{
    if (!stop_await(id, PTRACE_CONT, deadline_us) || !registers_of_stopped(id, thread))
        return false;
    mender_mend(current->mender, id);
    return true;
}

static bool add_thread(struct stop *stop, pid_t id)
{
    struct thread_registers thread;
    int64_t deadline_us = stop->began_us + PATIENCE_US;
    if (take_thread(id, &thread, deadline_us))
        g_array_append_val(stop->threads, thread);
    else if (g_get_monotonic_time() > deadline_us && !has_exited(id))
        return fail(&stop->error,
                    "cannot stop process %d: its thread %d is waiting in the kernel, as for a disk "
                    "or after vfork; try again",
                    stop->pid, id);
    return true;
}

/* The threads that are listed now and were not before. */
static GArray *new_threads(struct stop *stop)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", stop->pid);
    g_autoptr(GDir) tasks = g_dir_open(path, 0, NULL);
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    for (const char *name; tasks != NULL && (name = g_dir_read_name(tasks)) != NULL;) {
        pid_t id = (pid_t)strtol(name, NULL, 10);
        if (g_hash_table_add(stop->seen, GINT_TO_POINTER(id)))
            g_array_append_val(ids, id);
    }
    return ids;
}

static bool observe_threads(struct stop *stop, const pid_t *ids, size_t count)
{
    int64_t deadline_us = g_get_monotonic_time() + PATIENCE_US;
    for (size_t i = 0; i < count; i++) {
        for (; !mender_observe(stop->mender, ids[i]); g_usleep(LONGEST_PAUSE_US))
            if (g_get_monotonic_time() > deadline_us)
                return fail(&stop->error,
                            "cannot stop process %d: its thread %d waits to send or receive, and "
                            "in a 32-bit program a stop would cut that short; try again",
                            stop->pid, ids[i]);
    }
    return true;
}

static bool stop_new_threads(struct stop *stop)
{
    g_autoptr(GArray) listed = new_threads(stop);
    pid_t *ids = (pid_t *)(void *)listed->data;
    size_t seized = 0;
    bool fine = observe_threads(stop, ids, listed->len);
    if (stop->began_us == 0)
        stop->began_us = g_get_monotonic_time();
    tracer_begin_step();
    for (size_t i = 0; fine && i < listed->len; i++) {
        if (ptrace(PTRACE_SEIZE, ids[i], 0L, 0L) == 0) {
            ptrace(PTRACE_INTERRUPT, ids[i], 0L, 0L);
            ids[seized++] = ids[i];
        } else {
            int cause = errno;
            fine = has_exited(ids[i]) || refused(ids[i], cause, &stop->error);
            stop->forbidden = !fine && seized + stop->threads->len == 0;
        }
    }
    for (size_t i = 0; i < seized; i++)
        fine &= add_thread(stop, ids[i]);
    tracer_end_step();
    return fine;
}

int64_t stop_length_ns(void)
{
    return (g_get_monotonic_time() - current->began_us) * 1000;
}

bool stop_run_briefly(const GPtrArray *threads, gulong run_us)
{
    struct thread_registers **each = (struct thread_registers **)threads->pdata;
    bool stopped = true;
    for (size_t i = 0; i < threads->len; i++)
        ptrace(PTRACE_CONT, each[i]->id, 0L, 0L);
    tracer_begin_step();
    g_usleep(run_us);
    for (size_t i = 0; i < threads->len; i++)
        ptrace(PTRACE_INTERRUPT, each[i]->id, 0L, 0L);
    int64_t deadline_us = g_get_monotonic_time() + PATIENCE_US;
    for (size_t i = 0; i < threads->len; i++)
        stopped &= take_thread(each[i]->id, each[i], deadline_us);
    tracer_end_step();
    return stopped;
}

void stop_release_others(pid_t kept)
{
    for (size_t i = 0; i < current->threads->len; i++) {
        pid_t id = g_array_index(current->threads, struct thread_registers, i).id;
        if (id != kept)
            ptrace(PTRACE_DETACH, id, 0L, 0L);
    }
}

static bool trace(void *argument)
{
    struct stop *stop = current = argument;
    bool fine = true;
    g_hash_table_remove_all(stop->seen);
    g_clear_error(&stop->error);
    for (guint known = G_MAXUINT; fine && known != g_hash_table_size(stop->seen);) {
        known = g_hash_table_size(stop->seen);
        fine = stop_new_threads(stop);
    }
    if (fine && stop->threads->len == 0)
        fine = refused(stop->pid, ESRCH, &stop->error);
    stop->done = fine && stop->work(stop->threads, stop->context, &stop->error);
    stop_release_others(0);
    return !stop->forbidden;
}

bool while_stopped(pid_t pid, stopped_work *work, void *context, GError **error)
{
    if (read_number_at(AT_FDCWD, "/proc/self/stat", "") != (uint64_t)getpid())
        return fail(error,
                    "cannot stop process %d: /proc belongs to another pid namespace; mount "
                    "this one's there",
                    pid);
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
    bool is_narrow = executable_probe(AT_FDCWD, program).pointer_bytes == 4;
    if (is_narrow && CPU_MACHINE_32 == EM_NONE)
        return fail(error, "cannot stop process %d: " NARROW_UNSUPPORTED, pid);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(struct thread_registers));
    struct stop stop = {
        pid, work, context, .seen = seen, .threads = threads, mender_new(pid, is_narrow)};
    if (tracer_run(trace, &stop, error) && stop.error != NULL)
        fail(error, "%s", stop.error->message);
    g_clear_error(&stop.error);
    mender_free(stop.mender);
    return stop.done;
}
