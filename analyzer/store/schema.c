#include "analyzer/store/schema.h"

#include <zlib.h>

#include "analyzer/store/resources.h"
#include "analyzer/store/statement.h"
#include "analyzer/store/store.h"
#include "common/base/file_kind.h"

int schema_create(sqlite3 *db)
{
    g_autofree char *identity =
        g_strdup_printf("PRAGMA application_id = %d; PRAGMA user_version = %d",
                        DATABASE_APPLICATION_ID, DATABASE_VERSION);
    int result = sqlite3_exec(db, identity, NULL, NULL, NULL);
    for (const struct resource *file = resources; g_str_has_prefix(file->name, "schema/"); file++)
        result = result == SQLITE_OK ? sqlite3_exec(db, file->data, NULL, NULL, NULL) : result;
    return result;
}

uint32_t schema_checksum(void)
{
    uLong crc = 0;
    for (const struct resource *file = resources; g_str_has_prefix(file->name, "schema/"); file++)
        crc = crc32_z(crc, (const Bytef *)file->data, file->size_bytes);
    return (uint32_t)crc;
}

/* Given NULL for `column`, whether the table exists. */
static bool has_column(sqlite3 *db, const char *table, const char *column)
{
    return sqlite3_table_column_metadata(db, "main", table, column, NULL, NULL, NULL, NULL, NULL) ==
           SQLITE_OK;
}

static void overlay_table(GString *sql, sqlite3 *db, sqlite3 *current, const char *table)
{
    g_autoptr(GString) missing = g_string_new(NULL);
    g_autoptr(sqlite3_stmt) columns =
        statement_prepare(current, "SELECT name FROM pragma_table_info(:table)",
                          BIND(bind_text(":table", table)), NULL);
    while (statement_step(columns, NULL)) {
        const char *column = (const char *)sqlite3_column_text(columns, 0);
        if (!has_column(db, table, column))
            g_string_append_printf(missing, ", NULL AS \"%s\"", column);
    }
    if (!has_column(db, table, NULL))
        g_string_append_printf(sql, "CREATE TEMP VIEW %s AS SELECT %s WHERE 0;", table,
                               missing->str + 1);
    else if (missing->len > 0)
        g_string_append_printf(sql, "CREATE TEMP VIEW %s AS SELECT *%s FROM main.%s;", table,
                               missing->str, table);
}

int schema_overlay(sqlite3 *db)
{
    if (statement_int(db, "SELECT schema_checksum FROM _recording", NULL, NULL) ==
        schema_checksum())
        return SQLITE_OK;
    g_autoptr(sqlite3) current = NULL;
    if (sqlite3_open(":memory:", &current) != SQLITE_OK || schema_create(current) != SQLITE_OK)
        return SQLITE_NOMEM;
    g_autoptr(GString) sql = g_string_new(NULL);
    g_autoptr(sqlite3_stmt) objects = statement_prepare(
        current, "SELECT type, name, sql FROM sqlite_schema WHERE name NOT GLOB 'sqlite*'", NULL,
        NULL);
    while (statement_step(objects, NULL)) {
        const char *type = (const char *)sqlite3_column_text(objects, 0);
        if (g_str_equal(type, "table"))
            overlay_table(sql, db, current, (const char *)sqlite3_column_text(objects, 1));
        else if (g_str_equal(type, "view"))
            g_string_append_printf(sql, "CREATE TEMP %s;",
                                   sqlite3_column_text(objects, 2) + strlen("CREATE"));
    }
    g_string_append(sql, "PRAGMA query_only = ON");
    return sqlite3_exec(db, sql->str, NULL, NULL, NULL);
}

static int note_read(void *data, int action, const char *table, const char *column G_GNUC_UNUSED,
                     const char *database G_GNUC_UNUSED, const char *view G_GNUC_UNUSED)
{
    static const struct {
        const char *table;
        enum store_detail detail;
    } needs[] = {
        {"_pages", STORE_PAGES},       {"_page_pins", STORE_PAGES},
        {"_blocks", STORE_BLOCKS},     {"_heap_holes", STORE_BLOCKS},
        {"_frees", STORE_ALLOCATIONS}, {"_allocations", STORE_ALLOCATIONS},
    };
    enum store_detail *detail = data;
    for (size_t i = 0; action == SQLITE_READ && i < G_N_ELEMENTS(needs); i++) {
        if (g_ascii_strcasecmp(table, needs[i].table) == 0)
            *detail = MAX(*detail, needs[i].detail);
    }
    /* Some pragmas act as they are prepared. */
    return action == SQLITE_PRAGMA ? SQLITE_IGNORE : SQLITE_OK;
}

enum store_detail store_detail_for_query(const char *sql)
{
    enum store_detail detail = STORE_SUMMARY;
    g_autoptr(sqlite3) db = NULL;
    if (sqlite3_open(":memory:", &db) != SQLITE_OK || schema_create(db) != SQLITE_OK)
        return STORE_ALLOCATIONS;
    sqlite3_set_authorizer(db, note_read, &detail);
    sqlite3_stmt *statement = NULL;
    while (*sql != '\0' && sqlite3_prepare_v2(db, sql, -1, &statement, &sql) == SQLITE_OK)
        sqlite3_finalize(statement);
    return detail;
}
