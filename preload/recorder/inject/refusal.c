#include "preload/recorder/inject/refusal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/syscall.h>

#include "common/base/error.h"
#include "preload/recorder/stop/filters.h"
#include "preload/recorder/stop/stop.h"
#include "preload/wire/executable.h"
#include "preload/wire/system_calls.h"

#define INSTEAD "`fragtrace inspect --heap` changes nothing in it"
#define NUMBER(name) SYS_##name,
#define NAME(name) #name,

enum { ADDRESS_ROOM_BYTES = 8 << 20 }; /* for the shim and its first rings */

static bool check_thread(const GString *status, GError **error)
{
    uint64_t tracer = number_after(status, "\nTracerPid:");
    if (tracer != 0 && tracer != UNKNOWN)
        return fail(error, "process %" PRIu64 " is tracing it; detach that debugger first", tracer);
    if (strstr(status->str, "\nState:\tT") != NULL)
        return fail(error, "it is suspended; continue it with `kill -CONT`");
    return strstr(status->str, "_features:\tshstk") == NULL ||
           fail(error, "it has a shadow stack, which forbids a call from outside");
}

/* Also finds whether any has a seccomp filter. */
static bool check_threads(const struct tracee *tracee, bool *filtered, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", tracee->pid);
    g_autoptr(GDir) tasks = g_dir_open(path, 0, NULL);
    for (const char *id; tasks != NULL && (id = g_dir_read_name(tasks)) != NULL;) {
        g_autofree char *name = g_build_filename(path, id, "status", NULL);
        g_autoptr(GString) status = read_file_at(AT_FDCWD, name);
        if (status != NULL && !check_thread(status, error))
            return false;
        *filtered |= status != NULL && strstr(status->str, "\nSeccomp:\t0") == NULL;
    }
    return true;
}

static bool check_program(const struct tracee *tracee, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/exe", tracee->pid);
    if (read_number_at(tracee->proc.folder, "status", "\nTgid:") != (uint64_t)tracee->pid)
        return fail(error, "that is the id of a thread; give its process's");
    if (tracee->map->regions[tracee->map->count - 1].end <= UINT32_MAX)
        return fail(error, "it is a 32-bit program");
    if (executable_probe(AT_FDCWD, path).kind == EXECUTABLE_STATIC && tracee->loader.code.end == 0)
        return fail(error, "it is statically linked");
    return (tracee->libc.code.end != 0 && tracee->loader.code.end != 0) ||
           fail(error, "it does not use glibc, or is still starting");
}

static bool check_verdict(enum filter_verdict verdict, const char *call, GError **error)
{
    if (verdict == FILTER_UNREADABLE)
        return fail(error, "it has a seccomp filter that may kill it, which only root, outside any "
                           "container or sandbox, can read");
    return verdict == FILTER_HARMLESS || fail(error, "its seccomp filter %s kill it for calling %s",
                                              verdict == FILTER_KILLS ? "would" : "may", call);
}

bool check_can_lend_thread(const struct tracee *tracee, GError **error)
{
    return check_program(tracee, error) && check_threads(tracee, &(bool){false}, error);
}

bool check_allocator_may_run(pid_t id, GError **error)
{
    static const int calls[] = {BORROWED_CALLS(NUMBER) ALLOCATOR_CALLS(NUMBER)};
    static const char *const names[] = {BORROWED_CALLS(NAME) ALLOCATOR_CALLS(NAME)};
    size_t culprit = 0;
    enum filter_verdict verdict = filters_judge(id, calls, G_N_ELEMENTS(calls), &culprit);
    return check_verdict(verdict, names[culprit], error);
}

struct judgement {
    enum filter_verdict verdict;
    const char *call;
};

/* The shim runs on every thread, and each may have filters of its own. */
static bool judge_filters(GArray *threads, void *context, GError **error)
{
    static const int calls[] = {ATTACH_CALLS(NUMBER)};
    static const char *const names[] = {ATTACH_CALLS(NAME)};
    struct judgement *worst = context;
    (void)error;
    for (size_t i = 0, culprit = 0; i < threads->len; i++) {
        pid_t id = g_array_index(threads, struct thread_registers, i).id;
        enum filter_verdict verdict = filters_judge(id, calls, G_N_ELEMENTS(calls), &culprit);
        if (verdict > worst->verdict)
            *worst = (struct judgement){verdict, names[culprit]};
    }
    return true;
}

static bool check_shim(const struct tracee *tracee, GError **error)
{
    uint64_t used_bytes = read_number_at(tracee->proc.folder, "status", "\nVmSize:") << 10;
    if (tracee->shim.code.end == 0)
        return used_bytes + ADDRESS_ROOM_BYTES <= proc_limits(&tracee->proc).address_bytes ||
               fail(error, "it is within 8 MiB of its limit on address space; raise that with "
                           "prlimit. " INSTEAD);
    if (tracee->state.version == 0)
        return fail(error, "it was started with the shim, as by `fragtrace record`; read that "
                           "trace. " INSTEAD);
    return tracee->state.version == ATTACH_VERSION ||
           fail(error, "it has the shim of another release of fragtrace; attach with that release");
}

static bool refuse(const struct tracee *tracee, const GError *cause, const char *remedy,
                   GError **error)
{
    return fail(error, "cannot attach to process %d: %s%s", tracee->pid, cause->message, remedy);
}

bool check_attachable(const struct tracee *tracee, bool despite_seccomp, GError **error)
{
    g_autoptr(GError) cause = NULL;
    struct judgement worst = {FILTER_HARMLESS, NULL};
    bool filtered = false;
    if (!check_program(tracee, &cause))
        return refuse(tracee, cause,
                      ". `fragtrace record` can start most such programs, and `fragtrace inspect` "
                      "looks at any that runs",
                      error);
    if (!check_shim(tracee, &cause))
        return refuse(tracee, cause, "", error);
    if (!check_threads(tracee, &filtered, &cause))
        return refuse(tracee, cause, ". " INSTEAD, error);
    if (filtered && !while_stopped(tracee->pid, judge_filters, &worst, error))
        return false;
    if ((despite_seccomp && worst.verdict != FILTER_KILLS) ||
        check_verdict(worst.verdict, worst.call, &cause))
        return true;
    return refuse(tracee, cause,
                  worst.verdict == FILTER_KILLS
                      ? ". " INSTEAD
                      : "; if you know that it does not, add --despite-seccomp. " INSTEAD,
                  error);
}
