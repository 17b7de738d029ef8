/* Finds a line in a CPython code object's table, which has had three formats. */
#ifndef PRELOAD_SHIM_SCRIPTS_PYTHON_LINES_H
#define PRELOAD_SHIM_SCRIPTS_PYTHON_LINES_H

#include <stddef.h>
#include <stdint.h>

/* The line of the instruction `offset` bytes into the code, in Python 3.`minor`; 0 if it has none.
 * The table may hold anything. */
uint32_t python_line_at(long minor, const uint8_t *table, size_t size, int32_t first_line,
                        intptr_t offset);

#endif
