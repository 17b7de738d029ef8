#include "common/trace/definitions.h"

static GArray *array_with_none(size_t element_bytes)
{
    return g_array_set_size(g_array_new(FALSE, TRUE, element_bytes), 1);
}

void definitions_init(struct definitions *definitions)
{
    *definitions = (struct definitions){
        .code.modules = array_with_none(sizeof(struct trace_module)),
        .code.symbols = g_ptr_array_new(),
        .code.frames = array_with_none(sizeof(struct trace_frame)),
        .code.nodes = array_with_none(sizeof(struct trace_node)),
        .code.stacks = array_with_none(sizeof(struct trace_stack)),
        .code.script_frames = array_with_none(sizeof(struct trace_script_frame)),
        .script_depths = array_with_none(sizeof(uint16_t)),
        .names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .scratch = g_string_new(NULL),
    };
    g_ptr_array_add(definitions->code.symbols, NULL);
}

void definitions_clear(struct definitions *definitions)
{
    g_array_unref(definitions->code.modules);
    g_ptr_array_unref(definitions->code.symbols);
    g_array_unref(definitions->code.frames);
    g_array_unref(definitions->code.nodes);
    g_array_unref(definitions->code.stacks);
    g_array_unref(definitions->code.script_frames);
    g_array_unref(definitions->script_depths);
    g_hash_table_unref(definitions->names);
    g_string_free(definitions->scratch, TRUE);
}

/* One byte stays free for the empty name. */
bool reserve_names(struct writer *writer, size_t size_bytes)
{
    bool fits = writer->name_bytes + size_bytes < TRACE_MAX_NAME_BYTES;
    writer->name_bytes += fits ? size_bytes : 0;
    return writer_allows(writer, fits, "names, so later functions and files have none");
}

static const char *intern_scratch(struct fields *fields, struct definitions *definitions)
{
    char *name = g_hash_table_lookup(definitions->names, definitions->scratch->str);
    if (name != NULL)
        return name;
    definitions->name_bytes += definitions->scratch->len + 1;
    if (!fields_require(fields, definitions->name_bytes <= TRACE_MAX_NAME_BYTES,
                        "its names pass the limit of 256 MiB"))
        return "";
    name = g_strdup(definitions->scratch->str);
    g_hash_table_add(definitions->names, name);
    return name;
}

const char *take_name(struct fields *fields, struct definitions *definitions)
{
    take_text(fields, definitions->scratch, '?');
    return intern_scratch(fields, definitions);
}

uint32_t writer_module(struct writer *writer, const char *path, const GByteArray *build_id)
{
    size_t id_bytes = build_id->len <= TRACE_MAX_BUILD_ID_BYTES ? build_id->len : 0;
    if (!writer_allows(writer, writer->modules < TRACE_MAX_MODULES,
                       "modules, so later ones have no names") ||
        !reserve_names(writer, strlen(path) + 2 * id_bytes + 2))
        return 0;
    put_text(writer->body, path);
    put_bytes(writer->body, build_id->data, id_bytes);
    writer_end(writer, TRACE_MODULE);
    return ++writer->modules;
}

static void take_module(struct fields *fields, struct definitions *definitions)
{
    struct trace_module module = {.path = take_name(fields, definitions)};
    struct field_bytes build_id = take_bytes(fields);
    fields_require(fields, build_id.size <= TRACE_MAX_BUILD_ID_BYTES, "a build id is too long");
    g_string_truncate(definitions->scratch, 0);
    for (size_t i = 0; fields->fault == NULL && i < build_id.size; i++)
        g_string_append_printf(definitions->scratch, "%02x", (uint8_t)build_id.data[i]);
    module.build_id = intern_scratch(fields, definitions);

    GArray *modules = definitions->code.modules;
    if (fields_require(fields, modules->len <= TRACE_MAX_MODULES, "it has too many modules"))
        g_array_append_val(modules, module);
}

