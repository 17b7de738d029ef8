#include "preload/recorder/launch/trace_output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/output.h"
#include "common/base/same_file.h"
#include "schema/trace_format.h"

enum { LOCK_ATTEMPTS = 20, PAUSE_US = 5000, READER_SECONDS = 3 };

char *trace_output_name(const char *pattern, pid_t root_pid)
{
    return output_expand_name(*pattern != '\0' ? pattern : "fragtrace.%p.frag", root_pid);
}

/* A reader holds the lock for a moment, to learn whether a recorder does. */
static bool lock(int fd)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return true;
        g_usleep(PAUSE_US);
    }
    return false;
}

/* A recorder with a window lets go of a file once it has given the name to the next. */
static bool is_replaced(int fd, const char *path)
{
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && !is_same_file(&opened, &named);
}

static bool claim(int fd, const char *path, GError **error)
{
    char magic[sizeof TRACE_MAGIC - 1];
    if (!lock(fd) || is_replaced(fd, path))
        return fail(error,
                    "%s is being written by another recording; choose another name, or "
                    "put %%p in the name for the pid",
                    path);
    ssize_t size = pread(fd, magic, sizeof magic, 0);
    if (size != 0 && (size != sizeof magic || memcmp(magic, TRACE_MAGIC, sizeof magic) != 0))
        return fail(error,
                    "%s exists and is not a trace, so it is left alone; remove it or "
                    "choose another name",
                    path);
    struct stat status;
    bool private = fchmod(fd, 0600) == 0 || (fstat(fd, &status) == 0 && status.st_uid == geteuid());
    if (!private)
        return fail(error, "%s belongs to another user; remove it or choose another name", path);
    if (ftruncate(fd, 0) != 0)
        return fail(error, "cannot replace %s: %s; choose another name", path, g_strerror(errno));
    return true;
}

/* The launcher has these blocked. */
static bool is_interrupted(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
           sigismember(&pending, SIGHUP) || sigismember(&pending, SIGQUIT);
}

/* Gives a pipe's reader a moment to arrive; fails with ENXIO if none does. */
static int open_stream(const char *path)
{
    int64_t deadline_us = g_get_monotonic_time() + READER_SECONDS * G_TIME_SPAN_SECOND;
    int fd;
    while ((fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY)) < 0 && errno == ENXIO &&
           g_get_monotonic_time() < deadline_us && !is_interrupted())
        g_usleep(PAUSE_US);
    if (fd >= 0)
        fcntl(fd, F_SETFL, 0);
    return fd;
}

int trace_output_create(const char *path, GError **error)
{
    struct stat status;
    bool stream = stat(path, &status) == 0 && (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode));
    int fd = stream ? open_stream(path) : open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, 0600);
    if (fd < 0 && errno == ENXIO && stream && S_ISFIFO(status.st_mode)) {
        fail(error, "%s is a pipe that nothing reads; start its reader first, or name a file",
             path);
        return -1;
    }
    /* It must not take the place of a standard stream that the user has closed. */
    if (fd >= 0 && fd <= STDERR_FILENO) {
        int low = fd;
        fd = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(low);
    }
    if (fd < 0) {
        fail(error, "cannot write %s: %s; name a file in a folder that you can write to", path,
             g_strerror(errno));
        return -1;
    }
    if (!stream && !claim(fd, path, error)) {
        close(fd);
        return -1;
    }
    return fd;
}
