/* Suppression files in LeakSanitizer's and Valgrind's formats. One file may mix the two. */
#ifndef ANALYZER_GATE_SUPPRESSIONS_H
#define ANALYZER_GATE_SUPPRESSIONS_H

#include "analyzer/query/stack_reader.h"

struct suppressions;

/* Reads every file of a list that ends in NULL. An error names the file, the line and the cause.
 * Entries for other tools and other kinds of error are passed over. */
struct suppressions *suppressions_read(const char *const *paths, GError **error);
void suppressions_free(struct suppressions *suppressions);
typedef struct suppressions Suppressions;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Suppressions, suppressions_free)

/* Whether any entry is Valgrind's, and so may name functions inlined inside libc. */
bool suppressions_list_frames(const struct suppressions *suppressions);

/* Whether any entry matches. The first that does is credited with `bytes`. */
bool suppressions_apply(struct suppressions *suppressions, const struct stack *stack,
                        int64_t bytes);

/* A new array of {file, line, name, used, bytes}, in the files' order. */
json_t *suppressions_describe(const struct suppressions *suppressions);

#endif
