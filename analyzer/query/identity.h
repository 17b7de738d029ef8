/* What makes a call site the same in two builds: the names of the program's own functions on its
 * stack, innermost first. Addresses, lines, paths, modules, wrappers, standard libraries, template
 * arguments, inlining and the depth of recursion play no part. A mixed stack is known by its script
 * functions alone, as "app.py:handle". */
#ifndef ANALYZER_QUERY_IDENTITY_H
#define ANALYZER_QUERY_IDENTITY_H

#include "analyzer/query/stack_reader.h"

/* An identity is a GPtrArray of interned strings, so equal names are equal pointers. */

/* A new identity; empty where no frame of the program has a name. */
GPtrArray *identity_of_stack(const struct stack *stack);
json_t *identity_to_json(const GPtrArray *identity);
int identity_compare(const GPtrArray *left, const GPtrArray *right);

/* A map from identities to structures whose first member is their identity. */
GTree *identity_map_new(GDestroyNotify free_value);
/* Finds the structure, or adds one that is otherwise zero. Takes `identity`. */
void *identity_map_entry(GTree *map, GPtrArray *identity, size_t size_bytes);
/* A new array of the structures, in order of identity. */
GPtrArray *identity_map_values(GTree *map);

#endif
