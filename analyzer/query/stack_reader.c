/* Stacks share their outer parts, and frames recur in many, so each of either is fetched once.
 * schema/tables.sql says how they are stored. */
#include "analyzer/query/stack_reader.h"

#include <stdlib.h>
#include <string.h>

/* The columns of stacks/part, stacks/frame and stacks/script_frame. */
enum {
    SITE_FRAME,
    FIRST_ID,
    FIRST_START,
    NEXT_ID,
    NEXT_START,
    FRAME_IDS,
    SCRIPT_FRAME,
    SCRIPT_SITE,
    DEPTHS
};
enum { FUNCTION, SYMBOL, SOURCE, ROLE, MODULE, LINE, MODULE_ID, OFFSET, INLINED, NAMED };
enum { LANGUAGE = SYMBOL, SCRIPT_LINE = MODULE, PARENT, LEVEL, LABEL };

/* Bounds the walk in a database whose parts were made to form a loop. */
enum { MOST_FRAMES = 1 << 16 };

struct place {
    int64_t part, start;
};

struct stack_part {
    int64_t site_frame;
    struct place first, next;
    const char *frame_ids;
    int64_t length;
    int64_t script_frame, script_site;
    const char *evaluator_depths;
};

struct script_node {
    struct stack_frame frame;
    int64_t parent, level;
};

struct stack_reader {
    sqlite3_stmt *part_query, *site_query, *frame_query, *script_query;
    GHashTable *parts, *known_frames, *script_nodes; /* by id */
    GStringChunk *strings;
    GArray *frames, *mixed;
    GArray *depths; /* size_t, by level */
};

struct stack_reader *stack_reader_new(sqlite3 *db, GError **error)
{
    struct stack_reader *reader = g_new0(struct stack_reader, 1);
    reader->part_query = statement_prepare(db, SQL("stacks/part"), BIND(bind_int(":id", 0)), error);
    reader->site_query = statement_prepare(db, SQL("stacks/site"), BIND(bind_int(":id", 0)), error);
    reader->frame_query =
        statement_prepare(db, SQL("stacks/frame"), BIND(bind_int(":id", 0)), error);
    reader->script_query =
        statement_prepare(db, SQL("stacks/script_frame"), BIND(bind_int(":id", 0)), error);
    reader->parts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    reader->known_frames = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    reader->script_nodes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    reader->strings = g_string_chunk_new(4096);
    reader->frames = g_array_new(false, false, sizeof(struct stack_frame));
    reader->mixed = g_array_new(false, false, sizeof(struct stack_frame));
    reader->depths = g_array_new(false, false, sizeof(size_t));
    return reader;
}

void stack_reader_free(struct stack_reader *reader)
{
    sqlite3_finalize(reader->part_query);
    sqlite3_finalize(reader->site_query);
    sqlite3_finalize(reader->frame_query);
    sqlite3_finalize(reader->script_query);
    g_hash_table_unref(reader->script_nodes);
    g_hash_table_unref(reader->parts);
    g_hash_table_unref(reader->known_frames);
    g_string_chunk_free(reader->strings);
    g_array_unref(reader->frames);
    g_array_unref(reader->mixed);
    g_array_unref(reader->depths);
    g_free(reader);
}

static bool fetch(sqlite3_stmt *query, int64_t id, GError **error)
{
    sqlite3_reset(query);
    sqlite3_bind_int64(query, 1, id);
    return statement_step(query, error);
}

static const char *text_at(struct stack_reader *reader, sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text != NULL ? g_string_chunk_insert_const(reader->strings, text) : "";
}

static const struct stack_part *find_part(struct stack_reader *reader, int64_t id, GError **error)
{
    struct stack_part *part = g_hash_table_lookup(reader->parts, GSIZE_TO_POINTER(id));
    sqlite3_stmt *row = reader->part_query;

    if (part != NULL || !fetch(row, id, error))
        return part;
    part = g_new(struct stack_part, 1);
    *part = (struct stack_part){
        .site_frame = sqlite3_column_int64(row, SITE_FRAME),
        .first = {sqlite3_column_int64(row, FIRST_ID), sqlite3_column_int64(row, FIRST_START)},
        .next = {sqlite3_column_int64(row, NEXT_ID), sqlite3_column_int64(row, NEXT_START)},
        .frame_ids = text_at(reader, row, FRAME_IDS),
        .script_frame = sqlite3_column_int64(row, SCRIPT_FRAME),
        .script_site = sqlite3_column_int64(row, SCRIPT_SITE),
        .evaluator_depths = text_at(reader, row, DEPTHS),
    };
    part->length = (int64_t)strlen(part->frame_ids);
    g_hash_table_insert(reader->parts, GSIZE_TO_POINTER(id), part);
    return part;
}

