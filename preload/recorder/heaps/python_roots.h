/* The references in a CPython process that have names in its code: where holders start. */
#ifndef PRELOAD_RECORDER_HEAPS_PYTHON_ROOTS_H
#define PRELOAD_RECORDER_HEAPS_PYTHON_ROOTS_H

#include "preload/recorder/heaps/python_objects.h"

struct python_root {
    uint64_t object;
    const char *name; /* as python_intern gives it */
};

/* Each returns a new array of struct python_root. `modules` has the address of every module. */

/* Each imported module and its dictionary, as "app". It is empty once Python has shut down. */
GArray *python_imported_modules(struct python *python, const GArray *modules);

/* Their globals, as "app.cache", and the attributes of their classes, as "app.Pool.idle". Where
 * several name one object, the module that defined it tends to come first. */
GArray *python_globals(struct python *python, const GArray *imported);

/* The variables of every thread's running functions, as "handle().rows", outermost first. */
GArray *python_locals(struct python *python);

/* The name of a closure's variable, as a string object; or 0. */
uint64_t python_free_variable(struct python *python, uint64_t function, uint64_t index);

#endif
