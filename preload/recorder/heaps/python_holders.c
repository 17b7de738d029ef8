/* Paths spread breadth first from all roots at once, and a block keeps the first that reaches it.
 * Python's containers and attributes are read exactly. Any other field that gives the address of an
 * object, or lies in a block that is none, counts as a reference too, which covers extensions'
 * types. Such data may be partly stale, so it is read last. */
#include "preload/recorder/heaps/python_holders.h"

#include "common/scan/block_index.h"
#include "common/scan/copy.h"
#include "preload/recorder/heaps/pymalloc_walk.h"
#include "preload/recorder/heaps/python_paths.h"
#include "preload/recorder/heaps/python_roots.h"

enum { LIST_ITEMS = 24, SET_MASK = 32, SET_TABLE = 40, SET_BYTES = 200 };
enum { ARRAY_DATA = 16, ARRAY_BASE = 48 };
enum { NOT_AN_OBJECT = UINT8_MAX };
enum { WEAK_PREVIOUS = 40, WEAK_NEXT = 48 }; /* among the weak references to one object */

/* While garbage is looked for, the path of what is known not to be any. */
#define UNNAMED UINT32_MAX

struct tracing {
    struct python *python;
    struct block_index index;
    struct python_paths *paths;
    GHashTable *code_names; /* the strings that code objects use as names, and their texts */

    uint8_t *header_bytes; /* by block: where its object starts, or NOT_AN_OBJECT */
    uint32_t *path;        /* by block; 0 until it is reached */
    uint32_t *order, reached, followed;
    GArray *data; /* the blocks that were reached and are no objects */

    /* While it is set, references to blocks that have no path are counted here, and not taken. */
    uint32_t *counts;

    /* While it is set, fields that point into the middle of data wait here (struct field). A number
     * or a half-overwritten address can look like one, and must not win against a true owner. */
    GArray *doubtful;
};

struct field {
    uint64_t word;
    uint32_t from;
};

static struct span span_of(const struct tracing *tracing, uint32_t block)
{
    const struct scan_block *found = &tracing->index.blocks[block];
    return (struct span){found->address, found->address + found->size_bytes};
}

/* 0 if the block is none. */
static uint64_t object_of(const struct tracing *tracing, uint32_t block)
{
    uint8_t header = tracing->header_bytes[block];
    return header != NOT_AN_OBJECT ? span_of(tracing, block).start + header : 0;
}

/* The block that a word refers to, if that has no path yet. */
static uint32_t unreached_target(const struct tracing *tracing, uint64_t word)
{
    uint32_t block = block_index_find(&tracing->index, word);
    if (block == NO_BLOCK || tracing->path[block] != 0)
        return NO_BLOCK;
    uint64_t object = object_of(tracing, block);
    return object == 0 || object == (word & ~(uint64_t)PYTHON_TAG_BITS) ? block : NO_BLOCK;
}

static uint32_t path_to(struct tracing *tracing, uint32_t block, uint32_t from,
                        const char *attribute)
{
    uint64_t object = object_of(tracing, block);
    if (from == UNNAMED)
        return from;
    if (object == 0)
        return python_path_to_data(tracing->paths, from);
    return python_path_extend(tracing->paths, from, attribute,
                              python_type_of(tracing->python, object)->name);
}

static void reach(struct tracing *tracing, uint32_t block, uint32_t path)
{
    tracing->path[block] = path;
    if (object_of(tracing, block) != 0)
        tracing->order[tracing->reached++] = block;
    else
        g_array_append_val(tracing->data, block);
}

static void take_word(struct tracing *tracing, uint64_t word, uint32_t from, const char *attribute)
{
    uint32_t block = unreached_target(tracing, word);
    if (block == NO_BLOCK)
        return;
    if (tracing->counts == NULL)
        reach(tracing, block, path_to(tracing, block, from, attribute));
    else if (tracing->counts[block]++ == 0 && object_of(tracing, block) == 0)
        g_array_append_val(tracing->data, block);
}

