/* Looks up symbols in the modules that were loaded at start-up. Unlike dlsym it never allocates,
 * takes no lock, and gives the symbol's table entry. For use during start-up only, except where
 * noted. */
#ifndef PRELOAD_SHIM_ELF_DYNAMIC_H
#define PRELOAD_SHIM_ELF_DYNAMIC_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

#include "preload/wire/arch/cpu.h"

struct definition {
    const struct link_map *module; /* NULL: not found */
    const ElfW(Sym) * symbol;
    void *address;
};

/* The addresses that a module takes up. */
struct extent {
    uintptr_t start, bytes;
};

/* A module's relocations that may name a symbol: those of its data, then those of its calls. */
struct relocations {
    const cpu_relocation *data, *calls;
    size_t data_count, count;
};

/* Set by dynamic_prepare; they may be read at any time. */
extern const struct link_map *shim_module, *libc_module;
/* Whether `fragtrace attach` loaded the shim, and the last module that is known to have been loaded
 * at start-up. Later ones may go at any time, and are not searched. */
extern bool shim_is_injected;
extern const struct link_map *last_permanent_module;
/* libc, then whichever of libpthread, libdl and librt are loaded, then NULL. */
extern const struct link_map *glibc_modules[];

static inline bool extent_contains(struct extent extent, uintptr_t address)
{
    return address - extent.start < extent.bytes;
}

static inline const cpu_relocation *relocation_at(const struct relocations *all, size_t i)
{
    return i < all->data_count ? &all->data[i] : &all->calls[i - all->data_count];
}

void dynamic_prepare(void);

/* The value of an entry of the module's dynamic section, or 0. */
uintptr_t dynamic_value(const struct link_map *module, ElfW(Sxword) tag);

/* The same for an entry that holds an address. */
const void *dynamic_pointer(const struct link_map *module, ElfW(Sxword) tag);

/* Not strcmp: that may belong to a library that is not ready; see patch_imports_to_libc. */
bool dynamic_same_name(const char *a, const char *b);

/* The default version or, failing that, one that programs built for an older glibc bind to. */
struct definition dynamic_find_in(const struct link_map *module, const char *name);

/* The same module's next definition of that name, in another version. Start with `after` NULL. */
const ElfW(Sym) *
    dynamic_next_version(const struct link_map *module, const char *name, const ElfW(Sym) * after);

struct relocations dynamic_relocations(const struct link_map *module);

/* Whether the module needs that symbol from another. */
bool dynamic_imports(const struct link_map *module, const char *name);

/* The definition that the program uses, which may be the shim's. */
struct definition dynamic_find_first(const char *name);

/* The first definition after the shim's, or after where it would be if it were preloaded. */
struct definition dynamic_find_next(const char *name);

#endif
