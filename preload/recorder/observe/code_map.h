/* Which module is at which address in a process. A map never changes: loading or unloading a module
 * gives a new one, so its `serial` can key a cache. Shared with g_rc_box_acquire. */
#ifndef PRELOAD_RECORDER_OBSERVE_CODE_MAP_H
#define PRELOAD_RECORDER_OBSERVE_CODE_MAP_H

#include "preload/recorder/observe/module.h"

struct code_range {
    uint64_t start, end, inode, bias;
    struct module *module;
};

struct code_map {
    GArray *ranges; /* lowest first */
    uint32_t serial;
};

/* Replaces `*map`, which may be NULL, if the process's modules are no longer as it says. */
void code_map_refresh(struct code_map **map, const struct proc *proc);

void code_map_release(struct code_map *map);

/* NULL for generated code. */
const struct code_range *code_map_find(const struct code_map *map, uint64_t address);

#endif