static void take_data(struct tracing *tracing, uint32_t block, uint32_t from)
{
    struct span rest = span_of(tracing, block);
    for (struct memory_piece piece; memory_next(tracing->python->memory, &rest, &piece);) {
        for (uint64_t at = 0; piece.start + at + PYTHON_WORD <= piece.end; at += PYTHON_WORD)
            take_word(tracing, word_from(piece.bytes + at, PYTHON_WORD), from, NULL);
    }
}

/* Gives data a path, so that it is never read as a whole. */
static void claim_data(struct tracing *tracing, uint64_t word, uint32_t from)
{
    uint32_t block = unreached_target(tracing, word);
    if (block == NO_BLOCK || object_of(tracing, block) != 0)
        return;
    if (tracing->counts == NULL)
        tracing->path[block] = path_to(tracing, block, from, NULL);
    else
        tracing->counts[block]++;
}

/* An attribute that no code mentions was set from data, as by setattr. */
static const char *name_in_code(struct tracing *tracing, uint64_t string)
{
    void *key = GSIZE_TO_POINTER(string), *text;
    if (!g_hash_table_lookup_extended(tracing->code_names, key, NULL, &text))
        return NULL;
    if (text == NULL) {
        text = (void *)python_identifier(tracing->python, string);
        g_hash_table_insert(tracing->code_names, key, text);
    }
    return text;
}

static void take_closure(struct tracing *tracing, uint64_t function, uint32_t from)
{
    struct python *python = tracing->python;
    uint64_t cells = python_word(python, function + python->layout->function_closure);
    for (uint64_t i = 0, count = python_tuple_size(python, cells); i < count; i++) {
        uint64_t cell = python_tuple_item(python, cells, i);
        take_word(tracing, python_word(python, cell + PYTHON_CONTENTS), from,
                  python_identifier(python, python_free_variable(python, function, i)));
    }
}

static void take_named(struct tracing *tracing, uint64_t object, const struct python_type *type,
                       uint32_t from)
{
    struct python *python = tracing->python;
    for (guint i = 0; i < type->slots->len; i++) {
        const struct python_slot *slot = &g_array_index(type->slots, struct python_slot, i);
        take_word(tracing, python_word(python, object + slot->offset), from, slot->name);
    }
    struct python_entries entries = python_attributes(python, object, type);
    for (uint64_t key, value; python_next_entry(python, &entries, &key, &value);)
        take_word(tracing, value, from, name_in_code(tracing, key));
    if (type->kind == PYTHON_FUNCTION)
        take_closure(tracing, object, from);
}

/* Takes the first word of each of `count` items, which have a block to themselves. */
static void take_array(struct tracing *tracing, uint64_t items, uint64_t count, uint64_t item_bytes,
                       uint32_t from)
{
    uint32_t array = unreached_target(tracing, items);
    if (array == NO_BLOCK)
        return;
    claim_data(tracing, items, from);
    count = MIN(count, (span_of(tracing, array).end - items) / item_bytes);
    for (uint64_t i = 0; i < count; i++)
        take_word(tracing, python_word(tracing->python, items + i * item_bytes), from, NULL);
}

static void take_items(struct tracing *tracing, uint64_t object, enum python_kind kind,
                       uint32_t from)
{
    struct python *python = tracing->python;
    if (kind == PYTHON_LIST) {
        take_array(tracing, python_word(python, object + LIST_ITEMS),
                   python_word(python, object + PYTHON_SIZE), PYTHON_WORD, from);
    } else if (kind == PYTHON_SET) {
        take_array(tracing, python_word(python, object + SET_TABLE),
                   python_word(python, object + SET_MASK) + 1, 2 * (uint64_t)PYTHON_WORD, from);
    } else if (kind == PYTHON_DICT) {
        claim_data(tracing, python_word(python, object + PYTHON_DICT_KEYS), from);
        claim_data(tracing, python_word(python, object + PYTHON_DICT_VALUES), from);
        struct python_entries entries = python_dict_entries(python, object);
        for (uint64_t key, value; python_next_entry(python, &entries, &key, &value);) {
            take_word(tracing, key, from, NULL);
            take_word(tracing, value, from, NULL);
        }
    }
}