static const struct stack_frame *find_frame(struct stack_reader *reader, int64_t id, GError **error)
{
    struct stack_frame *frame = g_hash_table_lookup(reader->known_frames, GSIZE_TO_POINTER(id));
    sqlite3_stmt *row = reader->frame_query;

    if (frame != NULL || id == 0 || !fetch(row, id, error))
        return frame;
    frame = g_new(struct stack_frame, 1);
    *frame = (struct stack_frame){
        .id = id,
        .function = text_at(reader, row, FUNCTION),
        .symbol = text_at(reader, row, SYMBOL),
        .file = text_at(reader, row, SOURCE),
        .role = text_at(reader, row, ROLE),
        .module = text_at(reader, row, MODULE),
        .line = sqlite3_column_int64(row, LINE),
        .module_id = sqlite3_column_int64(row, MODULE_ID),
        .module_offset = sqlite3_column_int64(row, OFFSET),
        .inlined = sqlite3_column_int(row, INLINED),
        .named = sqlite3_column_int(row, NAMED),
    };
    frame->label = frame->function;
    frame->in_program = strcmp(frame->role, "program") == 0;
    frame->in_system = strcmp(frame->role, "libc") == 0 || strcmp(frame->role, "loader") == 0;
    g_hash_table_insert(reader->known_frames, GSIZE_TO_POINTER(id), frame);
    return frame;
}

static void append_frames(struct stack_reader *reader, struct place at, GError **error)
{
    for (int steps = 0; at.part != 0 && steps < MOST_FRAMES; steps++) {
        const struct stack_part *part = find_part(reader, at.part, error);
        if (part == NULL)
            return;
        char *next = (char *)part->frame_ids + CLAMP(at.start - 1, 0, part->length);
        while (*next == ',') {
            const struct stack_frame *frame =
                find_frame(reader, strtoll(next + 1, &next, 10), error);
            if (frame != NULL)
                g_array_append_vals(reader->frames, frame, 1);
        }
        at = part->next;
    }
}

struct stack stack_reader_read(struct stack_reader *reader, int64_t stack_id, GError **error)
{
    const struct stack_part *head =
        reader->script_query != NULL ? find_part(reader, stack_id, error) : NULL;
    if (head == NULL)
        return (struct stack){0};

    g_array_set_size(reader->frames, 0);
    append_frames(reader, head->first, error);
    struct stack stack = {(const void *)reader->frames->data, reader->frames->len, 0, 0};
    const struct stack_frame *site = find_frame(reader, head->site_frame, error);

    /* Names are interned, so equal ones have one address. */
    while (site != NULL && stack.site < stack.count &&
           stack.frames[stack.site].function != site->function)
        stack.site++;
    if (stack.site == stack.count)
        stack.site = 0;
    stack.first = stack.site;
    return stack;
}

static const struct script_node *find_script_node(struct stack_reader *reader, int64_t id,
                                                  GError **error)
{
    struct script_node *node = g_hash_table_lookup(reader->script_nodes, GSIZE_TO_POINTER(id));
    sqlite3_stmt *row = reader->script_query;

    if (node != NULL || id == 0 || !fetch(row, id, error))
        return node;
    node = g_new(struct script_node, 1);
    node->frame = (struct stack_frame){
        .id = -id,
        .function = text_at(reader, row, FUNCTION),
        .label = text_at(reader, row, LABEL),
        .symbol = "",
        .file = text_at(reader, row, SOURCE),
        .role = text_at(reader, row, ROLE),
        .module = "",
        .language = text_at(reader, row, LANGUAGE),
        .line = sqlite3_column_int64(row, SCRIPT_LINE),
        .named = true,
    };
    node->frame.in_program = strcmp(node->frame.role, "program") == 0;
    node->parent = CLAMP(sqlite3_column_int64(row, PARENT), 0, id - 1);
    node->level = sqlite3_column_int64(row, LEVEL);
    g_hash_table_insert(reader->script_nodes, GSIZE_TO_POINTER(id), node);
    return node;
}

