#include "preload/recorder/inject/load.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/same_file.h"
#include "preload/recorder/inject/call.h"
#include "preload/recorder/inject/safe_point.h"

enum {
    JOIN_DESCRIPTORS = 3,
    AS_DLOPEN = INT32_MIN, /* glibc's __RTLD_DLOPEN */
    MESSAGE_BYTES = 400,
};

struct loading {
    struct tracee *tracee;
    const char *path;
    struct borrowed_thread thread;
    char message[MESSAGE_BYTES]; /* the loader's last */
};

/* Before glibc 2.34 libc has only its private form of dlopen, which leaves no message. */
static bool open_library(struct loading *loading, const char *path)
{
    g_autofree char *name = g_strconcat(ATTACH_PATH_PREFIX, path, NULL);
    const struct tracee *tracee = loading->tracee;
    struct borrowed_thread *thread = &loading->thread;
    uint64_t text = thread_text(thread, name), mode = RTLD_NOW | RTLD_NODELETE;
    if (text == 0)
        return false;
    if (thread_call_libc(thread, "dlopen", ARGUMENTS(text, mode)) != 0 ||
        thread_call_libc(thread, "__libc_dlopen_mode",
                         ARGUMENTS(text, mode | (uint32_t)AS_DLOPEN)) != 0)
        return true;
    uint64_t message = thread_call_libc(thread, "dlerror", ARGUMENTS(0));
    if (pread(tracee->memory, loading->message, MESSAGE_BYTES - 1, (off_t)message) <= 0)
        strcpy(loading->message, "dlopen failed");
    return false;
}

static bool fill_copy(const struct loading *loading, int descriptor, const char *path)
{
    g_autofree char *name = g_strdup_printf("fd/%d", descriptor);
    g_autofree char *bytes = NULL;
    size_t size = 0;
    int copy = openat(loading->tracee->proc.folder, name, O_WRONLY | O_CLOEXEC);
    if (copy < 0)
        return false;
    bool filled =
        g_file_get_contents(path, &bytes, &size, NULL) && write(copy, bytes, size) == (ssize_t)size;
    close(copy);
    return filled;
}

/* libc's close is a point of cancellation. */
static void close_there(struct borrowed_thread *thread, int descriptor)
{
    thread_call_libc(thread, "syscall", ARGUMENTS(SYS_close, descriptor));
}

static bool open_copy(struct loading *loading, const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    int descriptor = (int)thread_call_libc(
        &loading->thread, "syscall",
        ARGUMENTS(SYS_memfd_create, thread_text(&loading->thread, name), MFD_CLOEXEC));
    if (descriptor < 0 || loading->thread.lost)
        return false;
    g_autofree char *there = g_strdup_printf("/proc/self/fd/%d", descriptor);
    bool opened = fill_copy(loading, descriptor, path) && open_library(loading, there);
    close_there(&loading->thread, descriptor);
    return opened;
}

static bool sees_same_file(const struct tracee *tracee, const char *path)
{
    g_autofree char *in_root = g_strconcat("root", path, NULL);
    struct stat own, its;
    return stat(path, &own) == 0 && fstatat(tracee->proc.folder, in_root, &its, 0) == 0 &&
           is_same_file(&own, &its);
}

static bool open_shim(struct loading *loading)
{
    return (sees_same_file(loading->tracee, loading->path) &&
            open_library(loading, loading->path)) ||
           open_copy(loading, loading->path);
}

/* The shim can never be unloaded, so what would keep it from joining is tried first. */
static bool can_open_sockets(struct borrowed_thread *thread)
{
    int sockets[JOIN_DESCRIPTORS], count = 0;
    while (count < JOIN_DESCRIPTORS) {
        sockets[count] = (int)thread_call_libc(thread, "socket",
                                               ARGUMENTS(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC));
        if (sockets[count] < 0 || thread->lost)
            break;
        count++;
    }
    for (int i = 0; i < count; i++)
        close_there(thread, sockets[i]);
    return count == JOIN_DESCRIPTORS;
}

static bool load_on(pid_t id, void *context, GError **error)
{
    struct loading *loading = context;
    struct borrowed_thread *thread = &loading->thread;
    pid_t pid = loading->tracee->pid;
    if (!thread_borrow(thread, loading->tracee, id, error))
        return false;
    thread->takes_locks = true;
    bool can_join = can_open_sockets(thread), loaded = can_join && open_shim(loading);
    thread_give_back(thread);
    if (thread->lost)
        return fail(error,
                    "process %d ended, or took too long, while it loaded the shim; try again", pid);
    if (!can_join)
        return fail(error,
                    "cannot attach to process %d: it needs three free descriptors and the right to "
                    "use Unix sockets; raise its limit with prlimit, or use `fragtrace inspect "
                    "--heap`",
                    pid);
    return loaded || fail(error,
                          "process %d cannot load the shim (%s); it needs glibc, free descriptors "
                          "and, where it cannot read %s, its own /proc",
                          pid, loading->message, loading->path);
}

bool load_shim(struct tracee *tracee, const char *path, GError **error)
{
    g_autofree struct loading *loading = g_new0(struct loading, 1);
    struct search_outcome outcome;
    loading->tracee = tracee;
    loading->path = path;
    if (!at_safe_point(tracee, CALL_LOADER, load_on, loading, &outcome, error))
        return false;
    return outcome.obstacle == NULL
               ? tracee_refresh(tracee, error)
               : fail(error,
                      "no thread of process %d came to a point where it can safely "
                      "load the shim: %s; try again, or use `fragtrace inspect --heap`",
                      tracee->pid, outcome.obstacle);
}
