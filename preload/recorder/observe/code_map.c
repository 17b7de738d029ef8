#include "preload/recorder/observe/code_map.h"

#include <stdlib.h>
#include <string.h>

/* Shared executable mappings are a JIT compiler's second view of its code, not modules. */
static bool holds_module_code(const struct region *region)
{
    uint32_t kind = region->flags & (TRACE_REGION_EXECUTE | TRACE_REGION_SHARED);
    return kind == TRACE_REGION_EXECUTE && (region->inode != 0 || !strcmp(region->path, "[vdso]"));
}

static struct code_map *build(const struct code_map *old, const struct proc *proc,
                              const struct map *now, bool *changed)
{
    static uint32_t serials;
    struct code_map *map = g_rc_box_new(struct code_map);
    *map = (struct code_map){g_array_new(FALSE, FALSE, sizeof(struct code_range)), ++serials};
    for (size_t i = 0; now != NULL && i < now->count; i++) {
        const struct region *region = &now->regions[i];
        if (!holds_module_code(region))
            continue;
        const struct code_range *known = old != NULL ? code_map_find(old, region->start) : NULL;
        struct code_range range = {region->start, region->end, region->inode, 0, NULL};
        if (known != NULL && known->start == range.start && known->end == range.end &&
            known->inode == range.inode) {
            range.module = module_share(known->module);
        } else {
            range.module = module_acquire(proc, region);
            *changed = true;
        }
        range.bias = module_bias(range.module, region);
        g_array_append_val(map->ranges, range);
    }
    return map;
}

void code_map_refresh(struct code_map **map, const struct proc *proc)
{
    g_autoptr(Map) now = map_read(proc->maps);
    if (now == NULL && *map != NULL)
        return;
    bool changed = false;
    struct code_map *fresh = build(*map, proc, now, &changed), *unused = fresh;
    if (changed || *map == NULL || fresh->ranges->len != (*map)->ranges->len) {
        unused = *map;
        *map = fresh;
    }
    if (unused != NULL)
        code_map_release(unused);
}

static void clear(void *pointer)
{
    GArray *ranges = ((struct code_map *)pointer)->ranges;
    for (size_t i = 0; i < ranges->len; i++)
        module_release(g_array_index(ranges, struct code_range, i).module);
    g_array_unref(ranges);
}

void code_map_release(struct code_map *map)
{
    g_rc_box_release_full(map, clear);
}

static int compare_address(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct code_range *range = element;
    return address < range->start ? -1 : address >= range->end;
}

const struct code_range *code_map_find(const struct code_map *map, uint64_t address)
{
    if (map->ranges->len == 0)
        return NULL;
    return bsearch(&address, map->ranges->data, map->ranges->len, sizeof(struct code_range),
                   compare_address);
}
