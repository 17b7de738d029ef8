/* A 64-bit process that is stopped or attached to: its memory, and its modules' dynamic symbols.
 * Those are read from memory, since a library of a process that has run for long may have been
 * replaced on disk. */
#ifndef PRELOAD_RECORDER_STOP_TRACEE_H
#define PRELOAD_RECORDER_STOP_TRACEE_H

#include <elf.h>

#include "common/system/proc.h"
#include "common/system/regions.h"
#include "common/system/residency.h"
#include "preload/wire/attach.h"

struct tracee_module {
    uint64_t start, bias;
    struct span code;
    uint64_t hash_table, symbols, names; /* 0 if it has none */
    bool allocates;                      /* it defines malloc, or malloc may call it */
};

struct tracee {
    pid_t pid;
    struct proc proc;
    int memory; /* for writing too; it goes dead if the process runs another program */
    struct map *map;
    GArray *modules;                         /* struct tracee_module */
    struct tracee_module libc, loader, shim; /* zeros if missing */
    uint64_t entry_point;                    /* of the executable */
    uint64_t state_address;                  /* 0 if there is no shim, or it has no such state */
    struct attach_state state;
};

/* Fails with the cause and the remedy if it may not be traced. Close it either way. */
bool tracee_open(struct tracee *tracee, pid_t pid, GError **error);
void tracee_close(struct tracee *tracee);

/* Reads its map, modules and state again. Fails if it has gone. */
bool tracee_refresh(struct tracee *tracee, GError **error);

/* Each returns whether all the bytes were moved. Writing ignores the pages' protection. */
bool tracee_read(const struct tracee *tracee, uint64_t address, void *out, size_t size);
bool tracee_write(const struct tracee *tracee, uint64_t address, const void *bytes, size_t size);

/* Returns false if the module does not define it. tracee_symbol gives its address, or 0. */
bool tracee_find(const struct tracee *tracee, const struct tracee_module *module, const char *name,
                 Elf64_Sym *symbol);
uint64_t tracee_symbol(const struct tracee *tracee, const struct tracee_module *module,
                       const char *name);

/* A place for a stub: `offset` bytes past the end of some code that is never unloaded, with `size`
 * bytes left in that page. 0 if there is none. */
uint64_t tracee_spare_code(const struct tracee *tracee, size_t offset, size_t size);

/* The module whose code holds the address, or NULL. */
const struct tracee_module *tracee_module_at(const struct tracee *tracee, uint64_t address);

/* Whether the address is in the code of a module that `allocates`. */
bool tracee_is_in_allocator(const struct tracee *tracee, uint64_t address);

/* Whether a thread at `ip` is part way through bytes that attaching and detaching replace. */
bool tracee_is_in_patch(const struct tracee *tracee, uint64_t ip);

static inline bool module_holds(const struct tracee_module *module, uint64_t address)
{
    return address >= module->code.start && address < module->code.end;
}

#endif
