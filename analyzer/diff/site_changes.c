#include "analyzer/diff/site_changes.h"

#include <string.h>

#include "analyzer/query/identity.h"

enum { FIGURES = 3, MAX_STACKS = 10 };

/* Rows are ordered by the change in the first of their figures, and then in the others. */
static const char *const block_figures[FIGURES] = {"live_bytes", "live_blocks", "pinned_bytes"};
static const char *const mapping_figures[FIGURES] = {"resident_bytes", "private_bytes",
                                                     "virtual_bytes"};

/* A module, a function or a stack. Text is interned, and NULL where it does not apply. */
struct tally {
    GPtrArray *key; /* an identity */
    const char *function, *module, *memory;
    bool inside_module; /* the calls were made by nameless code that `function` called */
    int64_t figures[SIDES][FIGURES];
    GTree *stacks;  /* of a function: an identity map of tallies */
    GTree *lines;   /* the same, of a script's function */
    json_t *script; /* of one of those lines: its script_ keys */
};

/* One row of diff/blocks or diff/mappings. */
struct usage {
    enum side side;
    struct stack stack;
    const char *function, *module; /* of its native site */
    const char *memory;
    int64_t figures[FIGURES];
};

static void free_tally(void *data)
{
    struct tally *tally = data;
    g_clear_pointer(&tally->stacks, g_tree_unref);
    g_clear_pointer(&tally->lines, g_tree_unref);
    json_decref(tally->script);
    g_free(tally);
}

