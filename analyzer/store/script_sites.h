/* Works out whose code each script frame of a trace is, and so where each stack's script site is.
 */
#ifndef ANALYZER_STORE_SCRIPT_SITES_H
#define ANALYZER_STORE_SCRIPT_SITES_H

#include <stdbool.h>

#include "common/trace/code.h"

/* Of a frame together with those outside it. Frames are given by number, and 0 is none. */
struct script_site {
    const char *role;   /* "program", "package" or "standard_library" */
    uint32_t innermost; /* itself, or the next that has a line to show */
    uint32_t outermost; /* the last of those */
    uint32_t site;  /* the innermost of the program's; failing that, of a package's; or of all */
    uint32_t level; /* how many calls of the evaluator there are */
};

/* A new array, indexed like `code->script_frames`. */
struct script_site *script_sites_new(const struct trace_code *code);

/* As the views spell it. */
const char *script_language_name(enum trace_language language);

/* Whether a native function is the one that runs the language's frames. */
bool script_is_evaluator(enum trace_language language, const char *function);

/* Whether a function that has no name, and so is spelt as a module and an offset, may be that. */
bool script_may_be_evaluator(enum trace_language language, const char *function);

#endif
