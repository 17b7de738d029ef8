#include "analyzer/whatif/subject.h"

#include "common/base/error.h"
#include "common/base/text.h"

static const char subject_sql[] =
    "SELECT s.process_id, s.derived, s.anonymous_bytes, s.virtual_bytes, p.pid, p.command, p.arch,"
    "  p.allocator, p.allocator_settings, p.peak_resident_bytes, p.blocks_visible, p.inspected,"
    "  s.live_bytes, p.complete OR p.ended_by IN ('running', 'limit') AS whole,"
    "  (SELECT sum(anonymous_bytes) FROM regions"
    "   WHERE snapshot_id = ?1 AND type NOT IN ('heap', 'tracer')) AS other_resident_bytes,"
    "  (SELECT sum(size_bytes) FROM regions"
    "   WHERE snapshot_id = ?1 AND type NOT IN ('heap', 'tracer')) AS other_virtual_bytes,"
    "  (SELECT max((SELECT sum(resident_bytes) FROM heaps WHERE snapshot_id = e.snapshot_id))"
    "   FROM snapshots e WHERE e.process_id = s.process_id AND e.snapshot_id <= ?1)"
    "   AS heap_peak_bytes "
    "FROM snapshots s JOIN processes p USING (process_id) WHERE s.snapshot_id = ?1";

static const char *obstacle(const json_t *subject)
{
    if (field_int(subject, "inspected"))
        return "it was inspected and not traced, so it has no allocations; record it with "
               "'fragtrace record'";
    if (!field_int(subject, "blocks_visible"))
        return "its allocator is linked into the executable, so its blocks were not seen; record a "
               "build that uses a shared allocator";
    if (field_is(subject, "arch", "i386"))
        return "it is a 32-bit program, and 64-bit allocators lay blocks out differently; record a "
               "64-bit build";
    if (!field_known(subject, "other_resident_bytes"))
        return "its memory map could not be read at that moment; choose another with --at";
    return NULL;
}

json_t *replay_subject(sqlite3 *db, int64_t snapshot_id, GError **error)
{
    g_autoptr(json_t) subject =
        query_row(db, subject_sql, BIND(bind_int("?1", snapshot_id)), error);
    if (subject == NULL)
        return NULL;
    const char *reason = obstacle(subject);
    if (reason == NULL)
        return g_steal_pointer(&subject);
    fail(error, "cannot replay pid %d: %s", (int)field_int(subject, "pid"), reason);
    return NULL;
}

static void refuse_function(sqlite3 *db, const char *function, int64_t snapshot_id, GError **error)
{
    g_autoptr(json_t) rows =
        query_rows(db,
                   "SELECT function FROM pinned WHERE snapshot_id = ?1 AND function IS NOT NULL "
                   "GROUP BY function ORDER BY sum(pinned_bytes) DESC",
                   BIND(bind_int("?1", snapshot_id)), error);
    g_autofree const char **names = g_new0(const char *, json_array_size(rows) + 1);
    for (size_t i = 0; i < json_array_size(rows); i++)
        names[i] = field_text(json_array_get(rows, i), "function");
    const char *likely = closest_word(function, names);
    if (likely != NULL)
        fail(error, "no allocation comes from '%s'; did you mean '%s'?", function, likely);
    else if (names[0] != NULL)
        fail(error, "no allocation comes from '%s'; the function that pins the most is '%s'",
             function, names[0]);
    else
        fail(error, "no allocation comes from '%s'; the view 'sites' lists the functions",
             function);
}

GHashTable *replay_stacks_of(sqlite3 *db, const char *function, int64_t snapshot_id, GError **error)
{
    static const char *const queries[] = {
        "SELECT DISTINCT stack_id FROM sites WHERE function = ?1",
        "SELECT DISTINCT stack_id FROM frames"
        " WHERE stack_id IN (SELECT stack_id FROM sites) AND function = ?1",
    };
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(queries) && g_hash_table_size(stacks) == 0; i++) {
        g_autoptr(sqlite3_stmt) rows =
            statement_prepare(db, queries[i], BIND(bind_text("?1", function)), error);
        while (statement_step(rows, error))
            g_hash_table_add(stacks, GUINT_TO_POINTER(sqlite3_column_int64(rows, 0)));
    }
    if (g_hash_table_size(stacks) == 0)
        refuse_function(db, function, snapshot_id, error);
    return *error == NULL ? g_steal_pointer(&stacks) : NULL;
}
