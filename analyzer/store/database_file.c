#include "analyzer/store/database_file.h"

#include <errno.h>
#include <unistd.h>

#include "analyzer/store/load.h"
#include "analyzer/store/schema.h"
#include "analyzer/store/statement.h"
#include "common/base/error.h"
#include "common/base/file_kind.h"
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

/* The first table or view that no release of fragtrace made, as "table NAME"; or NULL. */
static char *find_addition(sqlite3 *db)
{
    g_autoptr(sqlite3) own = NULL;
    if (sqlite3_open(":memory:", &own) != SQLITE_OK || schema_create(own) != SQLITE_OK)
        return NULL;
    g_autoptr(sqlite3_stmt) objects =
        statement_prepare(db,
                          "SELECT name, type || ' ' || name FROM sqlite_schema WHERE type IN "
                          "('table', 'view') AND name NOT GLOB 'sqlite_*'",
                          NULL, NULL);
    while (statement_step(objects, NULL)) {
        const char *name = (const char *)sqlite3_column_text(objects, 0);
        if (!statement_int(own, "SELECT 1 FROM sqlite_schema WHERE name = :name",
                           BIND(bind_text(":name", name)), NULL))
            return g_strdup((const char *)sqlite3_column_text(objects, 1));
    }
    return NULL;
}

/* Leaving WAL mode takes in and removes a leftover log. It fails, as the lock does, while another
 * program is using the database in that way. A damaged database has nothing to keep. */
static bool may_replace(const char *path, GError **error)
{
    g_autoptr(sqlite3) db = NULL;
    if (file_kind(path) != FILE_DATABASE || !connect_to(path, SQLITE_OPEN_READWRITE, &db, NULL))
        return true;
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    g_autofree char *addition = find_addition(db);
    if (addition != NULL)
        return fail(error,
                    "will not overwrite %s, which has the %s that this fragtrace did not make; "
                    "choose another name, or delete the file",
                    path, addition);
    const char *sql = "PRAGMA journal_mode = DELETE; BEGIN IMMEDIATE; ROLLBACK";
    return sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_BUSY ||
           fail(error,
                "will not overwrite %s, which another program is using; close it there, or choose "
                "another name",
                path);
}

/* SQLite would apply what an earlier database left under these names to the new one. */
static bool remove_journals(const char *path, GError **error)
{
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *journal = g_strconcat(path, suffixes[i], NULL);
        if (access(journal, F_OK) == 0 && unlink(journal) != 0)
            return fail(error,
                        "cannot remove %s, which an earlier database left: %s; choose another name",
                        journal, g_strerror(errno));
    }
    return true;
}

bool database_write(const char *path, struct trace_file *file, const struct store_options *options,
                    GError **error)
{
    g_autoptr(Output) output = output_open(path, OUTPUT_DATABASE, file->path, error);
    if (output == NULL || !may_replace(output->path, error))
        return false;
    g_autoptr(GError) cause = NULL;
    sqlite3 *db = NULL;
    if (connect_to(output->temporary_path, SQLITE_OPEN_READWRITE, &db, &cause))
        fill(db, file, options, &cause);
    sqlite3_close(db);
    if (cause != NULL)
        return fail(error, "cannot write %s: %s; choose a writable folder with free space", path,
                    cause->message);
    return remove_journals(output->path, error) && output_commit(output, error);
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
