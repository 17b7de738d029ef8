#include "preload/recorder/heaps/python_objects.h"

#include <gelf.h>

#include "common/system/functions.h"

enum {
    TYPE_NAME = 24,
    TYPE_BASIC_SIZE = 32,
    TYPE_ITEM_SIZE = 40,
    TYPE_FLAGS = 168,
    TYPE_WEAK_LIST_OFFSET = 208,
    TYPE_MEMBERS = 240,
    TYPE_BASE = 256,
    TYPE_DICT_OFFSET = 288,
    MEMBER_BYTES = 40, /* its name, its kind, and its offset come first */
    MEMBER_IS_SLOT = 16,
    TEXT_STATE = 32,
    TEXT_IS_COMPACT_ASCII = 3 << 5,
    MANAGED_DICT = -24, /* from the object */
    MANAGED_VALUES = -32,
    LINK_BYTES = 16,
    MAX_NAME_BYTES = 200,
    MAX_BASES = 64,
    MAX_SLOTS = 1024,
};

enum {
    FLAG_INLINE_VALUES = 1 << 2,
    FLAG_MANAGED_WEAK_LIST = 1 << 3,
    FLAG_MANAGED_DICT = 1 << 4,
    FLAG_HEAP_TYPE = 1 << 9,
    FLAG_READY = 1 << 12,
    FLAG_COLLECTED = 1 << 14,
};
#define FLAG_IS_METACLASS (UINT64_C(1) << 31)

static const struct python_layout layouts[] = {
    {9, 4 << 10, 880, 864, 48, 24, 0, 16, 48, 112, 64, 72, 88, 80, 24, 0, 24, 32, 360},
    {10, 16 << 10, 888, 872, 48, 24, 0, 48, 72, 112, 64, 72, 88, 80, 24, 0, 24, 32, 352},
    {11, 16 << 10, 904, 872, 48, 24, 0, 48, 72, 120, 32, 96, 0, 0, 56, 8, 48, 32, 72},
    {12, 16 << 10, 920, 880, 40, 24, 0, 48, 72, 120, 32, 96, 0, 0, 56, 0, 8, 0, 72},
    {13, 16 << 10, 928, 880, 40, 24, 8, 48, 72, 120, 32, 96, 0, 0, 72, 0, 8, 0, 72},
    {14, 16 << 10, 936, 880, 40, 32, 8, 48, 72, 120, 32, 96, 0, 0, 72, 0, 8, 0, 80},
};

/* Types */

/* A type that was made at run time has its name in the heap. */
static const char *read_name(struct python *python, uint64_t address)
{
    char name[MAX_NAME_BYTES + 1] = "";
    if (!constants_read(&python->constants, address, name, MAX_NAME_BYTES))
        memory_read(python->memory, address, name, MAX_NAME_BYTES);
    return name[0] != '\0' && g_utf8_validate(name, -1, NULL) ? python_intern(python, name) : NULL;
}

static enum python_kind kind_named(const char *name)
{
    static const struct {
        const char *pattern;
        enum python_kind kind;
    } kinds[] = {
        {"int", PYTHON_SCALAR},
        {"float", PYTHON_SCALAR},
        {"bytes", PYTHON_SCALAR},
        {"str", PYTHON_STRING},
        {"tuple", PYTHON_TUPLE},
        {"list", PYTHON_LIST},
        {"dict", PYTHON_DICT},
        {"numpy.ndarray", PYTHON_ARRAY},
        {"set", PYTHON_SET},
        {"frozenset", PYTHON_SET},
        {"bytearray", PYTHON_BUFFER},
        {"array.array", PYTHON_BUFFER},
        {"_io.*", PYTHON_BUFFER},
        {"type", PYTHON_CLASS},
        {"module", PYTHON_MODULE},
        {"function", PYTHON_FUNCTION},
        {"code", PYTHON_CODE},
        {"cell", PYTHON_CELL},
        {"weakref*", PYTHON_WEAK_REFERENCE},
        {"weak*proxy", PYTHON_WEAK_REFERENCE},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (g_pattern_match_simple(kinds[i].pattern, name))
            return kinds[i].kind;
    }
    return PYTHON_OTHER;
}

static void add_slots(struct python *python, GArray *slots, uint64_t member)
{
    for (; member != 0 && python_word(python, member) != 0 && slots->len < MAX_SLOTS;
         member += MEMBER_BYTES) {
        if ((uint32_t)python_word(python, member + PYTHON_WORD) != MEMBER_IS_SLOT)
            return;
        struct python_slot slot = {python_word(python, member + 2 * (uint64_t)PYTHON_WORD),
                                   read_name(python, python_word(python, member))};
        g_array_append_val(slots, slot);
    }
}

