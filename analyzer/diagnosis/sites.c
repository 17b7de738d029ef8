#include "analyzer/diagnosis/sites.h"

#include <math.h>
#include <string.h>

#include "analyzer/diagnosis/ranking.h"
#include "analyzer/diagnosis/shared_caller.h"
#include "analyzer/query/stack.h"
#include "common/base/text.h"

/* Where one stack is counted. Equal names share an address. */
struct site {
    int64_t stack_id;
    struct stack_site at;
    const char *name, *through;
    int wrappers;        /* that have given way */
    bool is_stale;       /* since the last did, its line and caller are still that one's */
    unsigned counted_in; /* the last ranking that counted it */
    double allocations, allocated_bytes;
};

struct sites {
    const struct life *life;
    GHashTable *by_stack;
    GHashTable *members; /* by name: the sites that allocated; NULL until first needed */
    GHashTable *settled; /* a set of the names that are known to stay */
    unsigned rankings;
};

struct sites *sites_new(const struct life *life)
{
    struct sites *sites = g_new(struct sites, 1);

    *sites = (struct sites){.life = life,
                            .by_stack = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                            .settled = g_hash_table_new(NULL, NULL)};
    return sites;
}

void sites_free(struct sites *sites)
{
    g_clear_pointer(&sites->members, g_hash_table_unref);
    g_hash_table_unref(sites->by_stack);
    g_hash_table_unref(sites->settled);
    g_free(sites);
}

/* A nameless function may be a library's own wrapper, so its named callers are kept apart. */
static const char *native_name(const char *function, const char *caller)
{
    if (function == NULL || caller == NULL || !is_address(function) || is_address(caller))
        return function != NULL ? function : g_intern_static_string("");
    return text_kept(g_strconcat(function, " < ", caller, NULL));
}

static struct site *site_of(struct sites *sites, int64_t stack_id)
{
    struct site *site = g_hash_table_lookup(sites->by_stack, GSIZE_TO_POINTER(stack_id));
    if (site != NULL)
        return site;
    struct stack_site at = life_site(sites->life, stack_id);

    site = g_memdup2(&(struct site){.stack_id = stack_id, .at = at}, sizeof *site);
    site->name = at.script_name != NULL ? at.script_name : native_name(at.function, at.caller);
    g_hash_table_insert(sites->by_stack, GSIZE_TO_POINTER(stack_id), site);
    return site;
}

const char *site_group(struct sites *sites, int64_t stack_id, bool of_caller)
{
    const struct site *site = site_of(sites, stack_id);

    if (!of_caller)
        return site->at.function != NULL || site->at.script_function != NULL ? site->name : NULL;
    return site->at.script_function != NULL ? site->at.script_function : site->at.caller;
}

bool site_is_programs(struct sites *sites, int64_t stack_id)
{
    const struct site *site = site_of(sites, stack_id);
    return site->at.script_function != NULL ||
           (site->at.is_generated && !is_address(site->at.function));
}

/* Wrappers */

static void add_member(struct sites *sites, struct site *site)
{
    GPtrArray *members = g_hash_table_lookup(sites->members, site->name);

    if (members == NULL) {
        members = g_ptr_array_new();
        g_hash_table_insert(sites->members, (void *)site->name, members);
    }
    g_ptr_array_add(members, site);
}

static GPtrArray *members_of(struct sites *sites, const char *name)
{
    if (sites->members == NULL) {
        g_autoptr(sqlite3_stmt) rows =
            life_prepare(sites->life, SQL("sites/allocating"), 0, 0, NULL);
        sites->members = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
        while (statement_step(rows, sites->life->error)) {
            struct site *site = site_of(sites, sqlite3_column_int64(rows, 0));
            site->allocations = sqlite3_column_double(rows, 1);
            site->allocated_bytes = sqlite3_column_double(rows, 2);
            add_member(sites, site);
        }
    }
    return g_hash_table_lookup(sites->members, name);
}

static void refresh(struct sites *sites, struct site *site)
{
    if (!site->is_stale)
        return;
    struct stack stack = life_stack(sites->life, site->stack_id);
    size_t depth = stack.site;

    while (depth < stack.count && stack.frames[depth].function != site->at.function)
        depth++;
    site->at.line = depth < stack.count ? stack.frames[depth].line : 0;
    while (depth < stack.count &&
           (!stack.frames[depth].in_program || stack.frames[depth].function == site->at.function))
        depth++;
    site->at.caller = depth < stack.count ? stack.frames[depth].function : NULL;
    site->is_stale = false;
}

/* What one caller had allocated at one of a function's lines. */
struct calls {
    int64_t line;
    const char *caller;
    double allocations, bytes;
};

