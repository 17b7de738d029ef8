#include "analyzer/store/database_file.h"

#include "analyzer/store/load.h"
#include "analyzer/store/schema.h"
#include "analyzer/store/statement.h"
#include "common/base/error.h"
#include "common/base/output.h"

/* The handle is set even on failure, and must be closed. */
static bool connect_to(const char *path, int flags, sqlite3 **db, GError **error)
{
    /* SQLite gives names such as ":memory:" and "file:x" a meaning of their own. */
    bool as_it_is = path[0] == '\0' || g_path_is_absolute(path);
    g_autofree char *name = g_strconcat(as_it_is ? "" : "./", path, NULL);
    return sqlite3_open_v2(name, db, flags | SQLITE_OPEN_NOMUTEX, NULL) == SQLITE_OK ||
           fail(error, "%s", sqlite3_errmsg(*db));
}

/* With no journal, the database is useless after a failure. */
static bool fill(sqlite3 *db, struct trace_file *file, const struct store_options *options,
                 GError **error)
{
    const char *begin = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN";
    return (sqlite3_exec(db, begin, NULL, NULL, NULL) == SQLITE_OK &&
            schema_create(db) == SQLITE_OK && load_trace(db, file, options, error) &&
            sqlite3_exec(db, "COMMIT", NULL, NULL, NULL) == SQLITE_OK) ||
           fail(error, "%s", sqlite3_errmsg(db));
}

bool database_write(const char *path, struct trace_file *file, const struct store_options *options,
                    GError **error)
{
    g_autoptr(Output) output = output_open(path, OUTPUT_DATABASE, file->path, error);
    if (output == NULL)
        return false;
    g_autoptr(GError) cause = NULL;
    sqlite3 *db = NULL;
    if (connect_to(output->temporary_path, SQLITE_OPEN_READWRITE, &db, &cause))
        fill(db, file, options, &cause);
    sqlite3_close(db);
    if (cause != NULL)
        return fail(error, "cannot write %s: %s; choose a writable folder with free space", path,
                    cause->message);
    return output_commit(output, error);
}

static bool check_contents(sqlite3 *db, const char *path, enum store_detail detail, GError **error)
{
    g_autoptr(GError) cause = NULL;
    int64_t version = statement_int(db, "PRAGMA user_version", NULL, &cause);
    if (version > DATABASE_VERSION)
        return fail(error,
                    "%s has database format version %" G_GINT64_FORMAT ", which is newer than this "
                    "fragtrace reads (%d); upgrade fragtrace, or load the trace again",
                    path, version, DATABASE_VERSION);
    int64_t loaded = statement_int(db, "SELECT detail FROM _recording", NULL, &cause);
    if (cause != NULL || schema_overlay(db) != SQLITE_OK)
        return fail(error, "cannot read the database %s: %s; load the trace again", path,
                    sqlite3_errmsg(db));
    if (loaded < detail)
        return fail(error,
                    "%s was loaded without --full, so it lacks `%s`; use the trace itself, or "
                    "run `fragtrace load --full` on it",
                    path, detail == STORE_ALLOCATIONS ? "allocations" : "blocks");
    return true;
}

sqlite3 *database_open(const char *path, enum store_detail detail, GError **error)
{
    sqlite3 *db = NULL;
    if (!connect_to(path, SQLITE_OPEN_READONLY, &db, error)) {
        g_prefix_error(error, "cannot open %s: ", path);
    } else {
        /* The file may come from anyone, and its views are code. */
        sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
        sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
        if (check_contents(db, path, detail, error))
            return db;
    }
    sqlite3_close(db);
    return NULL;
}

sqlite3 *database_load_temporary(struct trace_file *file, const struct store_options *options,
                                 GError **error)
{
    g_autoptr(GError) cause = NULL;
    sqlite3 *db = NULL;
    if (connect_to("", SQLITE_OPEN_READWRITE, &db, &cause) && fill(db, file, options, &cause)) {
        /* The first statement makes the planner read the statistics that the schema states. */
        sqlite3_exec(db, "ANALYZE sqlite_schema; PRAGMA query_only = ON", NULL, NULL, NULL);
        return db;
    }
    sqlite3_close(db);
    fail(error, "cannot load %s: %s; set XDG_CACHE_HOME or TMPDIR to a folder with free space",
         file->path, cause->message);
    return NULL;
}
