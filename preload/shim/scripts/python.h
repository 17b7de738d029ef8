/* What the hooks for pymalloc need of CPython. Valid once interpreter_find has accepted it. */
#ifndef PRELOAD_SHIM_SCRIPTS_PYTHON_H
#define PRELOAD_SHIM_SCRIPTS_PYTHON_H

#include "preload/shim/scripts/interpreter.h"

extern const struct link_map *python_module;
extern long python_minor;

/* If set, it is called now and then while Python configures itself, which is before it makes any
 * object; and a last time, with `has_started`, some time after that. */
extern void (*python_while_starting)(bool has_started);

#endif
