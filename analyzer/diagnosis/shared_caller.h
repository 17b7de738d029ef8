/* Names one caller where many small sites have it in common. */
#ifndef ANALYZER_DIAGNOSIS_SHARED_CALLER_H
#define ANALYZER_DIAGNOSIS_SHARED_CALLER_H

#include "analyzer/diagnosis/sites.h"

typedef struct caller {
    const char *function;
    GPtrArray *rows;     /* of the stacks that it is on, largest first */
    GHashTable *callees; /* a set of their sites' functions */
    double bytes;
    size_t depth; /* the greatest in any stack */
} Caller;

void caller_free(void *caller);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Caller, caller_free)

/* The innermost function with most of the bytes in an array of struct stack_row, which it sorts.
 * NULL if the largest site has much of them already, or nothing but `main` is shared. */
struct caller *shared_caller(const struct moment *moment, GArray *rows, int64_t largest_bytes);

#endif
