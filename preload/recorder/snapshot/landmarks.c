#include "preload/recorder/snapshot/landmarks.h"

#include "preload/recorder/binaries/module.h"
#include "schema/trace_format.h"

enum {
    LOADER_DATA_BYTES = 64 << 10
}; /* so little after a .bss is the loader's, and stays with it */

bool region_is_anonymous(const struct region *region, uint32_t access)
{
    return (region->flags & ~(uint32_t)TRACE_REGION_EXECUTE) == access &&
           (region->path[0] == '\0' || g_str_has_prefix(region->path, "[anon:"));
}

static bool is_anonymous_data(const struct region *region)
{
    return region_is_anonymous(region, TRACE_REGION_READ | TRACE_REGION_WRITE);
}

GArray *find_module_bss(const struct proc *proc, const struct map *map)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct span));
    struct span bss = {0}; /* of the last module passed */
    for (size_t i = 0; i < map->count; i++) {
        const struct region *region = &map->regions[i];
        if (region->inode != 0 && (region->flags & TRACE_REGION_EXECUTE)) {
            bss = module_bss(proc, region);
        } else if (is_anonymous_data(region) && region->start >= bss.start &&
                   region->start < bss.end) {
            bool is_whole = region->end <= bss.end + LOADER_DATA_BYTES;
            struct span part = {region->start, is_whole ? region->end : bss.end};
            g_array_append_val(found, part);
        }
    }
    return found;
}