/* Whether a field, at an offset from the object, may be a reference that it owns. */
static bool may_own(const struct python *python, uint64_t object, const struct python_type *type,
                    int64_t offset)
{
    if ((offset >= -2 * (int64_t)PYTHON_WORD && offset <= PYTHON_TYPE) ||
        offset == type->weak_list_offset)
        return false;
    switch (type->kind) {
    case PYTHON_SET: /* its small table is left as it was once there is a large one */
        return offset < SET_TABLE || offset >= SET_BYTES ||
               python_word(python, object + SET_TABLE) - object < SET_BYTES;
    case PYTHON_ARRAY: /* a view's data is its base's */
        return offset != ARRAY_DATA || python_word(python, object + ARRAY_BASE) == 0;
    case PYTHON_WEAK_REFERENCE:
        return offset != PYTHON_CONTENTS && offset != WEAK_PREVIOUS && offset != WEAK_NEXT;
    default:
        return true;
    }
}

/* Where its fields end. The rest of a block has what an earlier object left there. */
static uint64_t fields_end(struct tracing *tracing, uint32_t block, const struct python_type *type)
{
    uint64_t object = object_of(tracing, block), end = span_of(tracing, block).end;
    uint64_t size = python_word(tracing->python, object + PYTHON_SIZE);
    if (type->kind == PYTHON_SCALAR)
        return object;
    if (type->kind == PYTHON_STRING) {
        enum { STATE = 32, IS_ASCII = 1 << 6, POINTER_WORDS = 3 }; /* to other encodings */
        bool is_ascii = python_word(tracing->python, object + STATE) & IS_ASCII;
        uint64_t text = object + tracing->python->layout->ascii_text;
        return MIN(end, is_ascii && !type->is_from_program
                            ? text
                            : text + (uint64_t)POINTER_WORDS * PYTHON_WORD);
    }
    if ((type->kind == PYTHON_TUPLE || type->kind == PYTHON_CLASS) && size < end - object)
        return MIN(end, object + type->basic_bytes + size * type->item_bytes);
    /* Items smaller than a word, such as bytecode, are no references. */
    bool is_fixed = type->item_bytes < PYTHON_WORD && !type->has_inline_values;
    return is_fixed && type->basic_bytes < end - object ? object + type->basic_bytes : end;
}

static bool is_inside_data(const struct tracing *tracing, uint64_t word)
{
    uint32_t block = unreached_target(tracing, word);
    return block != NO_BLOCK && object_of(tracing, block) == 0 &&
           word != span_of(tracing, block).start;
}

static void take_object(struct tracing *tracing, uint32_t block, uint32_t from)
{
    uint64_t object = object_of(tracing, block);
    const struct python_type *type = python_type_of(tracing->python, object);
    if (from != UNNAMED)
        take_named(tracing, object, type, from);
    take_items(tracing, object, type->kind, from);
    bool has_bytes = type->kind == PYTHON_BUFFER || type->kind == PYTHON_STRING;
    uint64_t end = fields_end(tracing, block, type);
    for (uint64_t at = span_of(tracing, block).start; at + PYTHON_WORD <= end; at += PYTHON_WORD) {
        if (!may_own(tracing->python, object, type, (int64_t)(at - object)))
            continue;
        uint64_t word = python_word(tracing->python, at);
        if (tracing->doubtful != NULL && is_inside_data(tracing, word)) {
            g_array_append_val(tracing->doubtful, ((struct field){word, from}));
            continue;
        }
        if (has_bytes && at > object)
            claim_data(tracing, word, from);
        take_word(tracing, word, from, NULL);
    }
    if (type->is_from_program)
        take_word(tracing, type->address, from, NULL);
}

static void follow_objects(struct tracing *tracing)
{
    while (tracing->followed < tracing->reached) {
        uint32_t block = tracing->order[tracing->followed++];
        take_object(tracing, block, tracing->path[block]);
    }
}

