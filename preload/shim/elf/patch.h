/* Redirects calls that exporting a symbol cannot catch. For use during start-up only, between
 * patch_begin and patch_end, while no other thread runs. An injected shim's changes go through
 * journal.h. */
#ifndef PRELOAD_SHIM_ELF_PATCH_H
#define PRELOAD_SHIM_ELF_PATCH_H

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

enum { MAX_BINDINGS = 192 }; /* in one call of patch_everywhere */

struct binding {
    const char *name;
    void *hook;
    void **original; /* receives the function that was replaced; may be NULL */
};

struct binding_list {
    const struct binding *bindings;
    size_t count;
};

void patch_begin(void);
void patch_end(void);

/* Puts a jump at the start of each of libc's functions, so that libc's own calls reach the hook
 * too. The hook must do the function's whole work. One that this libc lacks is left
 * out. Returns false if any other could not be patched. */
bool patch_libc_code(const struct binding *bindings, size_t count);

/* Replaces a few instructions of a module's code. Returns false if that is refused. */
bool patch_code(const struct link_map *module, uintptr_t address, const void *bytes, size_t size);

/* The same at once, and for any size, in executable pages that the shim has mapped. */
bool patch_own_code(void *address, const void *bytes, size_t size);

/* Makes one module's calls to these names go to the hooks. A binding with no hook changes nothing,
 * and only receives what they are bound to. This may also be used later, under the process lock, on
 * a module that the calling thread is running in. */
void patch_imports(const struct link_map *module, const struct binding *bindings, size_t count);

/* Binds a module's calls of libc's functions, apart from those that the shim exports, to libc's
 * own. A sanitizer or another preloaded library may replace them with versions that need its
 * constructor to have run, or that start it from wherever they are called. */
void patch_imports_to_libc(const struct link_map *module);

/* Makes `module`'s symbol table give the hooks for these names, to every lookup from now on. */
void patch_definitions(const struct link_map *module, const struct binding *bindings, size_t count);

/* The same, and also rebinds every call that has already been bound to those definitions. Unlike
 * an export, this adds no name that the program could not have found untraced. */
void patch_everywhere(const struct link_map *module, const struct binding *bindings, size_t count);

/* patch_everywhere for libc, and for the libraries that held parts of it before glibc 2.34. */
void patch_glibc(const struct binding *bindings, size_t count);

#endif
