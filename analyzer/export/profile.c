#include "analyzer/export/profile.h"

#include "common/base/units.h"

const struct weight weights[WEIGHT_COUNT] = {
    {"live", "inuse_space", "bytes", "blocks"},
    {"live-blocks", "inuse_objects", "count", "blocks"},
    {"pinned", "pinned_space", "bytes", "pins"},
    {"mapped", "mapped_space", "bytes", "regions"},
    {"allocated", "alloc_space", "bytes", "blocks"},
    {"allocations", "alloc_objects", "count", "blocks"},
    {"leaked", "leaked_space", "bytes", "leaks"},
    {"leaked-blocks", "leaked_objects", "count", "leaks"},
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
    g_autoptr(json_t) known = query_row(profile->db, SQL("export/known_weights"),
                                        BIND(bind_int(":snapshot", profile->snapshot_id)), error);
    return profile->snapshot_id == 0 || field_int(known, weight->needs);
}

char *profile_caveat(const struct profile *profile, GError **error)
{
    int64_t rate = statement_int(profile->db, SQL("export/sample_rate"),
                                 BIND(bind_int(":process", profile->process_id)), error);
    if (rate <= 1)
        return NULL;
    return g_strdup_printf("every weight but mapped is estimated from a sample of one page in %s, "
                           "and small sites may be missing",
                           human_count(rate).text);
}

static struct sample sample_of(struct stack stack, bool keep_wrappers)
{
    static const struct stack_frame unknown = {
        .function = "[no call stack]", .label = "[no call stack]", .file = ""};
    size_t first = keep_wrappers ? 0 : stack.first;

    if (stack.count == 0)
        return (struct sample){.frames = &unknown, .depth = 1};
    return (struct sample){.frames = stack.frames + first, .depth = stack.count - first};
}

bool profile_visit(const struct profile *profile, const struct weight *const *chosen, size_t count,
                   void (*visit)(const struct sample *sample, void *data), void *data,
                   GError **error)
{
    enum { STACK, WEIGHT, VALUE };
    size_t places[WEIGHT_COUNT] = {0};
    int64_t wanted = 0;

    for (size_t i = 0; i < count; i++) {
        wanted |= 1 << (chosen[i] - weights);
        places[chosen[i] - weights] = i;
    }
    g_autoptr(StackReader) reader = stack_reader_new(profile->db, error);
    g_autoptr(sqlite3_stmt) row = statement_prepare(
        profile->db, SQL("export/weights"),
        BIND(bind_int(":snapshot", profile->snapshot_id), bind_int(":process", profile->process_id),
             bind_int(":wanted", wanted)),
        error);

    for (bool more = statement_step(row, error); more;) {
        int64_t id = sqlite3_column_int64(row, STACK);
        struct sample sample =
            sample_of(stack_reader_read_mixed(reader, id, error), profile->keep_wrappers);
        for (; more && sqlite3_column_int64(row, STACK) == id; more = statement_step(row, error))
            sample.values[places[sqlite3_column_int(row, WEIGHT)]] =
                sqlite3_column_int64(row, VALUE);
        visit(&sample, data);
    }
    return *error == NULL;
}
