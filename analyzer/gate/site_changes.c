#include "analyzer/gate/site_changes.h"

#include <string.h>

#include "analyzer/gate/identity.h"

enum { STACK_COLUMN, MEMORY_COLUMN, FIRST_FIGURE_COLUMN };
enum { MAX_STACKS = 10 };

/* A module, a function or a stack. Text is interned, and NULL where it does not apply. */
struct tally {
    GPtrArray *key; /* an identity */
    const char *function, *module, *memory;
    bool inside_module; /* the calls were made by nameless code that `function` called */
    int64_t figures[SIDES][CHANGE_FIGURES];
    GHashTable *stacks; /* of a function: identity -> struct tally */
};

static void free_tally(void *data)
{
    struct tally *tally = data;
    g_ptr_array_unref(tally->key);
    g_clear_pointer(&tally->stacks, g_hash_table_unref);
    g_free(tally);
}

static GHashTable *tallies_new(void)
{
    return g_hash_table_new_full(identity_hash, identity_equal, NULL, free_tally);
}

/* Takes `key`. */
static struct tally *count_row(GHashTable *tallies, GPtrArray *key, enum side side,
                               sqlite3_stmt *row)
{
    struct tally *tally = g_hash_table_lookup(tallies, key);
    if (tally == NULL) {
        tally = g_new0(struct tally, 1);
        tally->key = g_ptr_array_ref(key);
        g_hash_table_insert(tallies, key, tally);
    }
    g_ptr_array_unref(key);
    for (int i = 0; i < CHANGE_FIGURES; i++)
        tally->figures[side][i] += sqlite3_column_int64(row, FIRST_FIGURE_COLUMN + i);
    return tally;
}

static GPtrArray *key_of(const char *first, const char *second, const char *third)
{
    const char *parts[] = {first, second, third};
    GPtrArray *key = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        g_ptr_array_add(key, (void *)g_intern_string(parts[i] != NULL ? parts[i] : ""));
    return key;
}

/* The frame that names a row. A stripped library's many offsets say less than the one named
 * function that called into it, and so do the addresses of precompiled managed code. */
static const struct stack_frame *naming_frame(const struct stack *stack)
{
    const struct stack_frame *site = &stack->frames[stack->site];
    for (const struct stack_frame *at = site; at < stack->frames + stack->count; at++) {
        if (at->named && at->in_program)
            return *site->module == '\0' || strcmp(at->module, site->module) != 0 ? at : site;
    }
    return site;
}

static void count_function(GHashTable *functions, const struct stack *stack, const char *module,
                           enum side side, sqlite3_stmt *row)
{
    const struct stack_frame *frame = stack->count > 0 ? naming_frame(stack) : NULL;
    const char *memory = g_intern_string((const char *)sqlite3_column_text(row, MEMORY_COLUMN));
    const char *function = frame != NULL ? g_intern_string(frame->function) : NULL;
    bool inside = frame != NULL && frame != &stack->frames[stack->site] && module != NULL;
    GPtrArray *callers = identity_of_stack(stack);
    bool portable = frame != NULL && frame->named && frame->in_program;
    GPtrArray *key = key_of(portable ? g_ptr_array_remove_index(callers, 0) : function, memory,
                            inside ? module : NULL);

    struct tally *tally = count_row(functions, key, side, row);
    tally->function = function;
    tally->module = module;
    tally->memory = memory;
    tally->inside_module = inside;
    if (tally->stacks == NULL)
        tally->stacks = tallies_new();
    count_row(tally->stacks, callers, side, row);
}

static void count_side(GHashTable *functions, GHashTable *modules, const char *sql,
                       const struct moment *moment, enum side side, GError **error)
{
    const struct parameter *snapshot = BIND(bind_int("?1", moment->snapshot_id));
    g_autoptr(StackReader) reader = stack_reader_new(moment->db, error);
    g_autoptr(sqlite3_stmt) row = statement_prepare(moment->db, sql, snapshot, error);
    g_autoptr(json_t) process =
        query_row(moment->db,
                  "SELECT executable FROM processes JOIN snapshots USING (process_id)"
                  " WHERE snapshot_id = ?1",
                  snapshot, error);
    while (statement_step(row, error)) {
        struct stack stack =
            stack_reader_read(reader, sqlite3_column_int64(row, STACK_COLUMN), error);
        const char *path = stack.count > 0 ? stack.frames[stack.site].module : "";
        g_autofree char *name = *path != '\0' ? g_path_get_basename(path) : NULL;
        const char *module = g_intern_string(name);
        /* The executable may have another name in the other run. */
        GPtrArray *key = key_of(field_is(process, "executable", path) ? "/" : module, NULL, NULL);
        count_row(modules, key, side, row)->module = module;
        count_function(functions, &stack, module, side, row);
    }
}

