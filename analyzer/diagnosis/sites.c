#include "analyzer/diagnosis/sites.h"

#include <string.h>

#include "analyzer/diagnosis/ranking.h"
#include "analyzer/query/stack.h"
#include "common/base/text.h"

struct sites {
    const struct life *life;
    GHashTable *by_stack;
    GHashTable *members; /* by name: the sites that allocated; NULL until first needed */
    GHashTable *settled; /* a set of the names that are known to stay */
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

struct site *site_of(struct sites *sites, int64_t stack_id)
{
    struct site *site = g_hash_table_lookup(sites->by_stack, GSIZE_TO_POINTER(stack_id));
    if (site != NULL)
        return site;
    struct stack_site at = stack_reader_site(sites->life->reader, stack_id, sites->life->error);

    site = g_memdup2(&(struct site){.stack_id = stack_id, .at = at}, sizeof *site);
    site->name = at.script_name != NULL ? at.script_name : native_name(at.function, at.caller);
    g_hash_table_insert(sites->by_stack, GSIZE_TO_POINTER(stack_id), site);
    return site;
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

/* The mean size that one caller has had from one of a function's lines. */
static double mean_bytes(const GPtrArray *sample, const struct site *like)
{
    double bytes = 0, allocations = 0;

    for (guint i = 0; i < sample->len; i++) {
        const struct site *site = sample->pdata[i];
        if (site->at.line == like->at.line && site->at.caller == like->at.caller) {
            bytes += site->allocated_bytes;
            allocations += site->allocations;
        }
    }
    return bytes / allocations;
}

/* It is one if its callers decide what it allocates. */
static bool is_wrapper(struct sites *sites, const GPtrArray *members)
{
    g_autoptr(GPtrArray) sample = g_ptr_array_new();
    double means[MOST_STACKS_COMPARED];

    for (guint i = 0; i < members->len; i += members->len / MOST_STACKS_COMPARED + 1) {
        struct site *site = members->pdata[i];
        refresh(sites, site);
        if (site->at.caller != NULL && site->allocations > 0)
            g_ptr_array_add(sample, site);
    }
    struct site *const *each = (struct site *const *)sample->pdata;
    for (guint i = 0; i < sample->len; i++) {
        means[i] = mean_bytes(sample, each[i]);
        for (guint j = 0; j < i; j++) {
            if (each[i]->at.line == each[j]->at.line &&
                MAX(means[i], means[j]) > WRAPPER_SIZE_RATIO * MIN(means[i], means[j]))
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

bool site_settle(struct sites *sites, struct site *example)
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
