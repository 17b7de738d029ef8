/* Turns linkers' and runtimes' names into the ones that a person wrote. */
#ifndef ANALYZER_SYMBOLS_NAMES_H
#define ANALYZER_SYMBOLS_NAMES_H

#include <stdbool.h>

/* The qualified name in a C, C++ or Rust symbol, without parameters, version, hash or clone suffix.
 * What cannot be demangled stays as it is. The caller frees the result. */
char *name_demangle(const char *symbol);

/* Whether a symbol has either of Rust's manglings. */
bool name_is_rust(const char *symbol);

struct generated_name {
    char *function;
    char *file; /* node's script or .NET's assembly; NULL if unknown */
    unsigned line;
    bool is_method; /* false for a stub, or a name from another runtime */
};

/* Splits a perf map's name from .NET, node or Java. The result is the same for every tier of one
 * method. The caller frees its strings. */
struct generated_name name_of_generated(const char *perf_name);

#endif
