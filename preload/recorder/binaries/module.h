/* A file of code that traced processes have mapped: its identity, layout and function names.
 *
 * The file is opened as soon as it is seen, since it may be deleted before a name is needed, and is
 * read rather than mapped, since it may be truncated. One module serves every process that maps it.
 */
#ifndef PRELOAD_RECORDER_BINARIES_MODULE_H
#define PRELOAD_RECORDER_BINARIES_MODULE_H

#include "common/system/proc.h"
#include "common/system/regions.h"
#include "common/system/residency.h"
#include "common/trace/writer.h"

struct code_range {
    uint64_t start, end, inode, bias;
    struct module *module;
};

/* Which module is at which address in a process. It never changes: loading or unloading a module
 * gives a new one, so its `serial` can key a cache. Shared with g_rc_box_acquire. */
struct code_map {
    GArray *ranges; /* lowest first */
    uint32_t serial;
};

/* Replaces `*map`, which may be NULL, if the process's modules are no longer as it says. */
void code_map_refresh(struct code_map **map, const struct proc *proc);

/* The same for the addresses below `end`. The kernel puts each new mapping below the last, so for a
 * module that was just loaded this reads only the first few lines of the map. */
void code_map_refresh_below(struct code_map **map, const struct proc *proc, uint64_t end);

/* The same for a module that is known to have been unloaded. */
void code_map_remove(struct code_map **map, uint64_t start, uint64_t end);

void code_map_release(struct code_map *map);

/* NULL for generated code. */
const struct code_range *code_map_find(const struct code_map *map, uint64_t address);

/* The path of a module that matches the glob, or NULL. */
const char *code_map_find_path(const struct code_map *map, const char *pattern);

/* Where the module with this executable region has its anonymous data; empty if it cannot be read.
 */
struct span module_bss(const struct proc *proc, const struct region *code);

/* Each returns a number in the trace, and writes the definition the first time. */
uint32_t module_number(struct module *module, struct writer *writer);
/* 0 if no function covers `address`. */
uint32_t module_symbol(struct module *module, struct writer *writer, uint64_t address);

#endif
