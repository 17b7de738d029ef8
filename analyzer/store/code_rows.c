#include "analyzer/store/load.h"

#include "analyzer/store/script_sites.h"
#include "analyzer/store/statement.h"
#include "common/base/text.h"

/* Where a list of frame ids goes on: a row of _stacks, and a character in it counted from 1. */
struct place {
    uint32_t stack, start;
};

struct code_writer {
    struct rows *rows;
    const struct trace_code *code;
    struct symbolizer *symbolizer;
    struct symbol_module **modules;
    GHashTable *name_ids;
    GArray *resolved;     /* struct symbol_frame, by frame_id; a recorded frame gives several */
    uint32_t *first_ids;  /* by recorded frame, and one more: its first frame_id */
    struct place *places; /* by node: where its frames start */
    struct script_site *script_sites;
    GString *ids, *depths;
    GArray *stack_frames, *stack_ids;
};

static void write_modules(struct code_writer *writer)
{
    for (guint id = 1; id < writer->code->modules->len; id++) {
        const struct trace_module *module =
            &g_array_index(writer->code->modules, struct trace_module, id);
        writer->modules[id] = symbolizer_module(writer->symbolizer, module->path, module->build_id);
        struct symbol_status status = symbolizer_status(writer->symbolizer, writer->modules[id]);
        g_autofree char *raw_path = g_strescape(module->path, NULL);
        g_autofree char *name = g_path_get_basename(module->path);
        rows_add(writer->rows, "_modules", NUMBERS(id),
                 TEXTS(raw_path, module->path, name, unless_empty(module->build_id),
                       symbol_level_name(status.level), status.file, status.rejected));
    }
}

bool declare_stored_modules(sqlite3 *db, struct symbolizer *symbolizer)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(sqlite3_stmt) modules =
        statement_prepare(db, "SELECT raw_path, build_id FROM _modules", NULL, &error);
    while (statement_step(modules, &error)) {
        g_autofree char *path = g_strcompress((const char *)sqlite3_column_text(modules, 0));
        symbolizer_module(symbolizer, path, (const char *)sqlite3_column_text(modules, 1));
    }
    return error == NULL;
}

static uint64_t name_id(struct code_writer *writer, const char *name)
{
    if (name == NULL)
        return UNKNOWN;
    guint id = GPOINTER_TO_UINT(g_hash_table_lookup(writer->name_ids, name));
    if (id == 0) {
        id = g_hash_table_size(writer->name_ids) + 1;
        g_hash_table_insert(writer->name_ids, (char *)name, GUINT_TO_POINTER(id));
        rows_add(writer->rows, "_names", NUMBERS(id), TEXTS(name));
    }
    return id;
}

static void write_frame(struct code_writer *writer, const struct trace_frame *recorded,
                        const struct symbol_frame *frame)
{
    uint64_t function = name_id(writer, frame->function), file = name_id(writer, frame->file);
    uint64_t role = name_id(writer, frame_role_name(frame->role));
    uint64_t symbol = name_id(writer, frame->symbol);
    rows_add(writer->rows, "_frames",
             NUMBERS(writer->resolved->len, function, file, unless_zero(frame->line),
                     frame->inlined, unless_zero(recorded->module),
                     known_if(recorded->module != 0, recorded->offset), role, frame->named, symbol),
             NO_TEXTS);
    g_array_append_vals(writer->resolved, frame, 1);
}

static void write_frames(struct code_writer *writer)
{
    const struct trace_code *code = writer->code;
    for (guint id = 1; id < code->frames->len; id++) {
        const struct trace_frame *recorded = &g_array_index(code->frames, struct trace_frame, id);
        const struct symbol_frame *frames;
        size_t count =
            symbolizer_resolve(writer->symbolizer, writer->modules[recorded->module],
                               recorded->offset, code->symbols->pdata[recorded->symbol], &frames);
        writer->first_ids[id] = writer->resolved->len;
        for (size_t i = 0; i < count; i++)
            write_frame(writer, recorded, &frames[i]);
    }
    writer->first_ids[code->frames->len] = writer->resolved->len;
}

/* An interned "handle (app.py:18)". */
static const char *script_label(const struct trace_code *code,
                                const struct trace_script_frame *frame)
{
    const char *function = code->symbols->pdata[frame->function];
    g_autofree char *file = text_source_name(code->symbols->pdata[frame->file]);
    g_autofree char *label = frame->line != 0
                                 ? g_strdup_printf("%s (%s:%u)", function, file, frame->line)
                                 : g_strdup_printf("%s (%s)", function, file);
    return g_intern_string(label);
}

