/* Finds a line in a CPython code object's table, which has had three formats. */
#ifndef PRELOAD_SHIM_SCRIPTS_PYTHON_LINES_H
#define PRELOAD_SHIM_SCRIPTS_PYTHON_LINES_H

#include <stddef.h>
#include <stdint.h>

/* It may hold anything, and need not be readable. */
struct line_table {
    const void *code;
    uintptr_t version; /* differs for other code at that address */
    const uint8_t *bytes;
    size_t size;
    int32_t first_line;
};

/* The line of the instruction `offset` bytes into the code, in Python 3.`minor`; 0 if it has none.
 * Called inside a reading. */
uint32_t python_line_at(long minor, const struct line_table *table, intptr_t offset);

#endif
