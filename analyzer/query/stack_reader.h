/* Reads call stacks: the rows of the views `frames` and `script_frames`, many times faster than
 * those give them. */
#ifndef ANALYZER_QUERY_STACK_READER_H
#define ANALYZER_QUERY_STACK_READER_H

#include "analyzer/query/query.h"

/* Unknown text is "", and an unknown number 0. */
struct stack_frame {
    int64_t id; /* the same wherever this frame recurs */
    const char *function, *symbol, *file, *role;
    const char *label;    /* its function, or for a script frame "handle (app.py:18)" */
    const char *module;   /* its path */
    const char *language; /* of a script frame, whose id is negative; NULL for a native one */
    int64_t line, module_id, module_offset;
    bool inlined, named;
    bool in_program;     /* not in a wrapper, an allocator or a standard library */
    bool in_system;      /* in libc or the loader */
    bool in_interpreter; /* known only in a mixed stack */
};

struct stack {
    const struct stack_frame *frames; /* innermost first */
    size_t count;
    size_t site;  /* the index of the frame that the views call `function`; 0 if there is none */
    size_t first; /* of the first frame that is no wrapper: the site, or one inside a script's */
};

/* A stack's row in the view `stacks`. Unknown text is NULL here. */
struct stack_site {
    const char *function, *caller, *script_function;
    const char *script_name; /* as "handle (app.py:18)" */
    int64_t line;
    bool is_generated; /* its function is in no module */
};

struct stack_reader;

struct stack_reader *stack_reader_new(sqlite3 *db, GError **error);
void stack_reader_free(struct stack_reader *reader);
typedef struct stack_reader StackReader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackReader, stack_reader_free)

/* The frames last until the next call, and their text as long as the reader; equal texts share an
 * address. On failure, which behaves as in store/statement.h, the stack is empty. */
struct stack stack_reader_read(struct stack_reader *reader, int64_t stack_id, GError **error);
/* This takes the same time however deep the stack is. */
struct stack_site stack_reader_site(struct stack_reader *reader, int64_t stack_id, GError **error);

/* The stack as it is shown. If it has script frames they take the place of the interpreter's own,
 * and its site is the script site. Otherwise it is the native one. */
struct stack stack_reader_read_mixed(struct stack_reader *reader, int64_t stack_id, GError **error);
/* The same, given the native stack that was just read. */
struct stack stack_reader_mix(struct stack_reader *reader, int64_t stack_id, struct stack native,
                              GError **error);

static inline bool stack_has_scripts(const struct stack *stack)
{
    return stack->count > 0 && stack->frames[stack->site].language != NULL;
}

#endif
