#include "analyzer/store/trace_copy.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analyzer/store/statement.h"
#include "common/base/error.h"
#include "common/base/file_kind.h"

enum { CHUNK_BYTES = 1 << 20 };

bool trace_copy_save(sqlite3 *db, const struct trace_file *file, GError **error)
{
    g_autofree char *chunk = g_malloc(CHUNK_BYTES);
    g_autoptr(sqlite3_stmt) insert =
        statement_prepare(db, "INSERT INTO _trace_chunks (bytes) VALUES (:bytes)",
                          BIND(bind_text(":bytes", NULL)), error);
    if (insert == NULL)
        return false;
    for (uint64_t offset = 0; offset < file->sound_end; offset += CHUNK_BYTES) {
        ssize_t size = (ssize_t)MIN(file->sound_end - offset, CHUNK_BYTES);
        if (pread(file->fd, chunk, size, (off_t)offset) != size)
            return fail(error, "%s changed while it was being loaded; load it again", file->path);
        sqlite3_bind_blob(insert, 1, chunk, (int)size, SQLITE_STATIC);
        if (sqlite3_step(insert) != SQLITE_DONE)
            return fail(error, "cannot write the database: %s", sqlite3_errmsg(db));
        sqlite3_reset(insert);
    }
    return true;
}

static struct trace_file *open_copy(sqlite3 *db, GError **error)
{
    g_autoptr(sqlite3_stmt) chunks =
        statement_prepare(db, "SELECT bytes FROM _trace_chunks ORDER BY ordinal", NULL, error);
    int fd = memfd_create("trace", MFD_CLOEXEC);
    bool written = fd >= 0;
    while (written && statement_step(chunks, error)) {
        const void *bytes = sqlite3_column_blob(chunks, 0);
        ssize_t size = sqlite3_column_bytes(chunks, 0);
        written = write(fd, bytes, size) == size;
    }
    if (!written)
        fail_errno(error, "cannot unpack the database's trace");
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    struct trace_file *file = *error == NULL ? trace_file_open(path, error) : NULL;
    if (fd >= 0)
        close(fd);
    return file;
}

/* Where it was, or beside the database if the two were moved together. */
static struct trace_file *open_original(const char *recorded, const char *session, const char *path,
                                        GError **error)
{
    g_autofree char *name = g_path_get_basename(recorded != NULL ? recorded : "");
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *beside = g_build_filename(folder, name, NULL);
    const char *places[] = {recorded != NULL ? recorded : beside, beside};

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        struct trace_file *file =
            file_kind(places[i]) == FILE_TRACE ? trace_file_open(places[i], NULL) : NULL;
        if (file == NULL)
            continue;
        if (g_strcmp0(session, file->session) == 0)
            return file;
        trace_file_close(file);
    }
    fail(error,
         "%s was loaded without --full, and its trace %s is gone or holds another recording; "
         "name the trace instead, or a database from 'fragtrace load --full'",
         path, places[0]);
    return NULL;
}

struct trace_file *trace_behind(sqlite3 *db, const char *path, GError **error)
{
    if (file_kind(path) != FILE_DATABASE)
        return trace_file_open(path, error);
    g_autoptr(sqlite3_stmt) row = statement_prepare(
        db, "SELECT trace_path, session, EXISTS (SELECT 1 FROM _trace_chunks) FROM recording", NULL,
        error);
    if (!statement_step(row, error))
        return fail(error, "%s describes no recording; load the trace again", path), NULL;
    if (sqlite3_column_int(row, 2))
        return open_copy(db, error);
    return open_original((const char *)sqlite3_column_text(row, 0),
                         (const char *)sqlite3_column_text(row, 1), path, error);
}
