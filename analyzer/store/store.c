#include "analyzer/store/store.h"

#include "analyzer/store/cache.h"
#include "analyzer/store/database_file.h"
#include "analyzer/store/schema.h"
#include "common/base/error.h"
#include "common/base/file_kind.h"

sqlite3 *store_open(const char *path, const struct store_options *options, GError **error)
{
    if (file_kind(path) == FILE_DATABASE) {
        sqlite3 *db = database_open(path, options->detail, error);
        if (db == NULL || schema_overlay(db) == SQLITE_OK)
            return db;
        fail(error, "cannot read the database %s: %s; load the trace again", path,
             sqlite3_errmsg(db));
        sqlite3_close(db);
        return NULL;
    }
    struct trace_file *file = trace_file_open(path, error);
    if (file == NULL)
        return NULL;
    /* A trace that is growing never has the same content twice. */
    sqlite3 *db = file->growing ? NULL : cache_open(file, options);
    if (db == NULL)
        db = database_load_temporary(file, options, error);
    trace_file_close(file);
    return db;
}

bool store_load(const char *trace_path, const char *output, const struct store_options *options,
                GError **error)
{
    if (file_kind(trace_path) == FILE_DATABASE)
        return fail(error, "%s is already a loaded database; query it as it is, or name its trace",
                    trace_path);
    struct trace_file *file = trace_file_open(trace_path, error);
    if (file == NULL)
        return false;
    struct store_options detailed = *options;
    detailed.detail = MAX(options->detail, STORE_BLOCKS);
    bool written = database_write(output, file, &detailed, error);
    trace_file_close(file);
    return written;
}
