/* Fixed limits on a run, which need no baseline. */
#include "analyzer/gate/listing.h"
#include "analyzer/query/user_sql.h"

static const struct budget {
    const char *option;
    const char *name;           /* of its check and its total */
    const char *words;          /* the same, for people */
    const char *before, *after; /* the words around a site's amount */
    bool sums_sites;            /* of `kind`; other totals are columns of gate/totals */
    enum site_kind kind;
    bool is_count, is_minimum, of_blocks;
} budgets[] = {
    [LOST_BUDGET] = {"max-lost", "lost_bytes", "lost", "loses", .sums_sites = true, SITE_LOST,
                     .of_blocks = true},
    {"max-leaked", "leaked_bytes", "unfreed", "leaves", " unfreed", .sums_sites = true, SITE_LEAK,
     .of_blocks = true},
    {"max-unreleased", "unreleased_mapping_bytes", "mapped and never released", "leaves", " mapped",
     .sums_sites = true, SITE_MAPPING},
    {"max-live", "peak_live_bytes", "peak live", .before = "holds up to", .of_blocks = true},
    {"max-private", "peak_private_bytes", "peak private", "commits", .after = " in one segment"},
    {"max-virtual", "peak_virtual_bytes", "peak virtual", "maps", .after = " in one segment"},
    {"max-resident", "peak_resident_bytes", "peak resident", "holds", .after = " near the peak"},
    {"max-pinned", "pinned_bytes", "pinned", .before = "pins", .of_blocks = true},
    {"max-allocations", "allocations", "allocations", "makes", " of them", .is_count = true,
     .of_blocks = true},
    {"max-failures", "failed_allocations", "failed allocations", "makes", " of them",
     .is_count = true},
    {"min-largest-free", "largest_free_bytes", "largest free region", .is_minimum = true},
};
_Static_assert(G_N_ELEMENTS(budgets) == BUDGETS, "a request has a limit for each budget");

static const struct budget no_growth = {
    .before = "grows by", " from one snapshot to the next", true, SITE_GROWTH};

const char *budget_option(int index)
{
    return budgets[index].option;
}

bool has_budgets(const struct gate_request *request)
{
    bool given = request->no_growth || *request->queries != NULL;
    for (int i = 0; i < BUDGETS; i++)
        given |= request->limits[i] >= 0;
    return given;
}

bool budgets_need_blocks(const struct gate_request *request)
{
    bool needed = request->no_growth;
    for (int i = 0; i < BUDGETS; i++)
        needed |= budgets[i].of_blocks && request->limits[i] >= 0;
    return needed;
}

static struct human amount(const struct budget *budget, int64_t value)
{
    return budget->is_count ? human_count(value) : human_size(value);
}

static int64_t all_bytes(const struct site *site)
{
    return site->bytes + site->incidental_bytes;
}

static int most_bytes_first(const void *left, const void *right)
{
    const struct site *const *a = left, *const *b = right;
    return (all_bytes(*a) < all_bytes(*b)) - (all_bytes(*a) > all_bytes(*b));
}

static char *predicate_for(const struct budget *budget, int64_t value)
{
    return g_strconcat(budget->before, " ", amount(budget, value).text, budget->after, NULL);
}

static void list_sites(const struct gate *gate, json_t *check, const struct budget *budget,
                       GError **error)
{
    if (budget->sums_sites) {
        g_autoptr(GPtrArray) sites = identity_map_values(gate->run->sites[budget->kind]);
        g_ptr_array_sort(sites, most_bytes_first);
        for (guint i = 0; i < sites->len; i++) {
            const struct site *site = sites->pdata[i];
            g_autofree char *predicate = predicate_for(budget, all_bytes(site));
            list_site(gate, check, budget->kind, site, all_bytes(site), predicate, error);
        }
        return;
    }
    g_autoptr(json_t) rows =
        query_rows(gate->db, SQL("gate/top_sites"), BIND(bind_text(":total", budget->name)), error);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        g_autofree char *predicate = predicate_for(budget, field_int(row, "value"));
        list_stack(gate, check, field_int(row, "stack_id"), field_int(row, "value"), predicate,
                   error);
    }
}

static void check_limit(const struct gate *gate, const struct budget *budget, int64_t limit,
                        GError **error)
{
    const json_t *totals = json_object_get(gate->result, "totals");
    if (!field_known(totals, budget->name)) {
        result_remark(gate->result, "cannot_tell", "the trace has no figure for --%s",
                      budget->option);
        return;
    }
    int64_t value = field_int(totals, budget->name);
    bool passed = budget->is_minimum ? value >= limit : value <= limit;
    const char *relation = passed ? "within" : budget->is_minimum ? " under" : " over";
    json_t *check = result_add_check(
        gate->result, budget->name, passed, "%s: %s, %s%s the budget of %s", budget->words,
        amount(budget, value).text, passed ? "" : amount(budget, ABS(value - limit)).text, relation,
        amount(budget, limit).text);
    check_set_figure(check, value, limit);
    if (!passed)
        list_sites(gate, check, budget, error);
}

static void check_growth(const struct gate *gate, GError **error)
{
    if (!statement_int(gate->db, SQL("gate/has_series"), NULL, error)) {
        result_remark(gate->result, "cannot_tell",
                      "--no-growth needs three marks with one label, or a run long enough for four "
                      "periodic snapshots");
        return;
    }
    int count = g_tree_nnodes(gate->run->sites[SITE_GROWTH]);
    json_t *check =
        result_add_check(gate->result, "growing_sites", count == 0, "growing sites: %d", count);
    check_set_figure(check, count, 0);
    list_sites(gate, check, &no_growth, error);
}

static void check_query(const struct gate *gate, const char *sql, GError **error)
{
    g_autoptr(GPtrArray) statements = user_sql_prepare(gate->db, sql, error);
    json_t *rows = json_array();
    int64_t count = 0;
    for (guint i = 0; *error == NULL && i < statements->len; i++) {
        while (user_sql_step(statements->pdata[i], error)) {
            if (++count <= RESULT_MAX_LISTED)
                json_array_append_new(rows, row_to_json(statements->pdata[i]));
        }
    }
    json_t *check =
        result_add_check(gate->result, "sql", count == 0, "%s row%s from: %s",
                         count > 0 ? human_count(count).text : "no", plural(count), sql);
    check_set_figure(check, count, 0);
    json_object_set_new(check, "rows", rows);
    json_object_set_new(check, "unlisted", json_integer(MAX(0, count - RESULT_MAX_LISTED)));
}

void check_budgets(const struct gate *gate, GError **error)
{
    json_t *totals = json_object_get(gate->result, "totals");
    for (int i = 0; i < BUDGETS && *error == NULL; i++) {
        const struct budget *each = &budgets[i];
        json_object_set_new(totals, each->name,
                            each->sums_sites
                                ? json_integer(footprint_bytes(gate->run, each->kind, true))
                                : json_incref(json_object_get(gate->run->totals, each->name)));
        if (i == LOST_BUDGET && !gate->run->scanned)
            json_object_set_new(totals, each->name, json_null());
        else if (gate->request->limits[i] >= 0)
            check_limit(gate, each, gate->request->limits[i], error);
    }
    if (gate->request->no_growth)
        check_growth(gate, error);
    for (const char *const *sql = gate->request->queries; *sql != NULL && *error == NULL; sql++)
        check_query(gate, *sql, error);
}
