#include "analyzer/diagnosis/sites.h"

#include <string.h>

#include "analyzer/diagnosis/ranking.h"
#include "analyzer/diagnosis/shared_caller.h"
#include "analyzer/query/stack.h"
#include "common/base/text.h"

/* Where one stack is counted. Its texts are interned. */
struct site {
    int64_t stack_id, line;
    const char *name, *function, *caller, *through;
    const char *script_function; /* NULL without script frames */
    bool is_generated;
    int wrappers;        /* that have given way */
    bool is_stale;       /* since the last did, `line` and `caller` are still its own */
    unsigned counted_in; /* the last ranking that counted it */
    double allocations, allocated_bytes;
};

struct sites {
    const struct life *life;
    sqlite3_stmt *frames, *names;
    GHashTable *by_stack;
    GHashTable *patterns; /* by the ids of a stack's last frames: its site before any gives way */
    GHashTable *members;  /* by name: the sites that allocated; NULL until first needed */
    GHashTable *settled;  /* a set of the names that are known to stay */
    unsigned rankings;
};

struct sites *sites_new(const struct life *life)
{
    struct sites *sites = g_new(struct sites, 1);

    *sites = (struct sites){.life = life,
                            .by_stack = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                            .patterns = g_hash_table_new_full(
                                g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, g_free),
                            .settled = g_hash_table_new(NULL, NULL)};
    return sites;
}

void sites_free(struct sites *sites)
{
    sqlite3_finalize(sites->frames);
    sqlite3_finalize(sites->names);
    g_clear_pointer(&sites->members, g_hash_table_unref);
    g_hash_table_unref(sites->by_stack);
    g_hash_table_unref(sites->patterns);
    g_hash_table_unref(sites->settled);
    g_free(sites);
}

static const char *interned(sqlite3_stmt *row, int column)
{
    return g_intern_string((const char *)sqlite3_column_text(row, column));
}

/* A nameless function may be a library's own wrapper, so its named callers are kept apart. */
static const char *native_name(const char *function, const char *caller)
{
    if (function == NULL || caller == NULL || !is_address(function) || is_address(caller))
        return function != NULL ? function : g_intern_static_string("");
    return text_kept(g_strconcat(function, " < ", caller, NULL));
}

/* Prepares `*statement` the first time. Returns NULL if the stack has no row. */
static sqlite3_stmt *look_up(const struct sites *sites, sqlite3_stmt **statement, const char *name,
                             int64_t stack_id)
{
    if (*statement == NULL)
        *statement = life_prepare(sites->life, SQL(name), 0, 0, NULL);
    bool found = *statement != NULL && sqlite3_reset(*statement) == SQLITE_OK &&
                 sqlite3_bind_int64(*statement, 1, stack_id) == SQLITE_OK &&
                 statement_step(*statement, sites->life->error);
    return found ? *statement : NULL;
}

static struct site *read_site(struct sites *sites, int64_t stack_id)
{
    enum { FUNCTION, CALLER, LINE, SCRIPT_FUNCTION, SCRIPT_NAME, IS_GENERATED };
    sqlite3_stmt *row = look_up(sites, &sites->names, "sites/of_stack", stack_id);
    struct site *site = g_new0(struct site, 1);

    if (row != NULL)
        *site = (struct site){.line = sqlite3_column_int64(row, LINE),
                              .name = interned(row, SCRIPT_NAME),
                              .function = interned(row, FUNCTION),
                              .caller = interned(row, CALLER),
                              .script_function = interned(row, SCRIPT_FUNCTION),
                              .is_generated = sqlite3_column_int(row, IS_GENERATED)};
    site->name = site->name != NULL ? site->name : native_name(site->function, site->caller);
    return site;
}

/* Many stacks end in the same frames, whose names are read once. */
static const struct site *pattern_of(struct sites *sites, int64_t stack_id)
{
    sqlite3_stmt *row = look_up(sites, &sites->frames, "sites/last_frames", stack_id);
    int64_t ids[3] = {0};

    for (int i = 0; row != NULL && i < (int)G_N_ELEMENTS(ids); i++)
        ids[i] = sqlite3_column_int64(row, i);
    g_autoptr(GBytes) key = g_bytes_new(ids, sizeof ids);
    struct site *pattern = g_hash_table_lookup(sites->patterns, key);
    if (pattern == NULL) {
        pattern = read_site(sites, stack_id);
        g_hash_table_insert(sites->patterns, g_bytes_ref(key), pattern);
    }
    return pattern;
}

static struct site *site_of(struct sites *sites, int64_t stack_id)
{
    struct site *site = g_hash_table_lookup(sites->by_stack, GSIZE_TO_POINTER(stack_id));

    if (site == NULL) {
        site = g_memdup2(pattern_of(sites, stack_id), sizeof *site);
        site->stack_id = stack_id;
        g_hash_table_insert(sites->by_stack, GSIZE_TO_POINTER(stack_id), site);
    }
    return site;
}

