/* Suppression files in LeakSanitizer's and Valgrind's formats. One file may mix the two. */
#ifndef ANALYZER_GATE_SUPPRESSIONS_H
#define ANALYZER_GATE_SUPPRESSIONS_H

#include "analyzer/query/stack_reader.h"

/* A new array of the entries in a list of files that ends in NULL, without those for other tools
 * and other kinds of error. An error names the file, the line and the cause. */
GArray *suppressions_read(const char *const *paths, GError **error);

/* Whether any entry is Valgrind's, and so may name functions inlined inside libc. */
bool suppressions_list_frames(const GArray *entries);

/* What a stack left behind. Unknown text is NULL, and then any entry may match. */
struct leak {
    const char *state; /* as in the view `reachability` */
    const char *call;  /* as in `sites` */
    int64_t bytes;
};

/* Whether any entry matches. The first that does is credited with the bytes. */
bool suppressions_apply(GArray *entries, const struct stack *stack, const struct leak *leak);

/* A new array of {file, line, name, used, bytes}, in the files' order. */
json_t *suppressions_describe(const GArray *entries);

#endif
