#include "analyzer/gate/budgets.h"

#include "analyzer/gate/measure.h"
#include "analyzer/query/user_sql.h"
#include "common/base/units.h"

/* How many of the sites behind a figure are shown where a budget fails. */
#define TOP_SITES 5

#define JUDGED_SNAPSHOTS "(SELECT * FROM snapshots WHERE " IS_JUDGED ")"
#define PINNED_BY_SNAPSHOT \
    "ledger WHERE category = 'pinned'" \
    " AND snapshot_id IN (SELECT snapshot_id FROM " JUDGED_SNAPSHOTS ")"
#define LIVE_AT_MOST(column) \
    "SELECT stack_id, live_bytes FROM site_usage WHERE snapshot_id = (SELECT snapshot_id" \
    " FROM " JUDGED_SNAPSHOTS " ORDER BY " column " DESC LIMIT 1)"

struct budget {
    const char *option;
    const char *name;       /* of its check and its total */
    const char *words;      /* the same, for people */
    const char *figure_sql; /* NULL where the figure is the sum of a profile's sites of `kind` */
    enum site_kind kind;
    bool is_count, is_minimum;
    const char *sites_sql;      /* stack_id and an amount; may be NULL */
    const char *before, *after; /* the words around a site's amount */
};

static const struct budget budgets[] = {
    {"max-leaked", "leaked_bytes", "leaked", .kind = SITE_LEAK, .before = "leaks"},
    {"max-unreleased", "unreleased_mapping_bytes", "mapped and never released",
     .kind = SITE_MAPPING, .before = "leaves", .after = " mapped"},
    {"max-live", "peak_live_bytes", "peak live",
     .figure_sql = "SELECT max(peak_live_bytes) FROM " JUDGED_PROCESSES,
     .sites_sql = "SELECT stack_id, peak_bytes FROM sites WHERE process_id = (SELECT process_id"
                  " FROM " JUDGED_PROCESSES " ORDER BY peak_live_bytes DESC LIMIT 1)",
     .before = "holds up to"},
    {"max-private", "peak_private_bytes", "peak private",
     .figure_sql = "SELECT max(peak_private_bytes) FROM " JUDGED_PROCESSES,
     .sites_sql = "SELECT stack_id, max(peak_committed_bytes) FROM segments WHERE " IS_JUDGED
                  " AND stack_id IS NOT NULL GROUP BY stack_id",
     .before = "commits", .after = " in one segment"},
    {"max-virtual", "peak_virtual_bytes", "peak virtual",
     .figure_sql = "SELECT max(peak_virtual_bytes) FROM " JUDGED_PROCESSES,
     .sites_sql = "SELECT stack_id, max(size_bytes) FROM segments WHERE " IS_JUDGED
                  " AND stack_id IS NOT NULL GROUP BY stack_id",
     .before = "maps", .after = " in one segment"},
    {"max-resident", "peak_resident_bytes", "peak resident",
     .figure_sql = "SELECT max(peak_resident_bytes) FROM " JUDGED_PROCESSES,
     .sites_sql = LIVE_AT_MOST("resident_bytes"), .before = "holds", .after = " near the peak"},
    {"max-pinned", "pinned_bytes", "pinned",
     .figure_sql = "SELECT max(bytes) FROM " PINNED_BY_SNAPSHOT,
     .sites_sql = "SELECT stack_id, pinned_bytes FROM pinned WHERE snapshot_id = (SELECT"
                  " snapshot_id FROM " PINNED_BY_SNAPSHOT " ORDER BY bytes DESC LIMIT 1)",
     .before = "pins"},
    {"max-allocations", "allocations", "allocations", .is_count = true,
     .figure_sql = "SELECT sum(allocations) FROM " JUDGED_PROCESSES,
     .sites_sql =
         "SELECT stack_id, sum(allocations) FROM sites WHERE " IS_JUDGED " GROUP BY stack_id",
     .before = "makes", .after = " of them"},
    {"max-failures", "failed_allocations", "failed allocations", .is_count = true,
     .figure_sql = "SELECT coalesce(sum(count), 0) FROM failures WHERE " IS_JUDGED,
     .sites_sql = "SELECT stack_id, sum(count) FROM failures WHERE " IS_JUDGED " GROUP BY stack_id",
     .before = "makes", .after = " of them"},
    {"min-largest-free", "largest_free_bytes", "largest free region", .is_minimum = true,
     .figure_sql = "SELECT min(largest_free_bytes) FROM " JUDGED_SNAPSHOTS},
};

static const struct budget no_growth = {"no-growth", .kind = SITE_GROWTH, .before = "grows by",
                                        .after = " from one snapshot to the next"};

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

static void list_site(json_t *check, const struct budget *budget, sqlite3 *db, int64_t stack_id,
                      int64_t value, GError **error)
{
    g_autofree char *predicate =
        g_strconcat(budget->before, " ", amount(budget, value).text, budget->after, NULL);
    json_t *site = check_add_site(check, db, stack_id, predicate, error);
    json_object_set_new(site, "value", json_integer(value));
}