/* Reads the data from `first` on too, and takes it off the list. */
static void follow_all(struct tracing *tracing, guint first)
{
    follow_objects(tracing);
    for (guint i = first; i < tracing->data->len; i++) {
        uint32_t block = g_array_index(tracing->data, uint32_t, i), path = tracing->path[block];
        bool is_named = path != 0 && path != UNNAMED;
        take_data(tracing, block, is_named ? python_path_owner(tracing->paths, path) : UNNAMED);
        follow_objects(tracing);
    }
    g_array_set_size(tracing->data, first);
}

static void take_roots(struct tracing *tracing, GArray *roots, enum trace_holder_kind kind)
{
    for (guint i = 0; i < roots->len; i++) {
        const struct python_root *root = &g_array_index(roots, struct python_root, i);
        if (unreached_target(tracing, root->object) != NO_BLOCK)
            take_word(tracing, root->object, python_path_start(tracing->paths, kind, root->name),
                      NULL);
    }
    g_array_unref(roots);
}

static bool is_unreached_object(const struct tracing *tracing, uint32_t block)
{
    return tracing->path[block] == 0 && object_of(tracing, block) != 0;
}

/* An object with more references than the others that are left give it is held from outside. */
static void take_held_from_outside(struct tracing *tracing)
{
    guint waiting = tracing->data->len;
    g_autofree uint32_t *counts = tracing->counts = g_new0(uint32_t, tracing->index.count);
    for (uint32_t block = 0; block < tracing->index.count; block++) {
        if (is_unreached_object(tracing, block))
            take_object(tracing, block, UNNAMED);
    }
    follow_all(tracing, waiting);
    tracing->counts = NULL;
    for (uint32_t block = 0; block < tracing->index.count; block++) {
        if (is_unreached_object(tracing, block) &&
            python_reference_count(tracing->python, object_of(tracing, block)) > counts[block])
            reach(tracing, block, UNNAMED);
    }
    follow_all(tracing, waiting);
}

/* A cycle has no first object. Instances of the program's classes say most about it. */
static void take_garbage(struct tracing *tracing)
{
    uint32_t start = python_path_start(tracing->paths, TRACE_HOLDER_GARBAGE, "uncollected cycles");
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t block = 0; block < tracing->index.count; block++) {
            uint64_t object = object_of(tracing, block);
            if (!is_unreached_object(tracing, block) || tracing->header_bytes[block] == 0 ||
                (pass == 0 && !python_type_of(tracing->python, object)->is_from_program))
                continue;
            guint waiting = tracing->data->len;
            take_word(tracing, object, start, NULL);
            follow_all(tracing, waiting);
        }
    }
}

/* Returns the addresses of the modules. */
static GArray *find_objects(struct tracing *tracing)
{
    struct python *python = tracing->python;
    GArray *modules = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (uint32_t block = 0; block < tracing->index.count; block++) {
        uint64_t object;
        const struct python_type *type = python_object_in(python, span_of(tracing, block), &object);
        tracing->header_bytes[block] = type != NULL ? type->header_bytes : NOT_AN_OBJECT;
        if (type != NULL && type->kind == PYTHON_MODULE)
            g_array_append_val(modules, object);
        if (type == NULL || type->kind != PYTHON_CODE)
            continue;
        uint64_t names = python_word(python, object + python->layout->code_names);
        for (uint64_t i = 0, count = python_tuple_size(python, names); i < count; i++)
            g_hash_table_insert(tracing->code_names,
                                GSIZE_TO_POINTER(python_tuple_item(python, names, i)), NULL);
    }
    return modules;
}

/* Every function refers to its module's globals, so modules must be settled before any path runs.
 * They are read last, for what is not among their globals. Returns false if there is none. */