static void add_calls(GArray *all, const struct site *site)
{
    guint i = 0;
    struct calls *calls = (struct calls *)all->data;

    while (i < all->len && (calls[i].line != site->at.line || calls[i].caller != site->at.caller))
        i++;
    if (i == all->len)
        g_array_append_vals(all, &(struct calls){site->at.line, site->at.caller, 0, 0}, 1);
    g_array_index(all, struct calls, i).allocations += site->allocations;
    g_array_index(all, struct calls, i).bytes += site->allocated_bytes;
}

/* It is one if its callers decide what it allocates. */
static bool is_wrapper(struct sites *sites, const GPtrArray *members)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct calls));
    guint stride = members->len / (MOST_STACKS_READ / NEGLIGIBLE) + 1;

    for (guint i = 0; i < members->len; i += stride) {
        struct site *site = members->pdata[i];
        refresh(sites, site);
        if (site->at.caller != NULL && site->allocations > 0)
            add_calls(all, site);
    }
    const struct calls *calls = (const struct calls *)all->data, *end = calls + all->len;
    for (const struct calls *large = calls; large < end; large++) {
        for (const struct calls *small = calls; small < end; small++) {
            if (large->line == small->line &&
                large->bytes / large->allocations >
                    WRAPPER_SIZE_RATIO * small->bytes / small->allocations)
                return true;
        }
    }
    return false;
}

static void give_way(struct sites *sites, struct site *site, const char *function)
{
    site->through = site->at.function;
    site->at.function = site->name = function;
    site->wrappers++;
    site->is_stale = true;
    add_member(sites, site);
}

/* For a nameless function in a shared library, or outside the program: the nearest with a name. */
static const char *nearest_name(struct sites *sites, const struct site *site)
{
    struct stack stack = life_stack(sites->life, site->stack_id);

    if (stack.count == 0 ||
        (stack.frames[stack.site].in_program && strstr(site->at.function, ".so") == NULL))
        return NULL;
    if (site->at.caller != NULL && !is_address(site->at.caller))
        return site->at.caller;
    for (size_t i = stack.site; i < stack.count && !stack.frames[stack.site].in_program; i++) {
        if (stack.frames[i].named)
            return stack.frames[i].function;
    }
    return NULL;
}

/* A function in one of the distribution's libraries gives way to the user's own that called in. */
static bool leave_library(struct sites *sites, struct site *site)
{
    struct stack stack =
        site->wrappers == 0 ? life_stack(sites->life, site->stack_id) : (struct stack){0};
    size_t own = stack.site;

    while (own < stack.count && !frame_is_own(&stack.frames[own]))
        own++;
    if (own == stack.site || own == stack.count || !stack.frames[own].named ||
        strcmp(stack.frames[own].function, "main") == 0)
        return false;
    give_way(sites, site, stack.frames[own].function);
    while (own > stack.site && !stack.frames[--own].in_program)
        continue;
    site->through = stack.frames[own].function;
    return true;
}

/* Moves the stacks of a site that should give way. Returns whether it moved any. */
static bool settle(struct sites *sites, struct site *example)
{
    const char *name = example->name;
    if (example->at.function == NULL || example->at.script_function != NULL ||
        example->at.is_generated || !g_hash_table_add(sites->settled, (void *)name) ||
        members_of(sites, name) == NULL)
        return false;
    g_autoptr(GPtrArray) members = g_ptr_array_copy(members_of(sites, name), NULL, NULL);
    if (leave_library(sites, example)) {
        for (guint i = 0; i < members->len; i++)
            leave_library(sites, members->pdata[i]);
        return true;
    }
    const char *named = is_address(example->at.function) && example->wrappers == 0
                            ? nearest_name(sites, example)
                            : NULL;
    bool moved = false;

    if (named == NULL && !is_wrapper(sites, members))
        return false;
    for (guint i = 0; i < members->len; i++) {
        struct site *site = members->pdata[i];
        refresh(sites, site);
        const char *next = named != NULL ? named : site->at.caller;
        /* `main` would say less than any helper of its own. */
        if (next != NULL && site->wrappers < MOST_WRAPPERS && strcmp(next, "main") != 0 &&
            (is_address(site->at.function) || !is_address(next))) {
            give_way(sites, site, next);
            moved = true;
        }
    }
    return moved;
}

/* Rankings */

static GArray *read_rows(const struct moment *moment, sqlite3_stmt *query, bool with_empty)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct stack_row));

    while (statement_step(query, moment->error)) {
        struct stack_row row = {.stack_id = sqlite3_column_int64(query, 0)};
        row.site = site_of(moment->life->sites, row.stack_id);
        for (int i = 0; i < MIN(sqlite3_column_count(query) - 1, MOST_SITE_FIGURES); i++)
            row.figures[i] = sqlite3_column_double(query, i + 1);
        if (row.figures[0] > 0 || with_empty)
            g_array_append_val(rows, row);
    }
    return rows;
}

