#include "preload/recorder/serve/trace_output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/file_kind.h"
#include "common/base/output.h"
#include "common/base/same_file.h"
#include "common/base/text.h"
#include "common/system/ending_signals.h"
#include "common/system/proc.h"
#include "schema/trace_format.h"

enum { LOCK_ATTEMPTS = 20, PAUSE_US = 5000, READER_SECONDS = 3, COPY_BYTES = 1 << 30 };

static bool fail_to_write(const struct trace_output *output, GError **error)
{
    return fail(error, "cannot write %s: %s; name a file in a folder that you can write to",
                output->name, g_strerror(errno));
}

/* A descriptor must not take the place of a standard stream that the user has closed. */
static int above_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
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

/* Gives a pipe's reader a moment to arrive. */
static bool open_stream(struct trace_output *output, bool is_pipe, GError **error)
{
    int64_t deadline_us = g_get_monotonic_time() + READER_SECONDS * G_TIME_SPAN_SECOND;
    int fd;
    while ((fd = open(output->name, O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY)) < 0 &&
           errno == ENXIO && g_get_monotonic_time() < deadline_us && !has_ending_signal())
        g_usleep(PAUSE_US);
    if (fd < 0 && errno == ENXIO && is_pipe)
        return fail(error,
                    "%s is a pipe that nothing reads; start its reader first, or name a file",
                    output->name);
    if ((output->fd = above_streams(fd)) < 0)
        return fail_to_write(output, error);
    fcntl(output->fd, F_SETFL, 0);
    return true;
}

static char *numbered(const struct trace_output *output, int64_t number)
{
    return number > 0 ? g_strdup_printf("%s.%" PRId64, output->path, number)
                      : g_strdup(output->path);
}

/* The number that the oldest trace to be moved will get: the first that is free, or the last. */
static int64_t last_number(const struct trace_output *output)
{
    int64_t number = MIN(output->keep, 1);
    for (struct stat status; number < output->keep; number++) {
        g_autofree char *path = numbered(output, number);
        if (lstat(path, &status) != 0)
            break;
    }
    return number;
}

static bool check_numbered(const struct trace_output *output, GError **error)
{
    for (int64_t number = last_number(output); number > 0; number--) {
        g_autofree char *path = numbered(output, number);
        enum file_kind kind = file_kind(path);
        if (kind != FILE_TRACE && kind != FILE_EMPTY && g_file_test(path, G_FILE_TEST_EXISTS))
            return fail(error,
                        "the earlier trace cannot be kept, as %s exists and is not a trace that "
                        "you can read; move that away, or choose another name",
                        path);
    }
    return true;
}

/* A file that is mounted by itself, as into a container, cannot be renamed. */
static bool create_draft(struct trace_output *output)
{
    g_autofree char *folder = g_path_get_dirname(output->path);
    g_autofree char *draft = g_build_filename(folder, ".fragtrace-XXXXXX", NULL);
    struct statx status;
    if (statx(output->fd, "", AT_EMPTY_PATH, 0, &status) == 0 &&
        (status.stx_attributes & STATX_ATTR_MOUNT_ROOT)) {
        errno = EBUSY;
        return false;
    }
    int fd = above_streams(g_mkstemp_full(draft, O_RDWR | O_CLOEXEC, 0600));
    if (fd < 0)
        return false;
    flock(fd, LOCK_EX);
    /* Readers take only an exclusive lock for a sign that the trace is growing. */
    flock(output->fd, LOCK_SH | LOCK_NB);
    output->earlier_fd = output->fd;
    output->fd = fd;
    output->draft = g_steal_pointer(&draft);
    output->keeps_last = output->keep > 0;
    return true;
}

static bool make_way(struct trace_output *output, GError **error)
{
    if (!check_numbered(output, error))
        return false;
    if (create_draft(output))
        return true;
    if (output->keep > 0)
        return fail(error,
                    "the earlier trace in %s cannot be renamed: %s; choose a folder that you can "
                    "write to, or replace it with --keep 0 or FRAGTRACE_KEEP=0",
                    output->name, g_strerror(errno));
    return ftruncate(output->fd, 0) == 0 || fail_to_write(output, error);
}

/* After a restart, the last recorder may still be finishing, or following a stray worker. It can go
 * on under the numbered name. */
static bool can_move_on(const struct trace_output *output, const struct trace_header *header)
{
    return output->keep > 0 && header->root_pid != 0 &&
           proc_start_time((pid_t)header->root_pid) == UNKNOWN;
}

