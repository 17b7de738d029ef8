/* The bodies of TRACE_ALLOCATOR_STATE and TRACE_BLOCK_CLASS. Private to this folder. */
#ifndef COMMON_TRACE_MALLOC_STATE_H
#define COMMON_TRACE_MALLOC_STATE_H

#include "common/trace/codecs.h"

void put_malloc_state(GByteArray *out, const struct trace_malloc_state *state);

/* The caller frees it with g_free. */
struct trace_malloc_state *take_malloc_state(struct fields *fields);

void put_block_class(GByteArray *out, const struct trace_record *record);
void take_block_class(struct fields *fields, struct trace_record *record,
                      struct codec_state *state);

#endif