static int64_t size_of_change(const struct tally *tally, int figure)
{
    return ABS(tally->figures[SIDE_NEW][figure] - tally->figures[SIDE_OLD][figure]);
}

static int largest_change_first(const void *left, const void *right)
{
    const struct tally *a = *(const struct tally *const *)left;
    const struct tally *b = *(const struct tally *const *)right;
    for (int i = 0; i < CHANGE_FIGURES; i++) {
        if (size_of_change(a, i) != size_of_change(b, i))
            return size_of_change(a, i) > size_of_change(b, i) ? -1 : 1;
    }
    return identity_compare(a->key, b->key);
}

static GPtrArray *changed_tallies(GHashTable *tallies)
{
    GPtrArray *changed = g_ptr_array_new();
    GHashTableIter each;
    void *value;
    g_hash_table_iter_init(&each, tallies);
    while (g_hash_table_iter_next(&each, NULL, &value)) {
        const struct tally *tally = value;
        if (memcmp(tally->figures[SIDE_OLD], tally->figures[SIDE_NEW], sizeof *tally->figures) != 0)
            g_ptr_array_add(changed, value);
    }
    g_ptr_array_sort(changed, largest_change_first);
    return changed;
}

json_t *change_new(const json_t *old, const json_t *new)
{
    bool known = json_is_integer(old) && json_is_integer(new);
    return json_pack("{sO? sO? so}", "old", old, "new", new, "change",
                     known ? json_integer(json_integer_value(new) - json_integer_value(old))
                           : json_null());
}

/* Adds the figures to `object` and returns it. */
static json_t *with_figures(json_t *object, const struct tally *tally,
                            const struct change_query *query)
{
    for (int i = 0; i < CHANGE_FIGURES; i++) {
        g_autoptr(json_t) old = json_integer(tally->figures[SIDE_OLD][i]);
        g_autoptr(json_t) new = json_integer(tally->figures[SIDE_NEW][i]);
        json_object_set_new(object, query->figures[i], change_new(old, new));
    }
    return object;
}

static json_t *describe_function(const struct tally *function, const struct change_query *query)
{
    json_t *site = json_pack("{so so sb}", "function", json_text(function->function), "module",
                             json_text(function->module), "inside_module", function->inside_module);
    if (function->memory != NULL)
        json_object_set_new(site, "memory", json_text(function->memory));
    json_t *list = json_array();
    json_object_set_new(with_figures(site, function, query), "stacks", list);

    g_autoptr(GPtrArray) stacks = changed_tallies(function->stacks);
    for (guint i = 0; i < MIN(stacks->len, MAX_STACKS); i++) {
        const struct tally *stack = stacks->pdata[i];
        json_t *callers = json_array();
        for (guint depth = 0; depth < stack->key->len; depth++)
            json_array_append_new(callers, json_text(stack->key->pdata[depth]));
        json_array_append_new(list,
                              with_figures(json_pack("{so}", "callers", callers), stack, query));
    }
    return site;
}

static json_t *describe_module(const struct tally *module, const struct change_query *query)
{
    return with_figures(json_pack("{so}", "module", json_text(module->module)), module, query);
}

static json_t *describe_all(GHashTable *tallies, const struct change_query *query,
                            json_t *(*describe)(const struct tally *, const struct change_query *))
{
    g_autoptr(GPtrArray) changed = changed_tallies(tallies);
    json_t *list = json_array();
    for (guint i = 0; i < changed->len; i++)
        json_array_append_new(list, describe(changed->pdata[i], query));
    return list;
}

void site_changes_add(json_t *difference, const char *sites_key, const char *modules_key,
                      const struct change_query *query, const struct moment moments[SIDES],
                      GError **error)
{
    g_autoptr(GHashTable) functions = tallies_new();
    g_autoptr(GHashTable) modules = tallies_new();
    for (int side = 0; side < SIDES; side++)
        count_side(functions, modules, query->sql, &moments[side], side, error);
    json_object_set_new(difference, sites_key, describe_all(functions, query, describe_function));
    if (modules_key != NULL)
        json_object_set_new(difference, modules_key, describe_all(modules, query, describe_module));
}
