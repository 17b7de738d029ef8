/* Reads call stacks: the rows of the `frames` view, many times faster than the view gives them. */
#ifndef ANALYZER_QUERY_STACK_READER_H
#define ANALYZER_QUERY_STACK_READER_H

#include "analyzer/query/query.h"

/* Unknown text is "", and an unknown number 0. */
struct stack_frame {
    int64_t id; /* the same wherever this frame recurs */
    const char *function, *symbol, *file, *role;
    const char *module; /* its path */
    int64_t line, module_id, module_offset;
    bool inlined, named;
    bool in_program; /* not in a wrapper, an allocator or a standard library */
    bool in_system;  /* in libc or the loader */
};

struct stack {
    const struct stack_frame *frames; /* innermost first */
    size_t count;
    size_t site; /* the index of the frame that the views call `function`; 0 if there is none */
};

struct stack_reader;

struct stack_reader *stack_reader_new(sqlite3 *db, GError **error);
void stack_reader_free(struct stack_reader *reader);
typedef struct stack_reader StackReader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackReader, stack_reader_free)

/* The frames last until the next call, and their text as long as the reader. On failure, which
 * behaves as in store/statement.h, the stack is empty. */
struct stack stack_reader_read(struct stack_reader *reader, int64_t stack_id, GError **error);

#endif
