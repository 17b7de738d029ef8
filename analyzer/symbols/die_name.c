#include "analyzer/symbols/die_name.h"

#include <dwarf.h>
#include <glib.h>
#include <stdbool.h>

enum { MAX_REFERENCES = 16 }; /* a damaged file may hold a cycle */

Dwarf_Die die_declaration(Dwarf_Die die)
{
    for (int i = 0; i < MAX_REFERENCES; i++) {
        Dwarf_Attribute reference;
        Dwarf_Die target;
        if (dwarf_attr(&die, DW_AT_abstract_origin, &reference) == NULL &&
            dwarf_attr(&die, DW_AT_specification, &reference) == NULL)
            break;
        if (dwarf_formref_die(&reference, &target) == NULL)
            break;
        die = target;
    }
    return die;
}

const char *die_linkage_name(Dwarf_Die *die)
{
    Dwarf_Attribute name;
    if (dwarf_attr_integrate(die, DW_AT_linkage_name, &name) == NULL &&
        dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &name) == NULL)
        return NULL;
    return dwarf_formstring(&name);
}

/* Moves `scope` to its child that is or holds the DIE at `offset`. DIEs have no link to their
 * parent, but lie in the file in the order of the tree. */
static bool descend_towards(Dwarf_Die *scope, Dwarf_Off offset)
{
    Dwarf_Die child, next;
    if (dwarf_child(scope, &child) != 0)
        return false;
    while (dwarf_siblingof(&child, &next) == 0 && dwarf_dieoffset(&next) <= offset)
        child = next;
    *scope = child;
    return true;
}

static const char *scope_name(Dwarf_Die *scope)
{
    const char *name = dwarf_diename(scope);
    switch (dwarf_tag(scope)) {
    case DW_TAG_namespace:
        return name != NULL ? name : "(anonymous namespace)";
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
        return name != NULL ? name : "{lambda}";
    case DW_TAG_subprogram:
        return name;
    default:
        return NULL;
    }
}

static bool is_c(Dwarf_Die *unit)
{
    int language = dwarf_srclang(unit);
    return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

char *die_qualified_name(Dwarf_Die *declaration)
{
    const char *own_name = dwarf_diename(declaration);
    Dwarf_Die scope;
    if (own_name == NULL || dwarf_diecu(declaration, &scope, NULL, NULL) == NULL || is_c(&scope))
        return g_strdup(own_name);

    GString *name = g_string_new(NULL);
    Dwarf_Off offset = dwarf_dieoffset(declaration);
    while (descend_towards(&scope, offset) && dwarf_dieoffset(&scope) < offset) {
        Dwarf_Die declared = die_declaration(scope);
        /* A member defined outside its class names its own scopes, which lie earlier. */
        if (dwarf_tag(&scope) == DW_TAG_subprogram && dwarf_dieoffset(&declared) < offset &&
            declared.cu == scope.cu && declared.addr != scope.addr) {
            g_autofree char *outer = die_qualified_name(&declared);
            g_string_printf(name, "%s::", outer != NULL ? outer : "");
        } else if (scope_name(&scope) != NULL) {
            g_string_append_printf(name, "%s::", scope_name(&scope));
        }
    }
    g_string_append(name, own_name);
    return g_string_free(name, false);
}
