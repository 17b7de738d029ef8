#include "preload/recorder/window/window.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/system/proc.h"
#include "preload/recorder/window/fold.h"

/* Sizes of events, in eighths of the window. The last eighth is for the round that passes MOST. */
enum { KEPT_EIGHTHS = 7, START_EIGHTHS = 11, MOST_EIGHTHS = 15 };

/* Until it is `done`, only the thread changes a field that is not atomic. */
struct compaction {
    GThread *thread;
    int source, target;
    char *target_name;             /* NULL while it has none */
    uint64_t cut, copied;          /* offsets in the source */
    uint64_t full_offset;          /* at which the recorder waits for it */
    _Atomic uint64_t source_bytes; /* so far */
    atomic_bool cancelled, done;
    struct writer *out; /* to the target */
    uint64_t checkpoint_bytes;
    int error;
};

struct window {
    struct writer *writer;
    const char *path;
    uint64_t eighth_bytes;
    uint64_t events_offset; /* where the checkpoint ends */
    uint64_t retry_offset;  /* after a failure, the size at which to try again */
    GArray *cuts; /* uint64_t: the rising offsets of chunks that start outside a snapshot */
    struct compaction *compaction;
    bool warned_of_failure, warned_of_wait;
};

static char *name_beside(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    return g_strdup_printf("%s/.fragtrace-%08x%08x", folder, g_random_int(), g_random_int());
}

/* Where the file system allows, it has no name yet, so that a kill leaves nothing behind. */
static int create_beside(int trace_fd, char **name)
{
    g_autofree char *path = descriptor_path(trace_fd);
    if (path == NULL)
        return -1;
    g_autofree char *folder = g_path_get_dirname(path);
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EOPNOTSUPP)
        fd = open(*name = name_beside(path), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    return fd;
}

static void *close_file(void *fd)
{
    close(GPOINTER_TO_INT(fd));
    return NULL;
}

/* The last close of a large file that has no name frees its blocks, which takes time. */
static void close_later(int fd)
{
    GThread *thread = g_thread_try_new("close", close_file, GINT_TO_POINTER(fd), NULL);
    if (thread != NULL)
        g_thread_unref(thread);
    else
        close(fd);
}

static void free_compaction(struct compaction *compaction)
{
    if (compaction->out != NULL)
        writer_free(compaction->out);
    if (compaction->target >= 0)
        close_later(compaction->target);
    if (compaction->target_name != NULL)
        unlink(compaction->target_name);
    g_free(compaction->target_name);
    g_free(compaction);
}

static struct compaction *new_compaction(const struct writer *writer)
{
    struct compaction *compaction = g_new0(struct compaction, 1);
    compaction->source = writer->fd;
    compaction->target = create_beside(writer->fd, &compaction->target_name);
    compaction->error = compaction->target < 0 ? errno : 0;
    return compaction;
}

struct window *window_new(struct writer *writer, uint64_t size_bytes, const char *path,
                          GError **error)
{
    struct stat status;
    if (fstat(writer->fd, &status) != 0 || !S_ISREG(status.st_mode)) {
        fail(error, "a window rewrites its trace, and %s is not a regular file; name one", path);
        return NULL;
    }
    struct compaction *trial = new_compaction(writer);
    int cause = trial->error;
    free_compaction(trial);
    if (cause != 0) {
        fail(error,
             "a window needs a second file beside %s: %s; choose a folder that you can write to",
             path, g_strerror(cause));
        return NULL;
    }
    /* Left to itself, glibc raises this when a compaction frees its buffers, and then keeps the
     * pages of every later one. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    struct window *window = g_new(struct window, 1);
    *window = (struct window){
        .writer = writer,
        .path = path,
        .eighth_bytes = CLAMP(size_bytes / 8, 1, INT64_MAX / 32),
        .events_offset = writer->file_bytes,
        .cuts = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
    };
    return window;
}

static int copy_events(struct compaction *compaction)
{
    uint64_t end = atomic_load(&compaction->source_bytes);
    writer_copy_chunks(compaction->out, compaction->source, compaction->copied, end);
    compaction->copied = end;
    return compaction->out->error;
}

static int write_target(struct compaction *compaction)
{
    struct trace_file *file = trace_file_open_beginning(compaction->source, compaction->cut);
    if (file == NULL)
        return EBADMSG;
    compaction->out = writer_new_like(compaction->target, &file->header);
    int error = fold_trace(file, compaction->out, &compaction->cancelled);
    trace_file_close(file);
    compaction->checkpoint_bytes = compaction->out->file_bytes;
    if (error != 0 || (error = copy_events(compaction)) != 0)
        return error;
    return fdatasync(compaction->target) == 0 ? copy_events(compaction) : errno;
}

static void *compact(void *pointer)
{
    struct compaction *compaction = pointer;
    compaction->error = write_target(compaction);
    malloc_trim(0);
    atomic_store(&compaction->done, true);
    return NULL;
}

static uint64_t offset_of(const struct window *window, unsigned eighths)
{
    return window->events_offset + eighths * window->eighth_bytes;
}

/* The latest place that leaves enough events, or else the earliest. */
static uint64_t choose_cut(const struct window *window)
{
    const uint64_t *cuts = (const uint64_t *)window->cuts->data;
    guint i = window->cuts->len - 1;
    while (i > 0 && window->writer->file_bytes - cuts[i] < KEPT_EIGHTHS * window->eighth_bytes)
        i--;
    return cuts[i];
}

static void start(struct window *window)
{
    const struct writer *writer = window->writer;
    struct compaction *compaction = window->compaction = new_compaction(writer);
    compaction->cut = compaction->copied = choose_cut(window);
    compaction->source_bytes = writer->file_bytes;
    compaction->full_offset =
        window->retry_offset == 0
            ? offset_of(window, MOST_EIGHTHS)
            : writer->file_bytes + (MOST_EIGHTHS - START_EIGHTHS) * window->eighth_bytes;
    /* The new file must not take the room that the trace needs meanwhile. */
    if (fallocate(writer->fd, FALLOC_FL_KEEP_SIZE, (off_t)writer->file_bytes,
                  (off_t)((MOST_EIGHTHS + 1 - START_EIGHTHS) * window->eighth_bytes)) != 0 &&
        (errno == ENOSPC || errno == EDQUOT))
        compaction->error = errno;
    if (compaction->error == 0 &&
        (compaction->thread = g_thread_try_new("compact", compact, compaction, NULL)) == NULL)
        compaction->error = EAGAIN;
    if (compaction->thread == NULL)
        compaction->done = true;
}

/* It is opened again, since /proc never learns the name of a file that was opened without one. */
static bool link_target(struct compaction *compaction, const char *path)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", compaction->target);
    g_autofree char *name = name_beside(path);
    if (linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) != 0)
        return false;
    compaction->target_name = g_steal_pointer(&name);
    int fd = open(compaction->target_name, O_RDWR | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    dup3(fd, compaction->target, O_CLOEXEC);
    close(fd);
    return true;
}

