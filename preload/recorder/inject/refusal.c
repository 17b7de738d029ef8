#include "preload/recorder/inject/refusal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/seccomp.h>
#include <unistd.h>

#include "common/base/error.h"
#include "preload/wire/executable.h"

#define INSTEAD "`fragtrace inspect --heap` changes nothing in it"

/* A filter may kill the process for a call of the shim's. As many filters as this process has are
 * taken to be the same ones, as in one container. */
static bool has_own_filter(const GString *status)
{
    uint64_t mode = number_after(status, "\nSeccomp:");
    uint64_t filters = number_after(status, "\nSeccomp_filters:");
    return mode == SECCOMP_MODE_STRICT ||
           (mode == SECCOMP_MODE_FILTER &&
            (filters == UNKNOWN ||
             filters != read_number_at(AT_FDCWD, "/proc/self/status", "\nSeccomp_filters:")));
}

static char *thread_objection(const GString *status, bool despite_seccomp)
{
    uint64_t tracer = number_after(status, "\nTracerPid:");
    if (tracer != 0 && tracer != UNKNOWN)
        return g_strdup_printf("process %" PRIu64 " is tracing it; detach that debugger first",
                               tracer);
    if (strstr(status->str, "\nState:\tT") != NULL)
        return g_strdup("it is suspended; continue it with `kill -CONT`. " INSTEAD);
    if (strstr(status->str, "_features:\tshstk") != NULL)
        return g_strdup("it has a shadow stack, which forbids an injected call; start it under "
                        "`fragtrace record`. " INSTEAD);
    if (number_after(status, "\nSeccomp:") == SECCOMP_MODE_STRICT ||
        (!despite_seccomp && has_own_filter(status)))
        return g_strdup("it has a seccomp filter, which may kill it for a system call of the "
                        "shim's; if the filter only refuses calls, as Docker's does, add "
                        "--despite-seccomp. " INSTEAD);
    return NULL;
}

static char *threads_objection(const struct tracee *tracee, bool despite_seccomp)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", tracee->pid);
    g_autoptr(GDir) tasks = g_dir_open(path, 0, NULL);
    char *objection = NULL;
    for (const char *id; objection == NULL && tasks != NULL && (id = g_dir_read_name(tasks));) {
        g_autofree char *name = g_build_filename("task", id, "status", NULL);
        g_autoptr(GString) status = read_file_at(tracee->proc.folder, name);
        objection = status != NULL ? thread_objection(status, despite_seccomp) : NULL;
    }
    return objection;
}

static const char *program_objection(const struct tracee *tracee)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/exe", tracee->pid);
    if (read_number_at(tracee->proc.folder, "status", "\nTgid:") != (uint64_t)tracee->pid)
        return "that is the id of a thread; give its process's";
    if (tracee->map->regions[tracee->map->count - 1].end <= UINT32_MAX)
        return "it is a 32-bit program; start it under `fragtrace record`. " INSTEAD;
    if (executable_probe(AT_FDCWD, path).kind == EXECUTABLE_STATIC && tracee->loader.code.end == 0)
        return "it is statically linked, so it cannot load the shim; link it dynamically, or use "
               "`fragtrace inspect`";
    if (tracee->libc.code.end == 0 || tracee->loader.code.end == 0)
        return "it does not use glibc, or is still starting; try again, or use `fragtrace inspect`";
    if (tracee->shim.code.end != 0 && tracee->state.version == 0)
        return "it was started with the shim, as by `fragtrace record`; read that trace. " INSTEAD;
    if (tracee->shim.code.end != 0 && tracee->state.version != ATTACH_VERSION)
        return "it has the shim of another release of fragtrace; attach with that release";
    return NULL;
}

bool check_attachable(const struct tracee *tracee, bool despite_seccomp, GError **error)
{
    g_autofree char *objection = g_strdup(program_objection(tracee));
    if (objection == NULL)
        objection = threads_objection(tracee, despite_seccomp);
    return objection == NULL ||
           fail(error, "cannot attach to process %d: %s", tracee->pid, objection);
}
