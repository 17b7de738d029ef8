/* Interns the script stacks of a recording, and pairs each with the native stacks that it is seen
 * with. wire/script_records.h says what a ring sends. */
#ifndef PRELOAD_RECORDER_SERVE_SCRIPT_STACKS_H
#define PRELOAD_RECORDER_SERVE_SCRIPT_STACKS_H

#include "common/trace/writer.h"
#include "preload/wire/script_records.h"

/* The current script stack of one ring. Zeroed, it is empty. */
struct script_path {
    uint32_t innermost; /* its number in the trace */
    uint32_t depth;
    uint32_t frames[TRACE_MAX_SCRIPT_DEPTH]; /* outermost first */
    uint32_t places[SCRIPT_SLOTS];
};

struct script_stacks;

struct script_stacks *script_stacks_new(struct writer *writer);
void script_stacks_free(struct script_stacks *stacks);

/* Acts on one of a ring's three script records, given its first word and the rest. Returns false
 * if it is impossible. */
bool script_path_apply(struct script_stacks *stacks, struct script_path *path, uint64_t first,
                       const void *body, size_t size);

/* The stack made of both, defined the first time. Past the trace's limits it is the native one. */
uint32_t script_stacks_pair(struct script_stacks *stacks, uint32_t native, uint32_t script_frame);

#endif
