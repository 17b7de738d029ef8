/* The name of a function as debug information gives it. */
#ifndef ANALYZER_SYMBOLS_DIE_NAME_H
#define ANALYZER_SYMBOLS_DIE_NAME_H

#include <elfutils/libdw.h>

/* Follows an inlined or out-of-line copy back to the DIE that declares the function. */
Dwarf_Die die_declaration(Dwarf_Die die);

/* The mangled name, or NULL: gcc gives none to functions with internal linkage. */
const char *die_linkage_name(Dwarf_Die *die);

/* A declaration's name inside its namespaces and classes, spelled as the demangler would, or NULL.
 * The caller frees it. */
char *die_qualified_name(Dwarf_Die *declaration);

#endif
