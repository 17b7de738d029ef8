#include "analyzer/diff/diff.h"

#include "analyzer/diff/site_changes.h"
#include "analyzer/query/selection.h"

static json_t *row_of(const struct diff_input *input, const char *sql, const char *category,
                      GError **error)
{
    return query_row(
        input->db, sql,
        BIND(bind_int(":snapshot", input->snapshot_id), bind_text(":category", category)), error);
}

/* A new object with a change for each column of the one row that `sql` gives. */
static json_t *compare_row(const struct diff_input inputs[SIDES], const char *sql,
                           const char *category, GError **error)
{
    g_autoptr(json_t) old = row_of(&inputs[SIDE_OLD], sql, category, error);
    g_autoptr(json_t) new = row_of(&inputs[SIDE_NEW], sql, category, error);
    json_t *changes = json_object(), *value;
    const char *column;
    json_object_foreach (old, column, value)
        json_object_set_new(changes, column, change_new(value, json_object_get(new, column)));
    return changes;
}

static json_t *describe_input(const struct diff_input *input, GError **error)
{
    json_t *about = row_of(input, SQL("diff/about"), NULL, error);
    g_autofree char *when = snapshot_when(input->db, input->snapshot_id, error);
    json_object_set_new(about, "when", json_text(when));
    json_object_set_new(about, "file", json_text(input->path));
    return about;
}

json_t *difference_between(const struct diff_input inputs[SIDES], GError **error)
{
    static const char *const scopes[] = {"address_space", "reservation", "heap"};
    static const char *const categories[] = {"live",   "padding", "pinned",  "releasable",
                                             "mapped", "static",  "stack",   "file",
                                             "shared", "other",   "unknown", "cached"};
    g_autoptr(json_t) difference = json_object();
    json_t *ledger = json_object(), *holes = json_object();
    json_object_set_new(difference, "old", describe_input(&inputs[SIDE_OLD], error));
    json_object_set_new(difference, "new", describe_input(&inputs[SIDE_NEW], error));
    json_object_set_new(difference, "totals", compare_row(inputs, SQL("diff/totals"), NULL, error));
    json_object_set_new(difference, "ledger", ledger);
    json_object_set_new(difference, "holes", holes);
    for (size_t i = 0; i < G_N_ELEMENTS(categories); i++) {
        g_autoptr(json_t) row = compare_row(inputs, SQL("diff/ledger"), categories[i], error);
        json_object_set(ledger, categories[i], json_object_get(row, "bytes"));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(scopes); i++)
        json_object_set_new(holes, scopes[i],
                            compare_row(inputs, SQL("diff/holes"), scopes[i], error));
    site_changes_add(difference, inputs, error);
    return *error == NULL ? g_steal_pointer(&difference) : NULL;
}