uint32_t writer_symbol(struct writer *writer, const char *name)
{
    if (!writer_allows(writer, writer->symbols < TRACE_MAX_SYMBOLS,
                       "symbols, so later functions have no names") ||
        !reserve_names(writer, strlen(name) + 1))
        return 0;
    put_text(writer->body, name);
    writer_end(writer, TRACE_SYMBOL);
    return ++writer->symbols;
}

static void take_symbol(struct fields *fields, struct definitions *definitions)
{
    const char *name = take_name(fields, definitions);
    GPtrArray *symbols = definitions->code.symbols;
    if (fields_require(fields, symbols->len <= TRACE_MAX_SYMBOLS, "it has too many symbols"))
        g_ptr_array_add(symbols, (char *)name);
}

uint32_t writer_frame(struct writer *writer, uint32_t module, uint64_t offset, uint32_t symbol)
{
    INVARIANT(module <= writer->modules && symbol <= writer->symbols);
    if (!writer_allows(writer, writer->frames < TRACE_MAX_FRAMES,
                       "frames, so call stacks with new ones are empty"))
        return 0;
    PUT_NUMBERS(writer->body, module, offset, symbol);
    writer_end(writer, TRACE_FRAME);
    return ++writer->frames;
}

static void take_frame(struct fields *fields, struct trace_code *code)
{
    struct trace_frame frame;
    frame.module = take_id(fields, code->modules->len - 1);
    frame.offset = take_number(fields);
    frame.symbol = take_id(fields, code->symbols->len - 1);
    if (fields_require(fields, code->frames->len <= TRACE_MAX_FRAMES, "it has too many frames"))
        g_array_append_val(code->frames, frame);
}

void writer_name_frame(struct writer *writer, uint32_t frame, uint32_t symbol)
{
    INVARIANT(frame != 0 && frame <= writer->frames && symbol <= writer->symbols);
    PUT_NUMBERS(writer->body, frame, symbol);
    writer_end(writer, TRACE_FRAME_NAME);
}

static void take_frame_name(struct fields *fields, struct trace_code *code)
{
    uint32_t frame = take_id(fields, code->frames->len - 1);
    uint32_t symbol = take_id(fields, code->symbols->len - 1);
    if (fields_require(fields, frame != 0, "it names no frame"))
        g_array_index(code->frames, struct trace_frame, frame).symbol = symbol;
}

uint32_t writer_stack(struct writer *writer, uint32_t parent_node, const uint64_t *frames,
                      size_t count, uint32_t *first_node)
{
    INVARIANT(count <= TRACE_MAX_STACK_DEPTH);
    bool defined = parent_node <= writer->nodes;
    for (size_t i = 0; i < count; i++)
        defined &= frames[i] - 1 < writer->frames;
    bool fits =
        writer->state.last_stack < TRACE_MAX_STACKS && writer->nodes + count < TRACE_MAX_NODES;
    if (!defined || !writer_allows(writer, fits, "call stacks, so new ones are empty"))
        return 0;
    PUT_NUMBERS(writer->body, parent_node, count);
    put_numbers(writer->body, frames, count);
    writer_end(writer, TRACE_STACK);
    *first_node = writer->nodes + 1;
    writer->nodes += count;
    return ++writer->state.last_stack;
}

static void take_stack(struct fields *fields, struct trace_code *code)
{
    struct trace_node nodes[TRACE_MAX_STACK_DEPTH];
    struct trace_stack stack = {.first_node = code->nodes->len};
    stack.parent_node = take_id(fields, code->nodes->len - 1);
    uint32_t depth = g_array_index(code->nodes, struct trace_node, stack.parent_node).depth;
    uint64_t count = take_number(fields);
    if (!fields_require(fields, count <= TRACE_MAX_STACK_DEPTH - depth, "a stack is too deep"))
        return;

    for (uint32_t parent = stack.parent_node; stack.count < count; stack.count++) {
        uint32_t frame = take_id(fields, code->frames->len - 1);
        fields_require(fields, frame != 0, "a stack lacks a frame");
        nodes[stack.count] = (struct trace_node){frame, ++depth, parent};
        parent = stack.first_node + stack.count;
    }
    bool fits =
        code->stacks->len <= TRACE_MAX_STACKS && code->nodes->len + count <= TRACE_MAX_NODES;
    if (!fields_require(fields, fits, "it has too many stacks"))
        return;
    g_array_append_vals(code->nodes, nodes, stack.count);
    g_array_append_val(code->stacks, stack);
}

