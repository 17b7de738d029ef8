/* The modules, frames and stacks that a trace has defined so far.
 *
 * Each array is indexed by the trace's own numbers. Element 0 stands for "none" and is all zero.
 * The reader owns it, and only ever appends or gives a frame its name.
 */
#ifndef COMMON_TRACE_CODE_H
#define COMMON_TRACE_CODE_H

#include <glib.h>
#include <stdint.h>

#include "schema/trace_format.h"

struct trace_module {
    const char *path;
    const char *build_id; /* lower-case hexadecimal; "" for none */
};

struct trace_frame {
    uint64_t offset;
    uint32_t module, symbol;
};

/* A stack adds `count` nodes, numbered from `first_node`, each the child of the one before; the
 * first is the child of `parent_node`. */
struct trace_stack {
    uint32_t parent_node, first_node;
    uint32_t count;
    uint32_t script_frame; /* the innermost */
};

struct trace_script_frame {
    uint32_t parent;
    uint32_t language;       /* a trace_language */
    uint32_t function, file; /* symbols */
    uint32_t line;
    uint32_t is_entry;
};

struct trace_node {
    uint32_t frame : 22;
    uint32_t depth : 10; /* 1 for an outermost frame */
    uint32_t parent;
};

struct trace_code {
    GArray *modules;       /* struct trace_module */
    GPtrArray *symbols;    /* mangled names */
    GArray *frames;        /* struct trace_frame */
    GArray *nodes;         /* struct trace_node */
    GArray *stacks;        /* struct trace_stack */
    GArray *script_frames; /* struct trace_script_frame */
};

static inline const struct trace_script_frame *trace_script_frame(const struct trace_code *code,
                                                                  uint32_t id)
{
    return &g_array_index(code->script_frames, struct trace_script_frame, id);
}

/* The node of a stack's innermost frame, or 0 if it is empty. Follow `parent` outwards. */
static inline uint32_t trace_stack_leaf(const struct trace_code *code, uint32_t stack)
{
    const struct trace_stack *entry = &g_array_index(code->stacks, struct trace_stack, stack);
    return entry->count > 0 ? entry->first_node + entry->count - 1 : entry->parent_node;
}

#endif
