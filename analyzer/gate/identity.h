/* What makes a call site the same in two builds: the names of the program's own functions on its
 * stack, innermost first. Addresses, lines, paths, modules, wrappers, standard libraries, template
 * arguments, inlining and the depth of recursion play no part. */
#ifndef ANALYZER_GATE_IDENTITY_H
#define ANALYZER_GATE_IDENTITY_H

#include "analyzer/query/stack_reader.h"

/* An identity is a GPtrArray of interned strings, so equal names are equal pointers. */

/* A new identity; empty where no frame of the program has a name. */
GPtrArray *identity_of_stack(const struct stack *stack);

/* For GHashTable and for sorting. */
guint identity_hash(const void *identity);
gboolean identity_equal(const void *left, const void *right);
int identity_compare(const GPtrArray *left, const GPtrArray *right);

/* Whether, ignoring the first `skipped` names of each, one is the other with names left out. */
bool identity_nested(const GPtrArray *left, const GPtrArray *right, guint skipped);

/* A bit for each name after the first `skipped`. Identities nest only if their digests do. */
uint64_t identity_digest(const GPtrArray *identity, guint skipped);

/* Whether both have the same `count` innermost names. */
bool identity_shares(const GPtrArray *left, const GPtrArray *right, guint count);

#endif