static void read_bases(struct python *python, struct python_type *type)
{
    uint64_t base = type->address;
    for (int depth = 0; base != 0 && depth < MAX_BASES && type->kind == PYTHON_OTHER; depth++) {
        if (python_word(python, base + TYPE_FLAGS) & FLAG_HEAP_TYPE)
            add_slots(python, type->slots, python_word(python, base + TYPE_MEMBERS));
        /* A class may take a built-in's name, but only an extension's type has a dot in its own. */
        const char *name = read_name(python, python_word(python, base + TYPE_NAME));
        if (name != NULL && (strchr(name, '.') != NULL ||
                             !(python_word(python, base + TYPE_FLAGS) & FLAG_HEAP_TYPE)))
            type->kind = kind_named(name);
        base = python_word(python, base + TYPE_BASE);
    }
}

/* Each is an instance of `type`, or of a metaclass that is, at some remove. */
static bool is_type(const struct python *python, uint64_t address)
{
    if (!(python_word(python, address + TYPE_FLAGS) & FLAG_READY))
        return false;
    for (int depth = 0; depth < MAX_BASES; depth++) {
        address = python_word(python, address + PYTHON_TYPE);
        if (address == python->type_of_types)
            return true;
        if (address == 0 || !(python_word(python, address + TYPE_FLAGS) & FLAG_IS_METACLASS))
            break;
    }
    return false;
}

static struct python_type *read_type(struct python *python, uint64_t address)
{
    const char *name = read_name(python, python_word(python, address + TYPE_NAME));
    name = name != NULL ? name : python_intern(python, "?");
    g_autofree char *mangled = g_strdup_printf("%zu%s", strlen(name), name);
    uint64_t flags = python_word(python, address + TYPE_FLAGS);
    uint8_t minor = python->layout->minor;
    bool has_managed_dict = minor >= 11 && (flags & FLAG_MANAGED_DICT);
    bool has_preheader = has_managed_dict || (minor >= 12 && (flags & FLAG_MANAGED_WEAK_LIST));
    struct python_type type = {
        .address = address,
        .name = name,
        .mangled_name = python_intern(python, mangled),
        .is_from_program = flags & FLAG_HEAP_TYPE,
        .has_managed_dict = has_managed_dict,
        .has_inline_values = minor >= 13 && (flags & FLAG_INLINE_VALUES),
        .header_bytes = (uint8_t)(LINK_BYTES * (has_preheader + !!(flags & FLAG_COLLECTED))),
        .basic_bytes = python_word(python, address + TYPE_BASIC_SIZE),
        .item_bytes = python_word(python, address + TYPE_ITEM_SIZE),
        .dict_offset = (int64_t)python_word(python, address + TYPE_DICT_OFFSET),
        .weak_list_offset = (int64_t)python_word(python, address + TYPE_WEAK_LIST_OFFSET),
        .slots = g_array_new(FALSE, FALSE, sizeof(struct python_slot)),
    };
    read_bases(python, &type);
    return g_memdup2(&type, sizeof type);
}

static void free_type(void *pointer)
{
    struct python_type *type = pointer;
    g_array_unref(type->slots);
    g_free(type);
}

/* What is no type is not remembered, since any word of data may be asked about. */
const struct python_type *python_type_of(struct python *python, uint64_t object)
{
    uint64_t address = object != 0 ? python_word(python, object + PYTHON_TYPE) : 0;
    if (address < page_bytes() || address % PYTHON_WORD != 0)
        return NULL;
    struct python_type *type = g_hash_table_lookup(python->types, GSIZE_TO_POINTER(address));
    if (type == NULL && map_find(python->constants.map, address) != NULL &&
        is_type(python, address))
        g_hash_table_insert(python->types, GSIZE_TO_POINTER(address),
                            type = read_type(python, address));
    return type;
}

bool python_is(struct python *python, uint64_t object, enum python_kind kind)
{
    const struct python_type *type = python_type_of(python, object);
    return type != NULL && type->kind == kind;
}

uint32_t python_reference_count(const struct python *python, uint64_t object)
{
    return (uint32_t)python_word(python, object);
}

/* An object that waits to be reused has a count of 0 or, from 3.14, a link in its place. An array
 * of references may have a type in the right place, after an address. */
static bool has_reference_count(const struct python *python, uint64_t object)
{
    uint64_t word = python_word(python, object);
    if ((uint32_t)word == 0 || (uint16_t)(word >> 32) != 0)
        return false;
    const struct region *region = word < INT32_MAX ? map_find(python->constants.map, word) : NULL;
    return region == NULL || word % PYTHON_WORD != 0;
}

