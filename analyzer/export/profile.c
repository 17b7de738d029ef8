#include "analyzer/export/profile.h"

#define AT_SNAPSHOT(column, view) "SELECT stack_id, " column " FROM " view " WHERE snapshot_id = ?1"
#define IN_PROCESS(column, view) "SELECT stack_id, " column " FROM " view " WHERE process_id = ?2"
#define SEES_BLOCKS "p.blocks_visible"
#define SEES_PINS \
    "s.live_blocks = 0 OR EXISTS (SELECT 1 FROM pinned WHERE snapshot_id = s.snapshot_id)"

const struct weight weights[WEIGHT_COUNT] = {
    {"live", "inuse_space", "bytes", AT_SNAPSHOT("live_bytes", "site_usage"), SEES_BLOCKS},
    {"live-blocks", "inuse_objects", "count", AT_SNAPSHOT("live_blocks", "site_usage"),
     SEES_BLOCKS},
    {"pinned", "pinned_space", "bytes", AT_SNAPSHOT("pinned_bytes", "pinned"), SEES_PINS},
    {"mapped", "mapped_space", "bytes",
     AT_SNAPSHOT("size_bytes", "regions") " AND type <> 'tracer'", "s.virtual_bytes IS NOT NULL"},
    {"allocated", "alloc_space", "bytes", IN_PROCESS("allocated_bytes", "sites"), SEES_BLOCKS},
    {"allocations", "alloc_objects", "count", IN_PROCESS("allocations", "sites"), SEES_BLOCKS},
    {"leaked", "leaked_space", "bytes", IN_PROCESS("bytes", "leaks"), SEES_BLOCKS},
    {"leaked-blocks", "leaked_objects", "count", IN_PROCESS("blocks", "leaks"), SEES_BLOCKS},
};

const struct weight *weight_named(const char *name)
{
    for (size_t i = 0; i < WEIGHT_COUNT; i++) {
        if (g_strcmp0(weights[i].name, name) == 0)
            return &weights[i];
    }
    return &weights[0];
}

bool profile_knows(const struct profile *profile, const struct weight *weight, GError **error)
{
    g_autofree char *sql = g_strdup_printf(
        "SELECT %s FROM snapshots s JOIN processes p USING (process_id) WHERE snapshot_id = ?1",
        weight->known);
    return profile->snapshot_id == 0 ||
           statement_int(profile->db, sql, BIND(bind_int("?1", profile->snapshot_id)), error) != 0;
}

/* Gives stack_id, its function, and then each weight. */
static char *samples_query(const struct weight *const *chosen, size_t count)
{
    GString *sql = g_string_new("WITH weighed (weight, stack_id, value) AS (");

    for (size_t i = 0; i < count; i++) {
        g_string_append_printf(sql, "%sSELECT %zu, * FROM (%s)", i > 0 ? " UNION ALL " : "", i,
                               chosen[i]->rows);
    }
    g_string_append(sql, ") SELECT stack_id,"
                         " (SELECT function FROM stacks WHERE stack_id = weighed.stack_id)");
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(sql, ", sum(iif(weight = %zu, value, 0))", i);
    g_string_append(sql, " FROM weighed WHERE value > 0 GROUP BY stack_id ORDER BY stack_id");
    return g_string_free(sql, FALSE);
}

static const char *kept_text(GStringChunk *texts, sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text != NULL ? g_string_chunk_insert(texts, text) : NULL;
}

static void read_frames(sqlite3_stmt *rows, int64_t stack_id, GArray *frames, GStringChunk *texts,
                        GError **error)
{
    g_array_set_size(frames, 0);
    g_string_chunk_clear(texts);
    sqlite3_reset(rows);
    sqlite3_bind_int64(rows, 1, stack_id);
    while (statement_step(rows, error)) {
        struct profile_frame frame = {
            .function = kept_text(texts, rows, 0),
            .file = kept_text(texts, rows, 1),
            .line = sqlite3_column_int64(rows, 2),
            .module_id = sqlite3_column_int64(rows, 3),
            .module_offset = sqlite3_column_int64(rows, 4),
            .inlined = sqlite3_column_int(rows, 5) != 0,
        };
        g_array_append_val(frames, frame);
    }
    if (frames->len == 0)
        g_array_append_vals(frames, &(struct profile_frame){.function = "[no call stack]"}, 1);
}

static void drop_wrappers(struct sample *sample, const char *site_function)
{
    for (size_t i = 0; i < sample->depth; i++) {
        if (g_strcmp0(sample->frames[i].function, site_function) == 0) {
            sample->frames += i;
            sample->depth -= i;
            return;
        }
    }
}

bool profile_visit(const struct profile *profile, const struct weight *const *chosen, size_t count,
                   void (*visit)(const struct sample *sample, void *data), void *data,
                   GError **error)
{
    g_autofree char *sql = samples_query(chosen, count);
    g_autoptr(sqlite3_stmt) samples = statement_prepare(
        profile->db, sql,
        BIND(bind_int("?1", profile->snapshot_id), bind_int("?2", profile->process_id)), error);
    g_autoptr(sqlite3_stmt) frame_rows =
        statement_prepare(profile->db,
                          "SELECT coalesce(function, '?'), file, line, module_id, module_offset,"
                          " inlined FROM frames WHERE stack_id = ?1 ORDER BY depth",
                          BIND(bind_int("?1", 0)), error);
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct profile_frame));
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);

    while (*error == NULL && statement_step(samples, error)) {
        read_frames(frame_rows, sqlite3_column_int64(samples, 0), frames, texts, error);

        struct sample sample = {.frames = (const void *)frames->data, .depth = frames->len};
        for (size_t i = 0; i < count; i++)
            sample.values[i] = sqlite3_column_int64(samples, 2 + (int)i);
        if (!profile->keep_wrappers)
            drop_wrappers(&sample, (const char *)sqlite3_column_text(samples, 1));
        visit(&sample, data);
    }
    return *error == NULL;
}
