/* Finds the unwind instructions for an address in a loaded module's .eh_frame, and reads DWARF's
 * encodings. No call allocates, locks, makes a system call or reads outside the module. */
#ifndef PRELOAD_SHIM_UNWIND_TABLES_H
#define PRELOAD_SHIM_UNWIND_TABLES_H

#include "preload/shim/elf/loaded.h"

/* A read past the end gives 0, and sets `failed`. */
struct bytes {
    const uint8_t *at, *end;
    bool failed;
};

/* `size` is 1, 2, 4 or 8. */
uint64_t bytes_fixed(struct bytes *bytes, size_t size);
int64_t bytes_fixed_signed(struct bytes *bytes, size_t size);

/* LEB128. */
uint64_t bytes_number(struct bytes *bytes);
int64_t bytes_signed_number(struct bytes *bytes);

/* Takes the next `size` bytes, as a range of their own. */
struct bytes bytes_take(struct bytes *bytes, uint64_t size);

/* A function's frame description, with the common part that it refers to. */
struct frame_description {
    uintptr_t start;
    uint64_t code_factor, return_column;
    int64_t data_factor;
    bool is_signal_frame;
    struct bytes common, own; /* instructions */
};

/* Returns false if no description that can be read covers the address. */
bool frame_description_at(const struct loaded_module *module, uintptr_t address,
                          struct frame_description *found);

#endif