uint32_t writer_script_frame(struct writer *writer, const struct trace_script_frame *frame)
{
    INVARIANT(frame->parent <= writer->script_frames && frame->language <= TRACE_LAST_LANGUAGE);
    if (!writer_allows(writer, writer->script_frames < TRACE_MAX_SCRIPT_FRAMES,
                       "script frames, so call stacks with new ones are native only"))
        return 0;
    PUT_NUMBERS(writer->body, frame->parent, frame->language, frame->function, frame->file,
                frame->line, frame->is_entry);
    writer_end(writer, TRACE_SCRIPT_FRAME);
    return ++writer->script_frames;
}

static void take_script_frame(struct fields *fields, struct definitions *definitions)
{
    struct trace_code *code = &definitions->code;
    struct trace_script_frame frame;
    frame.parent = take_id(fields, code->script_frames->len - 1);
    frame.language = take_at_most(fields, TRACE_LAST_LANGUAGE);
    frame.function = take_id(fields, code->symbols->len - 1);
    frame.file = take_id(fields, code->symbols->len - 1);
    frame.line = take_u32(fields);
    frame.is_entry = take_at_most(fields, 1);
    uint16_t depth = g_array_index(definitions->script_depths, uint16_t, frame.parent) + 1;
    fields_require(fields, depth <= TRACE_MAX_SCRIPT_DEPTH, "a script stack is too deep");
    if (!fields_require(fields, code->script_frames->len <= TRACE_MAX_SCRIPT_FRAMES,
                        "it has too many script frames"))
        return;
    g_array_append_val(code->script_frames, frame);
    g_array_append_val(definitions->script_depths, depth);
}

uint32_t writer_script_stack(struct writer *writer, uint32_t native, uint32_t script_frame)
{
    INVARIANT(native <= writer->state.last_stack && script_frame <= writer->script_frames);
    if (!writer_allows(writer, writer->state.last_stack < TRACE_MAX_STACKS,
                       "call stacks, so new ones are empty"))
        return 0;
    PUT_NUMBERS(writer->body, native, script_frame);
    writer_end(writer, TRACE_SCRIPT_STACK);
    return ++writer->state.last_stack;
}

static void take_script_stack(struct fields *fields, struct trace_code *code)
{
    struct trace_stack stack = {.first_node = code->nodes->len};
    stack.parent_node = trace_stack_leaf(code, take_id(fields, code->stacks->len - 1));
    stack.script_frame = take_id(fields, code->script_frames->len - 1);
    if (fields_require(fields, code->stacks->len <= TRACE_MAX_STACKS, "it has too many stacks"))
        g_array_append_val(code->stacks, stack);
}

void take_definition(struct fields *fields, enum trace_tag tag, struct definitions *definitions)
{
    if (tag == TRACE_MODULE)
        take_module(fields, definitions);
    else if (tag == TRACE_SYMBOL)
        take_symbol(fields, definitions);
    else if (tag == TRACE_FRAME)
        take_frame(fields, &definitions->code);
    else if (tag == TRACE_FRAME_NAME)
        take_frame_name(fields, &definitions->code);
    else if (tag == TRACE_SCRIPT_FRAME)
        take_script_frame(fields, definitions);
    else if (tag == TRACE_SCRIPT_STACK)
        take_script_stack(fields, &definitions->code);
    else
        take_stack(fields, &definitions->code);
}
