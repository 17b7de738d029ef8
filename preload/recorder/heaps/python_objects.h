/* Reads CPython's objects from a process's memory: their types, and the names in its code.
 *
 * It knows 64-bit CPython 3.9 to 3.14 with the GIL, and trusts nothing that it reads. The only
 * texts that it gives are names of types, and strings that are spelled as identifiers.
 */
#ifndef PRELOAD_RECORDER_HEAPS_PYTHON_OBJECTS_H
#define PRELOAD_RECORDER_HEAPS_PYTHON_OBJECTS_H

#include "preload/recorder/heaps/constants.h"

/* Offsets that every known version shares. */
enum {
    PYTHON_WORD = 8,
    PYTHON_TYPE = 8,      /* of any object */
    PYTHON_SIZE = 16,     /* of a list, a tuple or a string */
    PYTHON_CONTENTS = 16, /* of a cell, a weak reference, or a module: its dictionary */
    PYTHON_DICT_KEYS = 32,
    PYTHON_DICT_VALUES = 40,
    PYTHON_TYPE_DICT = 264,
    PYTHON_TAG_BITS = 3, /* that a reference may have set */
};

/* Those that differ. 0 stands for a field that the version lacks. */
struct python_layout {
    uint8_t minor;
    uint16_t pool_bytes;
    uint16_t heap_type_bytes, shared_keys;        /* of a type that was made at run time */
    uint8_t ascii_text, tuple_items, dict_values; /* where a string's, tuple's and values' start */
    uint8_t function_code, function_closure;      /* of a function */
    uint8_t code_name, code_names;                /* of a code object: its own, and those it uses */
    uint8_t local_names, cell_names, free_names;  /* from 3.11, the first has all three */
    uint8_t current_frame, in_cframe;             /* from a thread state to its frame */
    uint16_t previous, frame_code, frame_locals;  /* of a frame */
};

enum python_kind {
    PYTHON_OTHER,
    PYTHON_SCALAR, /* a number or bytes, whose contents are never references */
    PYTHON_STRING,
    PYTHON_TUPLE,
    PYTHON_LIST,
    PYTHON_DICT,
    PYTHON_SET,
    PYTHON_BUFFER, /* what it has in blocks of data is never a reference */
    PYTHON_ARRAY,  /* numpy's */
    PYTHON_CLASS,
    PYTHON_MODULE,
    PYTHON_FUNCTION,
    PYTHON_CODE,
    PYTHON_CELL,
    PYTHON_WEAK_REFERENCE,
};

struct python_slot {
    uint64_t offset;
    const char *name;
};

struct python_type {
    uint64_t address;
    const char *name;         /* equal names are at one address */
    const char *mangled_name; /* as a C++ class of that name would be */
    enum python_kind kind;    /* which a subclass inherits */
    bool is_from_program;     /* it was made at run time, as by `class` */
    bool has_managed_dict, has_inline_values;
    uint8_t header_bytes; /* before an object in its block; the last 16 are the collector's links */
    uint64_t basic_bytes, item_bytes;
    int64_t dict_offset, weak_list_offset;
    GArray *slots; /* struct python_slot: its __slots__ and those of its bases */
};

struct python {
    const struct python_layout *layout;
    struct memory *memory;
    uint64_t runtime; /* the address of _PyRuntime, or 0 */

    /* The rest is private. */
    struct constants constants;
    uint64_t type_of_types;
    GHashTable *types; /* by address */
    GStringChunk *names;
};

/* NULL unless a build that is known has started in the process. It borrows its arguments, which are
 * as for constants_init. */
struct python *python_find(struct memory *memory, const struct map *map, const struct proc *proc);
void python_free(struct python *python);

/* The path of a file that looks like CPython's, whatever its build; or NULL. */
const char *python_file_in(const struct map *map);

static inline uint64_t python_word(const struct python *python, uint64_t address)
{
    return memory_word(python->memory, address);
}

/* The type of the object at an address, or NULL if there is none. */
const struct python_type *python_type_of(struct python *python, uint64_t object);
bool python_is(struct python *python, uint64_t object, enum python_kind kind);

/* The same for the live object that a block holds, whose address goes to `*object`. */
const struct python_type *python_object_in(struct python *python, struct span block,
                                           uint64_t *object);

uint32_t python_reference_count(const struct python *python, uint64_t object);

/* 0 for anything but a tuple. */
uint64_t python_tuple_size(struct python *python, uint64_t tuple);
uint64_t python_tuple_item(const struct python *python, uint64_t tuple, uint64_t index);

/* The text of a string that is made of identifiers and dots, or NULL. Like the result of
 * python_intern, it lasts as long as `python`, and equal ones are at one address. */
const char *python_identifier(struct python *python, uint64_t string);
const char *python_intern(struct python *python, const char *text);

/* Goes through a dictionary's entries, or through an instance's attributes that have none. */
struct python_entries {
    uint64_t next_entry, entry_bytes, left;
    uint64_t next_value; /* 0 where the entries hold the values */
};

/* Both are empty for an object of any other kind. */
struct python_entries python_dict_entries(struct python *python, uint64_t dict);
struct python_entries python_attributes(struct python *python, uint64_t object,
                                        const struct python_type *type);
bool python_next_entry(const struct python *python, struct python_entries *entries, uint64_t *key,
                       uint64_t *value);

/* The value of a key that is an identifier, or 0. */
uint64_t python_dict_find(struct python *python, uint64_t dict, const char *name);

#endif