static bool trace(struct tracing *tracing)
{
    g_autoptr(GArray) modules = find_objects(tracing);
    g_autoptr(GArray) imported = python_imported_modules(tracing->python, modules);
    if (imported->len == 0)
        return false;
    g_autoptr(GArray) doubtful = tracing->doubtful =
        g_array_new(FALSE, FALSE, sizeof(struct field));
    take_roots(tracing, g_array_ref(imported), TRACE_HOLDER_GLOBAL);
    uint32_t module_blocks = tracing->followed = tracing->reached;
    take_roots(tracing, python_globals(tracing->python, imported), TRACE_HOLDER_GLOBAL);
    follow_objects(tracing);
    take_roots(tracing, python_locals(tracing->python), TRACE_HOLDER_THREAD);
    follow_objects(tracing);
    for (uint32_t i = 0; i < module_blocks; i++)
        take_object(tracing, tracing->order[i], tracing->path[tracing->order[i]]);
    follow_objects(tracing);
    tracing->doubtful = NULL;

    take_held_from_outside(tracing);
    take_garbage(tracing);
    for (uint32_t block = 0; block < tracing->index.count; block++)
        tracing->path[block] = tracing->path[block] != UNNAMED ? tracing->path[block] : 0;
    tracing->reached = tracing->followed = 0;
    for (guint i = 0; i < doubtful->len; i++) {
        struct field field = g_array_index(doubtful, struct field, i);
        take_word(tracing, field.word, field.from, NULL);
    }
    follow_all(tracing, 0);
    return true;
}

/* The input's blocks, and those of pymalloc's that they lack. NULL if there is no room. */
static GArray *with_small_objects(const struct python *python, const struct scan_input *input)
{
    struct heap_source source = {
        .memory = input->memory, .map = input->map, .room_bytes = UINT64_MAX};
    g_autoptr(GArray) arenas = spans_new();
    struct heap_walk *walk = pymalloc_walk(&source, python->layout->pool_bytes, arenas);
    const struct scan_block *given = (const struct scan_block *)input->blocks->data;
    const struct scan_block *end = given + input->blocks->len;
    GArray *all = NULL;
    if (scan_check_room(0, 2 * (walk->blocks.count + input->blocks->len), NULL)) {
        all = g_array_new(FALSE, FALSE, sizeof *given);
        struct block_reader reader = {.list = &walk->blocks};
        for (struct span small; block_reader_next(&reader, &small);) {
            for (; given < end && given->address + given->size_bytes <= small.start; given++)
                g_array_append_vals(all, given, 1);
            struct scan_block block = {.address = small.start,
                                       .size_bytes = small.end - small.start};
            if (given == end || given->address >= small.end)
                g_array_append_val(all, block);
        }
        g_array_append_vals(all, given, (guint)(end - given));
    }
    heap_walk_free(walk);
    return all;
}

/* Moves the results for the input's own blocks to their places in the input. */
static struct scan_names names_for(struct tracing *tracing, const GArray *blocks)
{
    for (uint32_t i = 0, at = 0; i < blocks->len; i++, at++) {
        while (span_of(tracing, at).start < g_array_index(blocks, struct scan_block, i).address)
            at++;
        tracing->path[i] = tracing->path[at];
        tracing->header_bytes[i] = object_of(tracing, at) != 0 ? tracing->header_bytes[at] : 0;
    }
    return (struct scan_names){tracing->path, tracing->header_bytes, python_path_describe,
                               tracing->paths};
}

struct scan_result *python_scan(struct python *python, const struct scan_input *input)
{
    g_autoptr(GArray) blocks = python != NULL ? with_small_objects(python, input) : NULL;
    if (blocks == NULL)
        return scan_run(input);
    g_autoptr(GHashTable) code_names = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) data = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autofree uint8_t *header_bytes = g_new(uint8_t, blocks->len);
    g_autofree uint32_t *path = g_new0(uint32_t, blocks->len),
                        *order = g_new(uint32_t, blocks->len);
    struct tracing tracing = {.python = python,
                              .paths = python_paths_new(),
                              .code_names = code_names,
                              .header_bytes = header_bytes,
                              .path = path,
                              .order = order,
                              .data = data};
    block_index_init(&tracing.index, blocks);
    struct scan_input named = *input;
    if (trace(&tracing))
        named.names = names_for(&tracing, input->blocks);
    block_index_clear(&tracing.index);
    struct scan_result *result = scan_run(&named);
    python_paths_free(tracing.paths);
    return result;
}
