/* The body of TRACE_ALLOCATOR_STATE. Private to this folder. */
#ifndef COMMON_TRACE_MALLOC_STATE_H
#define COMMON_TRACE_MALLOC_STATE_H

#include "common/trace/fields.h"

void put_malloc_state(GByteArray *out, const struct trace_malloc_state *state);

/* The caller frees it with g_free. */
struct trace_malloc_state *take_malloc_state(struct fields *fields);

#endif