const char *site_group(struct sites *sites, int64_t stack_id, bool of_caller)
{
    const struct site *site = site_of(sites, stack_id);

    if (!of_caller)
        return site->function != NULL || site->script_function != NULL ? site->name : NULL;
    return site->script_function != NULL ? site->script_function : site->caller;
}

bool site_is_programs(struct sites *sites, int64_t stack_id)
{
    const struct site *site = site_of(sites, stack_id);
    return site->script_function != NULL || (site->is_generated && !is_address(site->function));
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
    struct stack stack =
        site->is_stale ? life_stack(sites->life, site->stack_id) : (struct stack){0};
    size_t at = stack.site;

    while (at < stack.count && strcmp(stack.frames[at].function, site->function) != 0)
        at++;
    if (site->is_stale) {
        site->line = at < stack.count ? stack.frames[at].line : 0;
        site->caller = NULL;
    }
    for (; at < stack.count && site->caller == NULL; at++) {
        if (stack.frames[at].in_program && strcmp(stack.frames[at].function, site->function) != 0)
            site->caller = g_intern_string(stack.frames[at].function);
    }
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

    while (i < all->len && (calls[i].line != site->line || calls[i].caller != site->caller))
        i++;
    if (i == all->len)
        g_array_append_vals(all, &(struct calls){site->line, site->caller, 0, 0}, 1);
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
        if (site->caller != NULL && site->allocations > 0)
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
    site->through = site->function;
    site->function = site->name = function;
    site->wrappers++;
    site->is_stale = true;
    add_member(sites, site);
}

