#include "analyzer/store/schema.h"

#include "analyzer/store/resources.h"
#include "analyzer/store/store.h"
#include "common/base/file_kind.h"

int schema_create(sqlite3 *db)
{
    g_autofree char *identity =
        g_strdup_printf("PRAGMA application_id = %d; PRAGMA user_version = %d",
                        DATABASE_APPLICATION_ID, DATABASE_VERSION);
    int result = sqlite3_exec(db, identity, NULL, NULL, NULL);
    for (const struct resource *file = resources; file->name != NULL; file++) {
        if (result == SQLITE_OK && g_str_has_prefix(file->name, "schema/"))
            result = sqlite3_exec(db, file->data, NULL, NULL, NULL);
    }
    return result;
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
    sqlite3 *db = NULL;
    if (sqlite3_open(":memory:", &db) != SQLITE_OK || schema_create(db) != SQLITE_OK) {
        sqlite3_close(db);
        return STORE_ALLOCATIONS;
    }
    sqlite3_set_authorizer(db, note_read, &detail);
    sqlite3_stmt *statement = NULL;
    while (*sql != '\0' && sqlite3_prepare_v2(db, sql, -1, &statement, &sql) == SQLITE_OK)
        sqlite3_finalize(statement);
    sqlite3_close(db);
    return detail;
}
