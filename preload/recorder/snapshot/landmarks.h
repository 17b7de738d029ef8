/* Finds the parts of anonymous regions that a trace would have known from their mapping calls. The
 * kernel merges neighbouring mappings, so one region may hold several. */
#ifndef PRELOAD_RECORDER_SNAPSHOT_LANDMARKS_H
#define PRELOAD_RECORDER_SNAPSHOT_LANDMARKS_H

#include "common/system/proc.h"
#include "common/system/regions.h"

/* Whether it is private, has no file, and allows just that `access`, execution aside. */
bool region_is_anonymous(const struct region *region, uint32_t access);

/* Of the process that has this map. A 64-bit one has its stack above 4 GiB. */
static inline unsigned map_pointer_bytes(const struct map *map)
{
    return map->count > 0 && map->regions[map->count - 1].end <= UINT32_MAX ? 4 : 8;
}

/* A sorted array of struct span. */
GArray *find_module_bss(const struct proc *proc, const struct map *map);

#endif