/* For a nameless function in a shared library, or outside the program: the nearest with a name. */
static const char *nearest_name(struct sites *sites, const struct site *site)
{
    struct stack stack = life_stack(sites->life, site->stack_id);

    if (stack.count == 0 ||
        (stack.frames[stack.site].in_program && strstr(site->function, ".so") == NULL))
        return NULL;
    if (site->caller != NULL && !is_address(site->caller))
        return site->caller;
    for (size_t i = stack.site; i < stack.count && !stack.frames[stack.site].in_program; i++) {
        if (stack.frames[i].named)
            return g_intern_string(stack.frames[i].function);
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
    give_way(sites, site, g_intern_string(stack.frames[own].function));
    while (own > stack.site && !stack.frames[--own].in_program)
        continue;
    site->through = g_intern_string(stack.frames[own].function);
    return true;
}

/* Moves the stacks of a site that should give way. Returns whether it moved any. */
static bool settle(struct sites *sites, struct site *example)
{
    const char *name = example->name;
    if (example->function == NULL || example->script_function != NULL || example->is_generated ||
        !g_hash_table_add(sites->settled, (void *)name) || members_of(sites, name) == NULL)
        return false;
    g_autoptr(GPtrArray) members = g_ptr_array_copy(members_of(sites, name), NULL, NULL);
    if (leave_library(sites, example)) {
        for (guint i = 0; i < members->len; i++)
            leave_library(sites, members->pdata[i]);
        return true;
    }
    const char *named = is_address(example->function) && example->wrappers == 0
                            ? nearest_name(sites, example)
                            : NULL;
    bool moved = false;

    if (named == NULL && !is_wrapper(sites, members))
        return false;
    for (guint i = 0; i < members->len; i++) {
        struct site *site = members->pdata[i];
        refresh(sites, site);
        const char *next = named != NULL ? named : site->caller;
        /* `main` would say less than any helper of its own. */
        if (next != NULL && site->wrappers < MOST_WRAPPERS && strcmp(next, "main") != 0 &&
            (is_address(site->function) || !is_address(next))) {
            give_way(sites, site, next);
            moved = true;
        }
    }
    return moved;
}

/* Rankings */

typedef struct ranking {
    GArray *rows;
    GPtrArray *columns; /* their names, after stack_id */
} Ranking;

static void ranking_clear(struct ranking *ranking)
{
    g_array_unref(ranking->rows);
    g_ptr_array_unref(ranking->columns);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Ranking, ranking_clear)

static struct ranking read_rows(const struct moment *moment, const struct site_query *query)
{
    g_autoptr(sqlite3_stmt) rows =
        life_prepare(moment->life, query->sql, moment->snapshot_id, query->number, query->rows);
    struct ranking ranking = {g_array_new(FALSE, FALSE, sizeof(struct stack_row)),
                              g_ptr_array_new_with_free_func(g_free)};

    for (int column = 1; column < MIN(sqlite3_column_count(rows), MOST_SITE_FIGURES + 1); column++)
        g_ptr_array_add(ranking.columns, g_strdup(sqlite3_column_name(rows, column)));
    while (statement_step(rows, moment->error)) {
        struct stack_row row = {.stack_id = sqlite3_column_int64(rows, 0)};
        row.site = site_of(moment->life->sites, row.stack_id);
        for (guint i = 0; i < ranking.columns->len; i++)
            row.figures[i] = sqlite3_column_double(rows, (int)i + 1);
        if (row.figures[0] > 0 || query->order != NULL)
            g_array_append_val(ranking.rows, row);
    }
    return ranking;
}

static void add_row(struct site_total *total, const struct stack_row *row, const GPtrArray *columns)
{
    if (total->largest == NULL || row->figures[0] > total->largest_bytes) {
        total->largest = row->site;
        total->largest_bytes = row->figures[0];
    }
    for (guint i = 0; i < columns->len; i++)
        total->figures[i] = g_str_has_prefix(columns->pdata[i], "largest_")
                                ? MAX(total->figures[i], row->figures[i])
                                : total->figures[i] + row->figures[i];
}

static GPtrArray *add_up(struct sites *sites, const struct ranking *ranking)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
    GPtrArray *totals = g_ptr_array_new_with_free_func(g_free);

    sites->rankings++;
    for (guint i = 0; i < ranking->rows->len; i++) {
        const struct stack_row *row = &g_array_index(ranking->rows, struct stack_row, i);
        struct site_total *total = g_hash_table_lookup(by_name, row->site->name);
        if (total == NULL) {
            total = g_new0(struct site_total, 1);
            total->name = row->site->name;
            g_hash_table_insert(by_name, (void *)total->name, total);
            g_ptr_array_add(totals, total);
        }
        total->stacks += row->site->counted_in != sites->rankings && row->site->stack_id != 0;
        row->site->counted_in = sites->rankings;
        add_row(total, row, ranking->columns);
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

static json_t *describe(const struct site_total *total, const GPtrArray *columns)
{
    const struct site *site = total->largest;
    json_t *object = json_pack("{so so sI}", "function", json_text(site->function), "stack_id",
                               site->stack_id != 0 ? json_integer(site->stack_id) : json_null(),
                               "stacks", (json_int_t)total->stacks);

    for (guint i = 0; i < columns->len; i++)
        json_object_set_new(object, columns->pdata[i],
                            json_integer(total->figures[i] >= 0x1p63
                                             ? INT64_MAX
                                             : (json_int_t)MAX(total->figures[i], -0x1p62)));
    if (site->through != NULL)
        json_object_set_new(object, "through", json_text(site->through));
    return object;
}

static json_t *rank(struct sites *sites, const struct ranking *ranking,
                    const struct site_query *query, int64_t most)
{
    for (;;) {
        g_autoptr(GPtrArray) totals = add_up(sites, ranking);
        bool moved = false;
        (query->order != NULL ? query->order : largest_first)(totals, (size_t)most);
        for (guint i = 0; i < totals->len; i++)
            moved |= settle(sites, ((struct site_total *)totals->pdata[i])->largest);
        if (moved)
            continue;
        json_t *described = json_array();
        for (guint i = 0; i < totals->len; i++)
            json_array_append_new(described, describe(totals->pdata[i], ranking->columns));
        return described;
    }
}

json_t *sites_ranked_by(const struct moment *moment, const struct site_query *query, int64_t most)
{
    g_auto(Ranking) ranking = read_rows(moment, query);
    return rank(moment->life->sites, &ranking, query, most);
}

json_t *sites_ranked(const struct moment *moment, const char *sql, int64_t most)
{
    return sites_ranked_by(moment, &(struct site_query){.sql = sql}, most);
}

json_t *sites_blamed(const struct moment *moment, const char *sql)
{
    const struct site_query query = {.sql = sql};
    g_auto(Ranking) ranking = read_rows(moment, &query);
    json_t *sites = rank(moment->life->sites, &ranking, &query, FINDING_SITES);
    g_autoptr(Caller) caller =
        shared_caller(moment, ranking.rows, field_int(json_array_get(sites, 0), "bytes"));
    if (caller == NULL)
        return sites;
    const struct stack_row *largest = caller->rows->pdata[0];
    struct site_total total = {.stacks = caller->rows->len};

    for (guint i = 0; i < caller->rows->len; i++)
        add_row(&total, caller->rows->pdata[i], ranking.columns);
    total.largest = &(struct site){.stack_id = largest->stack_id, .function = caller->function};
    json_array_insert_new(sites, 0, describe(&total, ranking.columns));
    json_object_set_new(json_array_get(sites, 0), "callees",
                        json_integer(g_hash_table_size(caller->callees)));
    return sites;
}

/* Without the `waste` view, a site's peak is the best guess. */
json_t *sites_freed(const struct moment *moment)
{
    g_autoptr(json_t) sites = sites_blamed(moment, SQL("sites/last_users"));
    return json_array_size(sites) > 0 ? g_steal_pointer(&sites)
                                      : sites_blamed(moment, SQL("sites/freed"));
}
