#include "analyzer/diff/diff.h"

#include "analyzer/gate/site_changes.h"
#include "analyzer/query/selection.h"

static const struct change_query blocks = {
    "SELECT stack_id, NULL, live_bytes, live_blocks, (SELECT pinned_bytes FROM pinned p"
    " WHERE p.snapshot_id = ?1 AND p.stack_id = u.stack_id) FROM site_usage u"
    " WHERE snapshot_id = ?1",
    {"live_bytes", "live_blocks", "pinned_bytes"},
};

/* A heap, and the loader's mappings, belong to no one call: whoever came first made them. */
static const struct change_query mappings = {
    "SELECT iif(type IN ('heap', 'image'), NULL, stack_id) AS owner,"
    " iif(type IN ('file', 'shared') AND path != '', type || ' ' || path, type) AS memory,"
    " sum(resident_bytes), sum(size_bytes * (state = 'committed')), sum(size_bytes)"
    " FROM regions WHERE snapshot_id = ?1 AND type != 'tracer' GROUP BY owner, memory",
    {"resident_bytes", "private_bytes", "virtual_bytes"},
};

/* Sets `key` to an object with a change for each column of the one row that `sql` gives. */
static void compare_row(json_t *object, const char *key, const char *sql, const char *parameter,
                        const struct moment moments[SIDES], GError **error)
{
    json_t *rows[SIDES];
    for (int side = 0; side < SIDES; side++)
        rows[side] = query_row(moments[side].db, sql,
                               parameter != NULL ? BIND(bind_int("?1", moments[side].snapshot_id),
                                                        bind_text("?2", parameter))
                                                 : BIND(bind_int("?1", moments[side].snapshot_id)),
                               error);
    json_t *changes = json_object(), *old;
    const char *column;
    json_object_foreach (rows[SIDE_OLD], column, old)
        json_object_set_new(changes, column,
                            change_new(old, json_object_get(rows[SIDE_NEW], column)));
    json_object_set_new(object, key, changes);
    json_decref(rows[SIDE_OLD]);
    json_decref(rows[SIDE_NEW]);
}

static void compare_ledgers(json_t *difference, const struct moment moments[SIDES], GError **error)
{
    static const char *const categories[] = {"live",   "padding", "pinned", "releasable", "mapped",
                                             "static", "stack",   "file",   "shared",     "other"};
    g_autoptr(GString) sql = g_string_new("SELECT ");
    for (size_t i = 0; i < G_N_ELEMENTS(categories); i++)
        g_string_append_printf(sql, "%ssum(bytes * (category = '%s')) AS %s", i > 0 ? ", " : "",
                               categories[i], categories[i]);
    g_string_append(sql, " FROM ledger WHERE snapshot_id = ?1");
    compare_row(difference, "ledger", sql->str, NULL, moments, error);
}

static void compare_holes(json_t *difference, const struct moment moments[SIDES], GError **error)
{
    static const char *const scopes[] = {"address_space", "reservation", "heap"};
    json_t *holes = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(scopes); i++)
        compare_row(holes, scopes[i],
                    "SELECT coalesce(sum(holes), 0) AS count, coalesce(sum(bytes), 0) AS bytes,"
                    " coalesce(max(largest_bytes), 0) AS largest_bytes"
                    " FROM hole_sizes WHERE snapshot_id = ?1 AND scope = ?2",
                    scopes[i], moments, error);
    json_object_set_new(difference, "holes", holes);
}

static json_t *describe_moment(const struct moment *moment, GError **error)
{
    json_t *about = query_row(moment->db,
                              "SELECT process_id, pid, command, complete, blocks_visible,"
                              " snapshot_id, time_ns FROM snapshots JOIN processes"
                              " USING (process_id) WHERE snapshot_id = ?1",
                              BIND(bind_int("?1", moment->snapshot_id)), error);
    g_autofree char *when = snapshot_when(moment->db, moment->snapshot_id, error);
    json_object_set_new(about, "when", json_text(when));
    json_object_set_new(about, "file", json_text(moment->path));
    return about;
}

json_t *difference_between(const struct moment moments[SIDES], GError **error)
{
    g_autoptr(json_t) difference = json_object();
    json_object_set_new(difference, "old", describe_moment(&moments[SIDE_OLD], error));
    json_object_set_new(difference, "new", describe_moment(&moments[SIDE_NEW], error));
    compare_row(difference, "totals",
                "SELECT virtual_bytes, reserved_bytes, private_bytes, resident_bytes, live_bytes,"
                " live_blocks, largest_free_bytes, largest_heap_hole_bytes"
                " FROM snapshots WHERE snapshot_id = ?1",
                NULL, moments, error);
    compare_ledgers(difference, moments, error);
    compare_holes(difference, moments, error);
    site_changes_add(difference, "sites", "modules", &blocks, moments, error);
    site_changes_add(difference, "mappings", NULL, &mappings, moments, error);

    /* Blocks that cannot be seen on one side would all read as freed, or as new. */
    if (!field_int(json_object_get(difference, "old"), "blocks_visible") ||
        !field_int(json_object_get(difference, "new"), "blocks_visible")) {
        json_array_clear(json_object_get(difference, "sites"));
        json_array_clear(json_object_get(difference, "modules"));
    }
    return *error == NULL ? g_steal_pointer(&difference) : NULL;
}