const struct python_type *python_object_in(struct python *python, struct span block,
                                           uint64_t *object)
{
    for (uint64_t header = 0; header <= 2 * (uint64_t)LINK_BYTES; header += LINK_BYTES) {
        *object = block.start + header;
        if (*object + 2 * (uint64_t)PYTHON_WORD > block.end)
            break;
        const struct python_type *type =
            has_reference_count(python, *object) ? python_type_of(python, *object) : NULL;
        if (type != NULL && type->header_bytes == header)
            return type;
    }
    return NULL;
}

/* Tuples, strings and dictionaries */

/* No size is believed that is more than its region could hold. */
static uint64_t within_region(const struct python *python, uint64_t first, uint64_t count,
                              uint64_t each_bytes)
{
    const struct region *region = map_find(python->constants.map, first);
    return region != NULL && count <= (region->end - first) / each_bytes ? count : 0;
}

uint64_t python_tuple_size(struct python *python, uint64_t tuple)
{
    if (!python_is(python, tuple, PYTHON_TUPLE))
        return 0;
    return within_region(python, tuple, python_word(python, tuple + PYTHON_SIZE), PYTHON_WORD);
}

uint64_t python_tuple_item(const struct python *python, uint64_t tuple, uint64_t index)
{
    return python_word(python, tuple + python->layout->tuple_items + index * PYTHON_WORD);
}

const char *python_intern(struct python *python, const char *text)
{
    return g_string_chunk_insert_const(python->names, text);
}

const char *python_identifier(struct python *python, uint64_t string)
{
    char text[MAX_NAME_BYTES + 1] = "";
    uint64_t length = python_word(python, string + PYTHON_SIZE);
    if (!python_is(python, string, PYTHON_STRING) || length == 0 || length > MAX_NAME_BYTES ||
        (~python_word(python, string + TEXT_STATE) & TEXT_IS_COMPACT_ASCII) != 0)
        return NULL;
    memory_read(python->memory, string + python->layout->ascii_text, text, length);
    bool is_name = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.<>") == length;
    return is_name && !g_ascii_isdigit(text[0]) ? python_intern(python, text) : NULL;
}

/* A table of indices lies before the entries. Each entry ends with its key and its value. */
static struct python_entries entries_of(const struct python *python, uint64_t keys, uint64_t values)
{
    struct python_entries entries = {.entry_bytes = 3 * (uint64_t)PYTHON_WORD};
    uint64_t size = python_word(python, keys + PYTHON_WORD);
    if (python->layout->minor <= 10) {
        entries.next_entry = keys + 40 + size * (size <= 0xff ? 1 : size <= 0xffff ? 2 : 4);
        entries.left = python_word(python, keys + 32);
    } else {
        bool has_only_strings = (uint8_t)(size >> 16) != 0;
        entries.entry_bytes -= has_only_strings ? PYTHON_WORD : 0;
        entries.next_entry = keys + 32 + (UINT64_C(1) << (size >> 8) % 64);
        entries.left = python_word(python, keys + 24);
    }
    entries.left = within_region(python, entries.next_entry, entries.left, entries.entry_bytes);
    entries.next_value = values != 0 ? values + python->layout->dict_values : 0;
    if (values != 0 && python->layout->dict_values != 0)
        entries.left = MIN(entries.left, (uint8_t)python_word(python, values)); /* its capacity */
    return entries;
}

struct python_entries python_dict_entries(struct python *python, uint64_t dict)
{
    if (!python_is(python, dict, PYTHON_DICT))
        return (struct python_entries){0};
    return entries_of(python, python_word(python, dict + PYTHON_DICT_KEYS),
                      python_word(python, dict + PYTHON_DICT_VALUES));
}

/* Until its dictionary is asked for, an instance has only values, and its type has their keys. */
struct python_entries python_attributes(struct python *python, uint64_t object,
                                        const struct python_type *type)
{
    if (!type->has_managed_dict)
        return python_dict_entries(
            python, type->dict_offset > 0 ? python_word(python, object + type->dict_offset) : 0);
    uint64_t dict = python_word(python, object + MANAGED_DICT), values = 0;
    if (python->layout->minor == 12 && dict % 2 != 0)
        values = dict + 1;
    else if (python->layout->minor == 11)
        values = python_word(python, object + MANAGED_VALUES);
    else if (type->has_inline_values && dict == 0)
        values = object + type->basic_bytes;
    if (values == 0)
        return python_dict_entries(python, dict);
    return entries_of(python, python_word(python, type->address + python->layout->shared_keys),
                      values);
}

bool python_next_entry(const struct python *python, struct python_entries *entries, uint64_t *key,
                       uint64_t *value)
{
    for (*value = 0; *value == 0 && entries->left > 0; entries->left--) {
        uint64_t end = entries->next_entry += entries->entry_bytes;
        *key = python_word(python, end - 2 * (uint64_t)PYTHON_WORD);
        *value =
            python_word(python, entries->next_value != 0 ? entries->next_value : end - PYTHON_WORD);
        entries->next_value += entries->next_value != 0 ? PYTHON_WORD : 0;
    }
    return *value != 0;
}

