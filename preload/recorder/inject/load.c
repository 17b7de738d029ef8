#include "preload/recorder/inject/load.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/same_file.h"
#include "preload/recorder/inject/call.h"
#include "preload/recorder/inject/safe_point.h"
#include "preload/recorder/stop/stop.h"

enum {
    PATIENCE_US = 5000000,
    RETRY_PAUSE_US = 500,
    SETTLE_US = 2000,
    AS_DLOPEN = INT32_MIN, /* glibc's __RTLD_DLOPEN */
    MESSAGE_BYTES = 400,
};

/* What the shim needs beside libc, each after its own needs. */
static const char *const libraries[] = {"libgcc_s.so.1", "liblzma.so.5", "libunwind.so.8",
                                        CPU_UNWIND_LIBRARY_64};

struct loading {
    struct tracee *tracee;
    const char *path;
    struct borrowed_thread thread;
    int copies[G_N_ELEMENTS(libraries) + 1]; /* the process's descriptors */
    size_t copy_count;
    char message[MESSAGE_BYTES]; /* the loader's last */
    bool tried;
};

static uint64_t call_libc(struct loading *loading, const char *name, uint64_t first,
                          uint64_t second, uint64_t third)
{
    const struct tracee *tracee = loading->tracee;
    return thread_call(&loading->thread, tracee_symbol(tracee, &tracee->libc, name), first, second,
                       third);
}

/* Before glibc 2.34 libc has only its private form of dlopen, which leaves no message. */
static bool open_library(struct loading *loading, const char *name)
{
    const struct tracee *tracee = loading->tracee;
    uint64_t text = thread_text(&loading->thread, name), mode = RTLD_NOW | RTLD_NODELETE;
    if (text == 0)
        return false;
    if (call_libc(loading, "dlopen", text, mode, 0) != 0 ||
        call_libc(loading, "__libc_dlopen_mode", text, mode | (uint32_t)AS_DLOPEN, 0) != 0)
        return true;
    uint64_t message = call_libc(loading, "dlerror", 0, 0, 0);
    if (pread(tracee->memory, loading->message, MESSAGE_BYTES - 1, (off_t)message) <= 0)
        strcpy(loading->message, "dlopen failed");
    return false;
}

static bool open_path(struct loading *loading, const char *path)
{
    g_autofree char *name = g_strconcat(ATTACH_PATH_PREFIX, path, NULL);
    return open_library(loading, name);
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

/* The descriptors stay open until all is loaded, as the loader knows a library by its path. */
static bool open_copy(struct loading *loading, const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    int descriptor = (int)call_libc(loading, "syscall", SYS_memfd_create,
                                    thread_text(&loading->thread, name), MFD_CLOEXEC);
    if (descriptor < 0 || loading->thread.lost)
        return false;
    loading->copies[loading->copy_count++] = descriptor;
    g_autofree char *there = g_strdup_printf("/proc/self/fd/%d", descriptor);
    return fill_copy(loading, descriptor, path) && open_path(loading, there);
}

/* Loading the library here too is only a way to find its file. */
static bool open_needed(struct loading *loading, const char *name)
{
    if (open_library(loading, name))
        return true;
    void *own = dlopen(name, RTLD_LAZY);
    struct link_map *map = NULL;
    return own != NULL && dlinfo(own, RTLD_DI_LINKMAP, &map) == 0 &&
           open_copy(loading, map->l_name);
}

static bool sees_same_file(const struct tracee *tracee, const char *path)
{
    g_autofree char *in_root = g_strconcat("root", path, NULL);
    struct stat own, its;
    return stat(path, &own) == 0 && fstatat(tracee->proc.folder, in_root, &its, 0) == 0 &&
           is_same_file(&own, &its);
}

static bool open_all(struct loading *loading)
{
    bool same = sees_same_file(loading->tracee, loading->path);
    if (same && open_path(loading, loading->path))
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(libraries); i++)
        if (!open_needed(loading, libraries[i]))
            return false;
    return (same && open_path(loading, loading->path)) || open_copy(loading, loading->path);
}

/* dlopen may need a lock that another thread holds. */
static void release_others(const GArray *threads, pid_t kept)
{
    for (size_t i = 0; i < threads->len; i++)
        if (g_array_index(threads, struct thread_registers, i).id != kept)
            ptrace(PTRACE_DETACH, g_array_index(threads, struct thread_registers, i).id, 0L, 0L);
}

static bool load_if_safe(GArray *threads, void *context, GError **error)
{
    struct loading *loading = context;
    pid_t id = safe_thread(loading->tracee, threads, PLACE_CLEAR), pid = loading->tracee->pid;
    /* It may take thousands of looks, and one within this stop costs far less than a new stop. */
    if (id == 0 && settle_threads(loading->tracee, threads, PLACE_CLEAR, SETTLE_US) != PLACE_UNSAFE)
        id = safe_thread(loading->tracee, threads, PLACE_CLEAR);
    if (id == 0)
        return true;
    loading->tried = true;
    release_others(threads, id);
    if (!thread_borrow(&loading->thread, loading->tracee, id, error))
        return false;
    bool loaded = open_all(loading);
    while (loading->copy_count > 0)
        call_libc(loading, "syscall", SYS_close, loading->copies[--loading->copy_count], 0);
    thread_give_back(&loading->thread);
    if (loading->thread.lost)
        return fail(error,
                    "process %d ended, or took too long, while it loaded the shim; try again", pid);
    return loaded || fail(error,
                          "process %d cannot load the shim (%s); it needs glibc, free descriptors "
                          "and, where it cannot read %s, its own /proc",
                          pid, loading->message, loading->path);
}

bool load_shim(struct tracee *tracee, const char *path, GError **error)
{
    g_autofree struct loading *loading = g_new0(struct loading, 1);
    loading->tracee = tracee;
    loading->path = path;
    for (int64_t deadline_us = g_get_monotonic_time() + PATIENCE_US;
         g_get_monotonic_time() < deadline_us; g_usleep(RETRY_PAUSE_US)) {
        if (!while_stopped(tracee->pid, load_if_safe, loading, error) ||
            !tracee_refresh(tracee, error))
            return false;
        if (loading->tried)
            return true;
    }
    return fail(error,
                "no thread of process %d came to a point where it can safely load the shim: each "
                "stayed in libc, a lock or a signal handler, or on a small stack; try again, or "
                "use `fragtrace inspect --heap`",
                tracee->pid);
}