static void add_row(struct site_total *total, const struct stack_row *row)
{
    bool is_first = total->largest == NULL;

    if (is_first || row->figures[0] > total->maxima[0])
        total->largest = row->site;
    for (int i = 0; i < MOST_SITE_FIGURES; i++) {
        total->figures[i] += row->figures[i];
        total->maxima[i] = is_first ? row->figures[i] : MAX(total->maxima[i], row->figures[i]);
    }
}

static GPtrArray *add_up(struct sites *sites, const GArray *rows)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
    GPtrArray *totals = g_ptr_array_new_with_free_func(g_free);

    sites->rankings++;
    for (guint i = 0; i < rows->len; i++) {
        const struct stack_row *row = &g_array_index(rows, struct stack_row, i);
        struct site_total *total = g_hash_table_lookup(by_name, row->site->name);
        if (total == NULL) {
            total = g_memdup2(&(struct site_total){.name = row->site->name}, sizeof *total);
            g_hash_table_insert(by_name, (void *)total->name, total);
            g_ptr_array_add(totals, total);
        }
        total->stacks += row->site->counted_in != sites->rankings && row->stack_id != 0;
        row->site->counted_in = sites->rankings;
        add_row(total, row);
    }
    return totals;
}

static int by_bytes(const void *left, const void *right)
{
    const struct site_total *a = *(void *const *)left, *b = *(void *const *)right;
    return a->figures[0] != b->figures[0] ? (a->figures[0] > b->figures[0] ? -1 : 1)
                                          : strcmp(a->name, b->name);
}

static void largest_first(GPtrArray *totals, size_t most)
{
    g_ptr_array_sort(totals, by_bytes);
    g_ptr_array_set_size(totals, (int)MIN(totals->len, most));
}

static json_t *describe(const struct site_total *total, sqlite3_stmt *query)
{
    const struct site *site = total->largest;
    json_t *object = json_pack("{so so sI}", "function", json_text(site->at.function), "stack_id",
                               site->stack_id != 0 ? json_integer(site->stack_id) : json_null(),
                               "stacks", (json_int_t)total->stacks);

    for (int i = 0; i < MIN(sqlite3_column_count(query) - 1, MOST_SITE_FIGURES); i++) {
        const char *name = sqlite3_column_name(query, i + 1);
        double figure = (g_str_has_prefix(name, "largest_") ? total->maxima : total->figures)[i];
        json_object_set_new(
            object, name,
            json_integer(figure >= 0x1p63 ? INT64_MAX : llround(MAX(figure, -0x1p62))));
    }
    json_object_del(object, "weight");
    if (site->through != NULL)
        json_object_set_new(object, "through", json_text(site->through));
    return object;
}

static void add_shared_caller(const struct moment *moment, GArray *rows, sqlite3_stmt *query,
                              json_t *ranking)
{
    g_autoptr(Caller) caller =
        shared_caller(moment, rows, field_int(json_array_get(ranking, 0), "bytes"));
    if (caller == NULL)
        return;
    struct site_total total = {.stacks = caller->rows->len};

    for (guint i = 0; i < caller->rows->len; i++)
        add_row(&total, caller->rows->pdata[i]);
    total.largest =
        &(struct site){.stack_id = total.largest->stack_id, .at.function = caller->function};
    json_array_insert_new(ranking, 0, describe(&total, query));
    json_object_set_new(json_array_get(ranking, 0), "callees",
                        json_integer(g_hash_table_size(caller->callees)));
}

json_t *sites_ranked(const struct moment *moment, struct site_query how, int64_t most)
{
    g_autoptr(sqlite3_stmt) query =
        life_prepare(moment->life, how.sql, moment->snapshot_id, how.number, how.rows);
    g_autoptr(GArray) rows = read_rows(moment, query, how.order != NULL);
    json_t *ranking = json_array();

    for (bool moved = true; moved;) {
        g_autoptr(GPtrArray) totals = add_up(moment->life->sites, rows);
        (how.order != NULL ? how.order : largest_first)(totals, (size_t)most);
        moved = false;
        for (guint i = 0; i < totals->len; i++)
            moved |= settle(moment->life->sites, ((struct site_total *)totals->pdata[i])->largest);
        for (guint i = 0; !moved && i < totals->len; i++)
            json_array_append_new(ranking, describe(totals->pdata[i], query));
    }
    if (how.with_shared_caller)
        add_shared_caller(moment, rows, query, ranking);
    return ranking;
}

json_t *sites_blamed(const struct moment *moment, const char *sql)
{
    return sites_ranked(moment, SITES(sql, .with_shared_caller = true), FINDING_SITES);
}

/* Without the `waste` view, a site's peak is the best guess. */
json_t *sites_freed(const struct moment *moment)
{
    g_autoptr(json_t) sites = sites_blamed(moment, SQL("sites/last_users"));
    return json_array_size(sites) > 0 ? g_steal_pointer(&sites)
                                      : sites_blamed(moment, SQL("sites/freed"));
}