static void write_script_frames(struct code_writer *writer)
{
    const struct trace_code *code = writer->code;
    for (uint32_t id = 1; id < code->script_frames->len; id++) {
        const struct trace_script_frame *frame = trace_script_frame(code, id);
        const struct script_site *site = &writer->script_sites[id];
        if (site->innermost != id)
            continue;
        uint64_t language = name_id(writer, script_language_name(frame->language));
        uint64_t function = name_id(writer, code->symbols->pdata[frame->function]);
        uint64_t file = name_id(writer, code->symbols->pdata[frame->file]);
        uint64_t role = name_id(writer, site->role);
        uint64_t label = name_id(writer, script_label(code, frame));
        rows_add(writer->rows, "_script_frames",
                 NUMBERS(id, unless_zero(writer->script_sites[frame->parent].innermost), language,
                         function, file, unless_zero(frame->line), site->level, role, label),
                 NO_TEXTS);
    }
}

static struct trace_node get_node(const struct code_writer *writer, uint32_t node)
{
    return g_array_index(writer->code->nodes, struct trace_node, node);
}

static const struct symbol_frame *get_frame(const struct code_writer *writer, uint32_t frame_id)
{
    return &g_array_index(writer->resolved, struct symbol_frame, frame_id);
}

/* This runs for millions of frames, where printf would take most of the load's time. */
static void append_id(GString *ids, uint32_t id)
{
    char digits[16], *start = digits + sizeof digits;
    do {
        *--start = (char)('0' + id % 10);
    } while ((id /= 10) > 0);
    *--start = ',';
    g_string_append_len(ids, start, digits + sizeof digits - start);
}

static void list_own_frames(struct code_writer *writer, uint32_t id,
                            const struct trace_stack *stack)
{
    g_string_truncate(writer->ids, 0);
    for (uint32_t node = stack->first_node + stack->count; node-- > stack->first_node;) {
        uint32_t frame = get_node(writer, node).frame;
        writer->places[node] = (struct place){id, writer->ids->len + 1};
        for (uint32_t i = writer->first_ids[frame]; i < writer->first_ids[frame + 1]; i++)
            append_id(writer->ids, i);
    }
}

/* A C++ runtime that was loaded late calls malloc from its own operator new, which the tracer
 * otherwise replaces. A stack starts at the caller either way. */
static uint32_t skip_operator_new(const struct code_writer *writer, uint32_t node)
{
    for (; get_node(writer, node).parent != 0; node = get_node(writer, node).parent) {
        uint32_t frame = get_node(writer, node).frame;
        const struct trace_frame *recorded =
            &g_array_index(writer->code->frames, struct trace_frame, frame);
        if (recorded->module == 0 ||
            !g_str_has_prefix(get_frame(writer, writer->first_ids[frame + 1] - 1)->function,
                              "operator new"))
            break;
        const char *path =
            g_array_index(writer->code->modules, struct trace_module, recorded->module).path;
        if (strstr(path, "/libstdc++.") == NULL && strstr(path, "/libc++") == NULL)
            break;
    }
    return node;
}

struct site_frames {
    uint64_t site_id, caller_id;
};

/* Most stacks have their site near the leaf, so the rest is fetched only as far as it is needed. */
static struct site_frames find_site(struct code_writer *writer, uint32_t node)
{
    enum { FIRST_LOOK_FRAMES = 12 };
    g_array_set_size(writer->stack_frames, 0);
    g_array_set_size(writer->stack_ids, 0);
    for (guint wanted = FIRST_LOOK_FRAMES; node != 0; wanted *= 2) {
        for (; node != 0 && writer->stack_ids->len < wanted; node = get_node(writer, node).parent) {
            uint32_t frame = get_node(writer, node).frame;
            for (uint32_t id = writer->first_ids[frame]; id < writer->first_ids[frame + 1]; id++) {
                g_array_append_vals(writer->stack_frames, get_frame(writer, id), 1);
                g_array_append_val(writer->stack_ids, id);
            }
        }
        const struct symbol_frame *frames = (const struct symbol_frame *)writer->stack_frames->data;
        const uint32_t *ids = (const uint32_t *)writer->stack_ids->data;
        size_t count = writer->stack_frames->len;
        struct symbol_site site = symbol_site_of(frames, count);
        if (node == 0 || site.is_final)
            return (struct site_frames){ids[site.index],
                                        site.caller < count ? ids[site.caller] : UNKNOWN};
    }
    return (struct site_frames){UNKNOWN, UNKNOWN};
}

/* Stores the depths of the evaluator's calls, innermost first, and returns how many there are. */
static uint32_t find_evaluators(const struct code_writer *writer, uint32_t node,
                                enum trace_language language, uint32_t *depths)
{
    uint32_t count = 0;
    for (uint32_t depth = 0; node != 0; node = get_node(writer, node).parent) {
        uint32_t frame = get_node(writer, node).frame, end = writer->first_ids[frame + 1];
        depth += end - writer->first_ids[frame];
        if (script_is_evaluator(language, get_frame(writer, end - 1)->function))
            depths[count++] = depth - 1;
    }
    return count;
}