static void list_sites(json_t *check, const struct budget *budget, sqlite3 *db,
                       const struct profile *run, GError **error)
{
    if (budget->figure_sql == NULL) {
        g_autoptr(GPtrArray) sites = profile_sites(run, budget->kind);
        g_ptr_array_sort(sites, most_bytes_first);
        for (guint i = 0; i < sites->len; i++) {
            const struct site *site = sites->pdata[i];
            list_site(check, budget, db, site->stack_id, all_bytes(site), error);
        }
    } else if (budget->sites_sql != NULL) {
        g_autofree char *sql =
            g_strconcat(budget->sites_sql, " ORDER BY 2 DESC LIMIT " G_STRINGIFY(TOP_SITES), NULL);
        g_autoptr(sqlite3_stmt) row = statement_prepare(db, sql, NULL, error);
        while (statement_step(row, error) && sqlite3_column_int64(row, 1) > 0)
            list_site(check, budget, db, sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                      error);
    }
}

/* A new integer, or null where the trace does not tell. */
static json_t *figure_of(const struct budget *budget, sqlite3 *db, const struct profile *run,
                         GError **error)
{
    if (budget->figure_sql != NULL) {
        g_autoptr(sqlite3_stmt) row = statement_prepare(db, budget->figure_sql, NULL, error);
        return statement_step(row, error) ? column_to_json(row, 0) : json_null();
    }
    g_autoptr(GPtrArray) sites = profile_sites(run, budget->kind);
    int64_t bytes = 0;
    for (guint i = 0; i < sites->len; i++)
        bytes += all_bytes(sites->pdata[i]);
    return json_integer(bytes);
}

static void apply(json_t *result, const struct budget *budget, int64_t limit, sqlite3 *db,
                  const struct profile *run, GError **error)
{
    const json_t *totals = json_object_get(result, "totals");
    if (!field_known(totals, budget->name)) {
        result_say(result, "cannot_tell", "the trace has no figure for --%s", budget->option);
        return;
    }
    int64_t value = field_int(totals, budget->name);
    bool passed = budget->is_minimum ? value >= limit : value <= limit;
    g_autofree char *breach = passed ? g_strdup("within")
                                     : g_strconcat(amount(budget, ABS(value - limit)).text,
                                                   budget->is_minimum ? " under" : " over", NULL);
    json_t *check =
        result_add_check(result, budget->name, passed, "%s: %s, %s the budget of %s", budget->words,
                         amount(budget, value).text, breach, amount(budget, limit).text);
    check_set_figure(check, value, limit);
    if (!passed)
        list_sites(check, budget, db, run, error);
}

static void forbid_growth(json_t *result, sqlite3 *db, const struct profile *run, GError **error)
{
    /* A series in which nothing is live has no row in `growth`, and nothing grows in it. */
    if (!statement_int(
            db,
            "SELECT EXISTS (SELECT 1 FROM " JUDGED_SNAPSHOTS " GROUP BY process_id, kind,"
            " label HAVING count(*) >= CASE kind WHEN 'mark' THEN 3 WHEN 'periodic' THEN 4"
            " END)",
            NULL, error)) {
        result_say(result, "cannot_tell",
                   "--no-growth needs three marks with one label, or a run long enough for four "
                   "periodic snapshots");
        return;
    }
    guint count = g_hash_table_size(run->sites[SITE_GROWTH]);
    json_t *check =
        result_add_check(result, "growing_sites", count == 0, "growing sites: %u", count);
    check_set_figure(check, count, 0);
    list_sites(check, &no_growth, db, run, error);
}

void budgets_apply(json_t *result, const struct arguments *arguments, sqlite3 *db,
                   const struct profile *run, GError **error)
{
    for (const struct budget *each = budgets; each < budgets + G_N_ELEMENTS(budgets); each++) {
        json_object_set_new(json_object_get(result, "totals"), each->name,
                            figure_of(each, db, run, error));
        if (option_given(arguments, each->option))
            apply(result, each, option_number(arguments, each->option, 0), db, run, error);
    }
    if (option_given(arguments, no_growth.option))
        forbid_growth(result, db, run, error);
}

void budget_of_query(json_t *result, sqlite3 *db, const char *sql, GError **error)
{
    g_autoptr(GPtrArray) statements = *error == NULL ? user_sql_prepare(db, sql, error) : NULL;
    if (statements == NULL)
        return;
    json_t *check = result_add_check(result, "sql", true, "no rows from: %s", sql);
    int64_t count = 0;
    for (guint i = 0; i < statements->len && *error == NULL; i++) {
        sqlite3_stmt *statement = statements->pdata[i];
        for (; user_sql_step(statement, error); count++) {
            if (check_has_room(check, "rows"))
                json_array_append_new(json_object_get(check, "rows"), row_to_json(statement));
        }
    }
    check_set_figure(check, count, 0);
    if (count == 0)
        return;
    g_autofree char *message =
        g_strdup_printf("%s row%s from: %s", human_count(count).text, plural(count), sql);
    json_object_set_new(check, "passed", json_false());
    json_object_set_new(check, "message", json_text(message));
}
