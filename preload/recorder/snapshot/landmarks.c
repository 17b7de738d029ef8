#include "preload/recorder/snapshot/landmarks.h"

#include "preload/recorder/binaries/module.h"
#include "schema/trace_format.h"

enum {
    LOADER_DATA_BYTES = 64 << 10, /* so little after a .bss is the loader's, and stays with it */
    MAX_GUARD_BYTES = 1 << 20,
};

static bool is_anonymous(const struct region *region, uint32_t access)
{
    return (region->flags & ~(uint32_t)TRACE_REGION_EXECUTE) == access &&
           (region->path[0] == '\0' || g_str_has_prefix(region->path, "[anon:"));
}

static bool is_anonymous_data(const struct region *region)
{
    return is_anonymous(region, TRACE_REGION_READ | TRACE_REGION_WRITE);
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

static bool is_guard_of(const struct region *guard, const struct region *stack)
{
    return is_anonymous(guard, 0) && guard->no_huge_pages && guard->end == stack->start &&
           guard->end - guard->start <= MAX_GUARD_BYTES;
}

/* Each stack reaches from its guard to the next. */
static void split_at_guards(GArray *found, int pagemap, const struct region *region)
{
    g_autoptr(GArray) guards = g_array_new(FALSE, FALSE, sizeof(struct span));
    guards_read(pagemap, (struct span){region->start, region->end}, guards);
    const struct span *guard = (const struct span *)guards->data;
    for (guint i = 0; i < guards->len; i++) {
        struct span stack = {guard[i].start,
                             i + 1 < guards->len ? guard[i + 1].start : region->end};
        g_array_append_val(found, stack);
    }
}

/* MAP_STACK rules out huge pages. The guard is a region of its own or, from glibc 2.42, pages of
 * the stack's that are marked with MADV_GUARD_INSTALL. */
GArray *find_thread_stacks(const struct proc *proc, const struct map *map)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct span));
    for (size_t i = 0; i < map->count; i++) {
        const struct region *region = &map->regions[i];
        if (!is_anonymous_data(region) || !region->no_huge_pages)
            continue;
        if (i > 0 && is_guard_of(region - 1, region))
            g_array_append_vals(found, &(struct span){region[-1].start, region->end}, 1);
        else
            split_at_guards(found, proc->pagemap, region);
    }
    return found;
}
