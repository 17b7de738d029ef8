#include "analyzer/whatif/subject.h"

#include "common/base/error.h"
#include "common/base/text.h"

static void refuse_function(sqlite3 *db, const char *function, int64_t snapshot_id, GError **error)
{
    g_autoptr(json_t) rows = query_rows(db, SQL("whatif/pinning_functions"),
                                        BIND(bind_int(":snapshot", snapshot_id)), error);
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
    const char *const queries[] = {SQL("whatif/stacks_of_site"), SQL("whatif/stacks_through")};
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(queries) && g_hash_table_size(stacks) == 0; i++) {
        g_autoptr(sqlite3_stmt) rows =
            statement_prepare(db, queries[i], BIND(bind_text(":function", function)), error);
        while (statement_step(rows, error))
            g_hash_table_add(stacks, GUINT_TO_POINTER(sqlite3_column_int64(rows, 0)));
    }
    if (g_hash_table_size(stacks) == 0)
        refuse_function(db, function, snapshot_id, error);
    return *error == NULL ? g_steal_pointer(&stacks) : NULL;
}