static const char *function_of(const struct stack_frame *frame)
{
    return frame != NULL && *frame->function != '\0' ? frame->function : NULL;
}

struct stack_site stack_reader_site(struct stack_reader *reader, int64_t stack_id, GError **error)
{
    enum { OWN_FRAME, CALLER_FRAME, SCRIPT_NODE };
    sqlite3_stmt *row = reader->site_query;
    if (reader->script_query == NULL || !fetch(row, stack_id, error))
        return (struct stack_site){0};
    const struct stack_frame *frame =
        find_frame(reader, sqlite3_column_int64(row, OWN_FRAME), error);
    const struct script_node *script =
        find_script_node(reader, sqlite3_column_int64(row, SCRIPT_NODE), error);

    return (struct stack_site){
        .function = function_of(frame),
        .caller = function_of(find_frame(reader, sqlite3_column_int64(row, CALLER_FRAME), error)),
        .script_function = script != NULL ? function_of(&script->frame) : NULL,
        .script_name = script != NULL && *script->frame.file != '\0' ? script->frame.label : NULL,
        .line = frame != NULL ? frame->line : 0,
        .is_generated = function_of(frame) != NULL && *frame->module == '\0',
    };
}

static void read_depths(GArray *depths, const char *text)
{
    g_array_set_size(depths, 0);
    for (char *next = (char *)text; *next == '[' || *next == ',';) {
        size_t depth = strtoull(next + 1, &next, 10);
        g_array_append_val(depths, depth);
    }
}

/* Where no evaluator was found, script frames lie outside all native ones. */
static size_t native_depth(const GArray *depths, int64_t level, const struct stack *native)
{
    size_t depth = (uint64_t)level < depths->len ? g_array_index(depths, size_t, level) : SIZE_MAX;
    return MIN(depth, native->count);
}

/* Of the interpreter's own frames, only the named ones that the innermost script frame called tell
 * its author anything. Outside the script, only a program that embeds it does. */
static void add_native_frames(GArray *mixed, const struct stack *native, size_t from, size_t to,
                              size_t evaluator)
{
    int64_t interpreter = evaluator < native->count ? native->frames[evaluator].module_id : -1;
    if (native->count == 1) /* an object that the interpreter made has no more */
        interpreter = native->frames[0].module_id;
    for (size_t i = from; i < to; i++) {
        struct stack_frame frame = native->frames[i];
        frame.in_interpreter = frame.module_id == interpreter;
        bool folded = frame.in_interpreter && (i >= evaluator || !frame.named);
        if (to == native->count && i >= evaluator)
            folded |= !frame.named || !frame.in_program || g_str_equal(frame.function, "_start");
        if (!folded)
            g_array_append_val(mixed, frame);
    }
}

struct stack stack_reader_mix(struct stack_reader *reader, int64_t stack_id, struct stack native,
                              GError **error)
{
    struct stack stack = {0};
    const struct stack_part *head = g_hash_table_lookup(reader->parts, GSIZE_TO_POINTER(stack_id));
    const struct script_node *node =
        head != NULL ? find_script_node(reader, head->script_frame, error) : NULL;
    if (node == NULL)
        return native;

    GArray *mixed = g_array_set_size(reader->mixed, 0);
    read_depths(reader->depths, head->evaluator_depths);
    size_t evaluator = native_depth(reader->depths, node->level, &native);
    size_t next = MIN(native.site, evaluator);
    add_native_frames(mixed, &native, 0, next, evaluator);
    stack.first = mixed->len;
    for (; node != NULL; node = find_script_node(reader, node->parent, error)) {
        size_t depth = MAX(next, native_depth(reader->depths, node->level, &native));
        add_native_frames(mixed, &native, next, depth, evaluator);
        next = depth;
        stack.site = -node->frame.id == head->script_site ? mixed->len : stack.site;
        g_array_append_vals(mixed, &node->frame, 1);
    }
    add_native_frames(mixed, &native, next, native.count, evaluator);
    stack.frames = (const void *)mixed->data;
    stack.count = mixed->len;
    return stack;
}

struct stack stack_reader_read_mixed(struct stack_reader *reader, int64_t stack_id, GError **error)
{
    return stack_reader_mix(reader, stack_id, stack_reader_read(reader, stack_id, error), error);
}