static bool claim(struct trace_output *output, bool is_free, GError **error)
{
    struct trace_header header = {0};
    ssize_t size = pread(output->fd, &header, sizeof header, 0);
    if (!is_free && !can_move_on(output, &header))
        return fail(error,
                    "%s is being written by another recording; choose another name, or "
                    "put %%p in the name for the pid",
                    output->name);
    if (size != 0 && memcmp(header.magic, TRACE_MAGIC, sizeof header.magic) != 0)
        return fail(error,
                    "%s exists and is not a trace, so it is left alone; remove it or "
                    "choose another name",
                    output->name);
    struct stat status;
    if (fstat(output->fd, &status) != 0 ||
        (!output->created && status.st_uid != geteuid() && geteuid() != 0))
        return fail(error, "%s belongs to another user; remove it or choose another name",
                    output->name);
    if (size != 0 && !make_way(output, error))
        return false;
    fchmod(output->fd, 0600);
    return true;
}

static bool open_file(struct trace_output *output, GError **error)
{
    bool is_free;
    do {
        if (output->fd >= 0)
            close(output->fd);
        output->fd =
            above_streams(open(output->name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, 0600));
        if (output->fd < 0)
            return fail_to_write(output, error);
        is_free = lock(output->fd);
    } while (is_replaced(output->fd, output->name));
    /* Through a symbolic link, it is the file that moves and not the link. */
    output->path = descriptor_path(output->fd);
    if (output->path == NULL)
        output->path = g_canonicalize_filename(output->name, NULL);
    if (claim(output, is_free, error))
        return true;
    close(output->fd);
    output->fd = -1;
    return false;
}

bool trace_output_open(struct trace_output *output, const char *pattern, pid_t root_pid,
                       int64_t keep, GError **error)
{
    *output = (struct trace_output){
        .name = output_expand_name(*pattern != '\0' ? pattern : "fragtrace.%p.frag", root_pid),
        .fd = -1,
        .earlier_fd = -1,
        .keep = keep,
    };
    struct stat status;
    output->created = stat(output->name, &status) != 0;
    bool opened = !output->created && (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode))
                      ? open_stream(output, S_ISFIFO(status.st_mode), error)
                      : open_file(output, error);
    output->created &= opened;
    return opened;
}

static bool move_earlier(const struct trace_output *output)
{
    for (int64_t number = last_number(output); number > 0; number--) {
        g_autofree char *from = numbered(output, number - 1), *to = numbered(output, number);
        if (rename(from, to) != 0 && errno != ENOENT)
            return false;
    }
    return true;
}

bool trace_output_begin(struct trace_output *output, GError **error)
{
    g_autofree char *draft = g_steal_pointer(&output->draft);
    output->created = false;
    if (draft == NULL)
        return true;
    bool named = (move_earlier(output) && rename(draft, output->path) == 0) ||
                 fail(error, "cannot move the earlier trace %s: %s, so the new one is %s",
                      output->name, g_strerror(errno), draft);
    close(output->earlier_fd);
    output->earlier_fd = -1;
    return named;
}

void trace_output_discard(struct trace_output *output)
{
    if (output->draft != NULL || output->created)
        unlink(output->draft != NULL ? output->draft : output->path);
}

/* Whatever has the name now is left alone. */
static bool copy_to(const char *path, int fd)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0777);
    int copy = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return false;
    off_t offset = 0;
    ssize_t copied;
    while ((copied = sendfile(copy, fd, &offset, COPY_BYTES)) > 0)
        continue;
    return close(copy) == 0 && copied == 0;
}

char *trace_output_restore(const struct trace_output *output, int fd)
{
    struct stat status;
    /* The path of a file that never had a name ends so. */
    if (output->path == NULL || g_str_has_suffix(output->path, " (deleted)") ||
        fstat(fd, &status) != 0 || status.st_nlink > 0)
        return NULL;
    if (copy_to(output->path, fd))
        return g_strdup_printf("%s was removed while it was being written, and has been put back",
                               output->name);
    return g_strdup_printf("%s was removed while it was being written, and cannot be put back: %s; "
                           "record again to a place that stays",
                           output->name, g_strerror(errno));
}

void trace_output_announce(const struct trace_output *output)
{
    g_autofree char *quoted = text_for_shell(output->name);
    g_autofree char *kept = g_strdup_printf(", and kept the earlier trace as %s.1", output->path);
    print_message("wrote %s%s; next: fragtrace report %s", output->name,
                  output->keeps_last ? kept : "", quoted);
}

void trace_output_clear(struct trace_output *output)
{
    g_clear_pointer(&output->name, g_free);
    g_clear_pointer(&output->path, g_free);
    g_clear_pointer(&output->draft, g_free);
}