/* The user may have moved the trace. One that has been removed gets its name back at the end. */
static int take_name(struct compaction *compaction)
{
    struct stat status;
    g_autofree char *path = descriptor_path(compaction->source);
    if (path == NULL || fstat(compaction->source, &status) != 0)
        return errno;
    if (status.st_nlink == 0)
        return 0;
    if (compaction->target_name == NULL && !link_target(compaction, path))
        return errno;
    flock(compaction->target, LOCK_EX | LOCK_NB);
    (void)!fchown(compaction->target, status.st_uid, status.st_gid);
    fchmod(compaction->target, status.st_mode);
    if (rename(compaction->target_name, path) != 0)
        return errno;
    g_clear_pointer(&compaction->target_name, g_free);
    return 0;
}

static int replace_trace(struct window *window, struct compaction *compaction)
{
    struct writer *writer = window->writer;
    int error = copy_events(compaction);
    if (error != 0 || (error = take_name(compaction)) != 0)
        return error;
    writer_move(writer, compaction->out);
    compaction->target = compaction->source;

    GArray *cuts = window->cuts;
    while (cuts->len > 0 && g_array_index(cuts, uint64_t, 0) <= compaction->cut)
        g_array_remove_index(cuts, 0);
    for (guint i = 0; i < cuts->len; i++)
        g_array_index(cuts, uint64_t, i) += compaction->checkpoint_bytes - compaction->cut;
    window->events_offset = compaction->checkpoint_bytes;
    window->retry_offset = 0;
    return 0;
}

static char *warn(bool *warned, char *text)
{
    if (*warned)
        g_clear_pointer(&text, g_free);
    *warned = true;
    return text;
}

/* Each attempt reads more, so they come ever more rarely. */
static char *give_up(struct window *window, const struct compaction *compaction, int error)
{
    (void)!ftruncate(compaction->target, 0); /* the trace may need the room at once */
    window->retry_offset = window->writer->file_bytes + window->writer->file_bytes / 4;
    return warn(&window->warned_of_failure,
                g_strdup_printf("%s could not be compacted (%s), so it grew past its window. Leave "
                                "room for a second copy beside it.",
                                window->path, g_strerror(error)));
}

static char *finish(struct window *window, bool waited)
{
    struct compaction *compaction = g_steal_pointer(&window->compaction);
    g_clear_pointer(&compaction->thread, g_thread_join);
    int error = compaction->error != 0 ? compaction->error : replace_trace(window, compaction);
    char *warning = NULL;
    if (error != 0)
        warning = give_up(window, compaction, error);
    else if (waited)
        warning = warn(&window->warned_of_wait,
                       g_strdup("Events came faster than they could be compacted, which may have "
                                "slowed the program. Choose a larger --window, or add --sample."));
    free_compaction(compaction);
    return warning;
}

static void note_cut(struct window *window)
{
    GArray *cuts = window->cuts;
    uint64_t last =
        cuts->len > 0 ? g_array_index(cuts, uint64_t, cuts->len - 1) : window->events_offset;
    if (!writer_has_reached(window->writer, last + window->eighth_bytes))
        return;
    writer_flush(window->writer);
    g_array_append_val(cuts, window->writer->file_bytes);
}

char *window_step(struct window *window)
{
    struct writer *writer = window->writer;
    note_cut(window);
    if (writer->error != 0)
        return NULL;
    if (window->compaction == NULL && window->cuts->len > 0 &&
        writer->file_bytes >= MAX(offset_of(window, START_EIGHTHS), window->retry_offset))
        start(window);
    if (window->compaction == NULL)
        return NULL;
    bool is_full = writer_has_reached(writer, window->compaction->full_offset);
    if (writer->error != 0)
        return NULL;
    atomic_store(&window->compaction->source_bytes, writer->file_bytes);
    bool done = atomic_load(&window->compaction->done);
    return done || is_full ? finish(window, !done) : NULL;
}

void window_free(struct window *window)
{
    if (window == NULL)
        return;
    if (window->compaction != NULL) {
        atomic_store(&window->compaction->cancelled, true);
        g_clear_pointer(&window->compaction->thread, g_thread_join);
        free_compaction(window->compaction);
    }
    /* Returns the room that was set aside. */
    (void)!ftruncate(window->writer->fd, (off_t)window->writer->file_bytes);
    g_array_unref(window->cuts);
    g_free(window);
}