uint64_t python_dict_find(struct python *python, uint64_t dict, const char *name)
{
    struct python_entries entries = python_dict_entries(python, dict);
    for (uint64_t key, value; python_next_entry(python, &entries, &key, &value);) {
        if (python_word(python, key + PYTHON_SIZE) == strlen(name) &&
            g_strcmp0(python_identifier(python, key), name) == 0)
            return value;
    }
    return 0;
}

/* Finding the interpreter */

/* `type` is the one object that is its own type. */
static uint64_t find_type_of_types(struct python *python, const struct region *data)
{
    for (uint64_t at = data->start; at < data->end; at += PYTHON_WORD) {
        if (python_word(python, at + PYTHON_TYPE) == at &&
            (python_word(python, at + TYPE_FLAGS) & FLAG_IS_METACLASS) &&
            g_strcmp0(read_name(python, python_word(python, at + TYPE_NAME)), "type") == 0)
            return at;
    }
    return 0;
}

static uint64_t variable_named(const struct functions *variables, const char *name)
{
    size_t count;
    const struct function *all = functions_all(variables, &count);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(all[i].name, name) == 0)
            return all[i].start;
    }
    return 0;
}

/* Py_Version came with 3.11, and PyCMethod_Type with 3.9. Layouts change between pre-releases, and
 * builds without the GIL or for debugging have larger types. */
static void choose_layout(struct python *python, const struct functions *variables)
{
    enum { FINAL_RELEASE = 0xf0 };
    uint64_t bias = python->type_of_types - variable_named(variables, "PyType_Type");
    uint64_t stated = variable_named(variables, "Py_Version");
    uint64_t version = stated != 0 ? constants_word(&python->constants, bias + stated) : 0;
    uint64_t runtime = variable_named(variables, "_PyRuntime");
    python->runtime = runtime != 0 ? bias + runtime : 0;
    for (const struct python_layout *each = layouts; each < layouts + G_N_ELEMENTS(layouts);
         each++) {
        bool is_version =
            each->minor <= 10
                ? stated == 0 && variable_named(variables, "PyCMethod_Type") != 0
                : version >> 16 == (3U << 8 | each->minor) && (uint8_t)version == FINAL_RELEASE;
        if (is_version &&
            python_word(python, python->type_of_types + TYPE_BASIC_SIZE) == each->heap_type_bytes)
            python->layout = each;
    }
}

static void try_module(struct python *python, const struct region *data)
{
    python->type_of_types = find_type_of_types(python, data);
    if (python->type_of_types == 0)
        return;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(constants_file(&python->constants, data), ELF_C_READ, NULL);
    if (elf == NULL)
        return;
    struct functions *variables = variables_read(elf);
    choose_layout(python, variables);
    functions_free(variables);
    elf_end(elf);
}

/* CPython's types alone are more than this, in its file's data. */
static bool may_be_python_data(const struct map *map, const struct region *region)
{
    enum { LEAST_BYTES = 64 << 10, MOST_BYTES = 64 << 20 };
    uint32_t telling = TRACE_REGION_FILE | TRACE_REGION_WRITE | TRACE_REGION_SHARED;
    uint64_t bytes = region->end - region->start;
    return (region->flags & telling) == (TRACE_REGION_FILE | TRACE_REGION_WRITE) &&
           region > map->regions && region[-1].inode == region->inode && bytes >= LEAST_BYTES &&
           bytes <= MOST_BYTES;
}

struct python *python_find(struct memory *memory, const struct map *map, const struct proc *proc)
{
    if (memory_pointer_bytes(memory) != PYTHON_WORD)
        return NULL;
    struct python *python = g_new(struct python, 1);
    *python = (struct python){.memory = memory,
                              .types = g_hash_table_new_full(NULL, NULL, NULL, free_type),
                              .names = g_string_chunk_new(4096)};
    constants_init(&python->constants, memory, map, proc);
    for (const struct region *at = map->regions; at < map->regions + map->count; at++) {
        if (may_be_python_data(map, at))
            try_module(python, at);
        if (python->layout != NULL)
            return python;
    }
    python_free(python);
    return NULL;
}

void python_free(struct python *python)
{
    if (python == NULL)
        return;
    constants_clear(&python->constants);
    g_hash_table_unref(python->types);
    g_string_chunk_free(python->names);
    g_free(python);
}

const char *python_file_in(const struct map *map)
{
    for (const struct region *at = map->regions; at < map->regions + map->count; at++) {
        const char *name = strrchr(at->path, '/');
        if ((at->flags & TRACE_REGION_EXECUTE) && name != NULL &&
            g_regex_match_simple("^/(lib)?python[23]\\.", name, 0, 0))
            return at->path;
    }
    return NULL;
}
