/* Memory that the shim maps for itself as it needs it. The recorder is told of it, in forked
 * children too, so it is never booked to the program. */
#ifndef PRELOAD_SHIM_EVENTS_MEMORY_H
#define PRELOAD_SHIM_EVENTS_MEMORY_H

#include <stddef.h>

/* Zeroed, aligned for any type and never released; or NULL. Safe wherever emit.h is. */
void *tracer_map(size_t size);

/* Counts pages of code as the shim's too. Called twice at most, before joining. */
void tracer_memory_add_code(const void *start, size_t bytes);

typedef void memory_visitor(const void *start, size_t bytes);

/* Visits all of that, and the shim's own module. */
void tracer_memory_visit(memory_visitor *visit);

#endif
