/* The records that define code: writer.h declares the encoders, and the decoders build a
 * trace_code. Private to this folder. */
#ifndef COMMON_TRACE_DEFINITIONS_H
#define COMMON_TRACE_DEFINITIONS_H

#include "common/trace/code.h"
#include "common/trace/writer.h"

struct definitions {
    struct trace_code code;
    GArray *script_depths; /* uint16_t, by script frame */
    GHashTable *names;     /* a set that owns every lasting string */
    size_t name_bytes;
    GString *scratch;
};

void definitions_init(struct definitions *definitions);
void definitions_clear(struct definitions *definitions);

/* Whether names of this many bytes more fit in the trace. If so, it counts them. */
bool reserve_names(struct writer *writer, size_t size_bytes);

/* Takes a text that lasts as long as `definitions`. Equal texts give the same pointer. */
const char *take_name(struct fields *fields, struct definitions *definitions);

/* Takes the body of a record that defines or names code. A faulty one defines nothing. */
void take_definition(struct fields *fields, enum trace_tag tag, struct definitions *definitions);

#endif