/* Where the evaluator has no name, it shows as a run of three or more nameless frames of the
 * interpreter. Stores the depth of the innermost run that called a named function, or else of the
 * innermost run, and returns 1; or returns 0. */
static uint32_t find_nameless_evaluator(const struct code_writer *writer, uint32_t node,
                                        enum trace_language language, uint32_t *found)
{
    enum { RUN = 3 };
    uint32_t count = 0, run = 0;
    for (uint32_t depth = 0; node != 0; node = get_node(writer, node).parent) {
        uint32_t frame = get_node(writer, node).frame, end = writer->first_ids[frame + 1];
        const struct symbol_frame *outer = get_frame(writer, end - 1);
        depth += end - writer->first_ids[frame];
        run = !outer->named && script_may_be_evaluator(language, outer->function) ? run + 1 : 0;
        if (run != RUN)
            continue;
        *found = depth - RUN;
        count = 1;
        if (*found > 0)
            break;
    }
    return count;
}

/* Pairs the script's levels with the evaluator's calls from the inside, since either stack may lack
 * its outer end. A call is missed where it has jumped to a part of the evaluator that has no name,
 * so in a whole stack the innermost levels may have to share one. */
static const char *list_evaluator_depths(struct code_writer *writer, uint32_t leaf,
                                         const struct script_site *script)
{
    uint32_t depths[TRACE_MAX_STACK_DEPTH];
    enum trace_language language = trace_script_frame(writer->code, script->innermost)->language;
    uint32_t count = script->innermost != 0 ? find_evaluators(writer, leaf, language, depths) : 0;
    if (count == 0 && script->innermost != 0)
        count = find_nameless_evaluator(writer, leaf, language, depths);
    if (count == 0)
        return NULL;
    bool is_whole = get_node(writer, leaf).depth < TRACE_MAX_STACK_DEPTH;
    uint32_t last = is_whole ? MIN(script->level, count) : script->level;
    g_string_truncate(writer->depths, 0);
    for (uint32_t level = 0; level <= script->level; level++)
        append_id(writer->depths, depths[MIN(last - MIN(level, last), count - 1)]);
    writer->depths->str[0] = '[';
    return g_string_append_c(writer->depths, ']')->str;
}

static void write_stack(struct code_writer *writer, uint32_t id)
{
    const struct trace_stack *stack = &g_array_index(writer->code->stacks, struct trace_stack, id);
    list_own_frames(writer, id, stack);
    uint32_t leaf = skip_operator_new(writer, trace_stack_leaf(writer->code, id));
    struct place first = writer->places[leaf], next = writer->places[stack->parent_node];
    struct site_frames site = find_site(writer, leaf);
    const struct script_site *script = &writer->script_sites[stack->script_frame];
    rows_add(writer->rows, "_stacks",
             NUMBERS(stack_key(id), site.site_id, unless_zero(first.stack), first.start,
                     unless_zero(next.stack), next.start, site.caller_id,
                     unless_zero(script->innermost), unless_zero(script->site)),
             TEXTS(writer->ids->str, list_evaluator_depths(writer, leaf, script)));
}

void write_code(struct rows *rows, const struct trace_code *code, struct symbolizer *symbolizer)
{
    struct code_writer writer = {
        .rows = rows,
        .code = code,
        .symbolizer = symbolizer,
        .modules = g_new0(struct symbol_module *, code->modules->len),
        .name_ids = g_hash_table_new(g_str_hash, g_str_equal),
        .resolved = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct symbol_frame)), 1),
        .first_ids = g_new0(uint32_t, code->frames->len + 1),
        .places = g_new0(struct place, code->nodes->len),
        .script_sites = script_sites_new(code),
        .ids = g_string_new(NULL),
        .depths = g_string_new(NULL),
        .stack_frames = g_array_new(FALSE, FALSE, sizeof(struct symbol_frame)),
        .stack_ids = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    write_modules(&writer);
    write_frames(&writer);
    write_script_frames(&writer);
    for (uint32_t id = 1; id < code->stacks->len; id++)
        write_stack(&writer, id);
    write_stack(&writer, 0);

    g_array_unref(writer.stack_ids);
    g_array_unref(writer.stack_frames);
    g_string_free(writer.ids, TRUE);
    g_string_free(writer.depths, TRUE);
    g_free(writer.script_sites);
    g_free(writer.places);
    g_free(writer.first_ids);
    g_array_unref(writer.resolved);
    g_hash_table_unref(writer.name_ids);
    g_free(writer.modules);
}