/* Takes `key`. */
static struct tally *count(GTree *tallies, GPtrArray *key, const struct usage *usage)
{
    struct tally *tally = identity_map_entry(tallies, key, sizeof *tally);
    for (int i = 0; i < FIGURES; i++)
        tally->figures[usage->side][i] += usage->figures[i];
    tally->module = usage->module;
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

static void count_function(GTree *functions, const struct usage *usage)
{
    const struct stack *stack = &usage->stack;
    const struct stack_frame *frame = stack->count > 0 ? naming_frame(stack) : NULL;
    const char *function = frame != NULL ? g_intern_string(frame->function) : NULL;
    bool inside = frame != NULL && frame != &stack->frames[stack->site] && usage->module != NULL;
    GPtrArray *callers = identity_of_stack(stack);
    bool portable = frame != NULL && frame->named && frame->in_program;
    GPtrArray *key = key_of(portable ? g_ptr_array_remove_index(callers, 0) : function,
                            usage->memory, inside ? usage->module : NULL);

    struct tally *tally = count(functions, key, usage);
    tally->function = function;
    tally->memory = usage->memory;
    tally->inside_module = inside;
    if (tally->stacks == NULL)
        tally->stacks = identity_map_new(free_tally);
    count(tally->stacks, callers, usage);
}

/* Lines move when a script is edited, so those of two recordings are matched by their function. */
static void count_script(GTree *functions, const struct usage *usage, bool by_line)
{
    const struct stack_frame *site = &usage->stack.frames[usage->stack.site];
    GPtrArray *callers = identity_of_stack(&usage->stack);
    GPtrArray *key =
        key_of(g_ptr_array_remove_index(callers, 0), usage->memory, by_line ? site->label : NULL);
    struct tally *tally = count(functions, key, usage);
    tally->memory = usage->memory;
    if (tally->stacks == NULL)
        tally->stacks = identity_map_new(free_tally);
    if (tally->lines == NULL)
        tally->lines = identity_map_new(free_tally);
    count(tally->stacks, callers, usage);

    struct tally *line = count(tally->lines, key_of(site->label, NULL, NULL), usage);
    line->function = usage->function;
    if (line->script == NULL)
        line->script = json_pack("{so so so so}", "script_function", json_text(site->function),
                                 "script_file", json_text(site->file), "script_line",
                                 site->line != 0 ? json_integer(site->line) : json_null(),
                                 "script_name", json_text(site->label));
}

/* Its stack lasts until the reader's next. */
static struct usage read_usage(struct stack_reader *reader, const json_t *row,
                               const char *const *figures, const char **path, GError **error)
{
    struct usage usage = {.stack = stack_reader_read(reader, field_int(row, "stack_id"), error),
                          .memory = g_intern_string(field_text(row, "memory"))};
    const struct stack_frame *site =
        usage.stack.count > 0 ? &usage.stack.frames[usage.stack.site] : NULL;
    *path = site != NULL ? site->module : "";
    g_autofree char *name = **path != '\0' ? g_path_get_basename(*path) : NULL;
    usage.module = g_intern_string(name);
    usage.function = site != NULL ? g_intern_string(site->function) : NULL;
    usage.stack = stack_reader_mix(reader, field_int(row, "stack_id"), usage.stack, error);
    for (int i = 0; i < FIGURES; i++)
        usage.figures[i] = field_int(row, figures[i]);
    return usage;
}

static void count_side(GTree *functions, GTree *modules, const char *sql,
                       const char *const *figures, const struct diff_input inputs[SIDES],
                       enum side side, GError **error)
{
    const struct diff_input *input = &inputs[side];
    const struct parameter *snapshot = BIND(bind_int(":snapshot", input->snapshot_id));
    g_autoptr(StackReader) reader = stack_reader_new(input->db, error);
    g_autoptr(json_t) process = query_row(input->db, SQL("diff/executable"), snapshot, error);
    g_autoptr(sqlite3_stmt) rows = statement_prepare(input->db, sql, snapshot, error);
    while (statement_step(rows, error)) {
        g_autoptr(json_t) row = row_to_json(rows);
        const char *path;
        struct usage usage = read_usage(reader, row, figures, &path, error);
        usage.side = side;
        /* The executable may have another name in the other run. */
        const char *module = field_is(process, "executable", path) ? "/" : usage.module;
        if (modules != NULL)
            count(modules, key_of(module, NULL, NULL), &usage);
        if (stack_has_scripts(&usage.stack))
            count_script(functions, &usage,
                         g_str_equal(inputs[SIDE_OLD].path, inputs[SIDE_NEW].path));
        else
            count_function(functions, &usage);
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
    for (int i = 0; i < FIGURES; i++) {
        if (size_of_change(a, i) != size_of_change(b, i))
            return size_of_change(a, i) > size_of_change(b, i) ? -1 : 1;
    }
    return 0;
}

json_t *change_new(const json_t *old, const json_t *new)
{
    bool known = json_is_integer(old) && json_is_integer(new);
    return json_pack("{sO? sO? so}", "old", old, "new", new, "change",
                     known ? json_integer(json_integer_value(new) - json_integer_value(old))
                           : json_null());
}

static json_t *describe_module(const struct tally *module)
{
    return json_pack("{so}", "module", json_text(module->module));
}

static json_t *describe_stack(const struct tally *stack)
{
    return json_pack("{so}", "callers", identity_to_json(stack->key));
}

/* The line that did most to move its function the way that it went. */
static const struct tally *leading_line(const struct tally *function)
{
    g_autoptr(GPtrArray) lines = identity_map_values(function->lines);
    g_ptr_array_sort(lines, largest_change_first);
    for (guint i = 0; i < lines->len; i++) {
        const struct tally *line = lines->pdata[i];
        if ((line->figures[SIDE_NEW][0] > line->figures[SIDE_OLD][0]) ==
            (function->figures[SIDE_NEW][0] > function->figures[SIDE_OLD][0]))
            return line;
    }
    return lines->pdata[0];
}

static json_t *describe_function(const struct tally *function)
{
    const struct tally *site = function->lines != NULL ? leading_line(function) : function;
    json_t *row = json_pack("{so so sb so*}", "function", json_text(site->function), "module",
                            json_text(site->module), "inside_module", function->inside_module,
                            "memory", function->memory ? json_text(function->memory) : NULL);
    json_object_update(row, site->script);
    return row;
}

/* A new array of the `most` tallies that changed most. */
static json_t *list_changes(GTree *tallies, json_t *(*describe)(const struct tally *),
                            const char *const *figures, guint most)
{
    g_autoptr(GPtrArray) sorted = identity_map_values(tallies);
    g_ptr_array_sort(sorted, largest_change_first);
    json_t *list = json_array();
    for (guint i = 0; i < MIN(sorted->len, most); i++) {
        const struct tally *tally = sorted->pdata[i];
        if (memcmp(tally->figures[SIDE_OLD], tally->figures[SIDE_NEW], sizeof *tally->figures) == 0)
            break;
        json_t *item = describe(tally);
        for (int j = 0; j < FIGURES; j++) {
            g_autoptr(json_t) old = json_integer(tally->figures[SIDE_OLD][j]);
            g_autoptr(json_t) new = json_integer(tally->figures[SIDE_NEW][j]);
            json_object_set_new(item, figures[j], change_new(old, new));
        }
        if (tally->stacks != NULL)
            json_object_set_new(item, "stacks",
                                list_changes(tally->stacks, describe_stack, figures, MAX_STACKS));
        json_array_append_new(list, item);
    }
    return list;
}

void site_changes_add(json_t *difference, const struct diff_input inputs[SIDES], GError **error)
{
    g_autoptr(GTree) sites = identity_map_new(free_tally), modules = identity_map_new(free_tally),
                     mappings = identity_map_new(free_tally);
    /* Blocks that cannot be seen on one side would all read as freed, or as new. */
    bool visible = field_int(json_object_get(difference, "old"), "blocks_visible") &&
                   field_int(json_object_get(difference, "new"), "blocks_visible");
    for (int side = 0; side < SIDES; side++) {
        if (visible)
            count_side(sites, modules, SQL("diff/blocks"), block_figures, inputs, side, error);
        count_side(mappings, NULL, SQL("diff/mappings"), mapping_figures, inputs, side, error);
    }
    json_object_set_new(difference, "sites",
                        list_changes(sites, describe_function, block_figures, G_MAXUINT));
    json_object_set_new(difference, "modules",
                        list_changes(modules, describe_module, block_figures, G_MAXUINT));
    json_object_set_new(difference, "mappings",
                        list_changes(mappings, describe_function, mapping_figures, G_MAXUINT));
}
