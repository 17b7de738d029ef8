/* The kernel does not show mmap_base, but the first thing that it maps there is the loader, or in a
 * static program the vDSO. The fallback window has the same random offset, which follows from
 * mmap_base and the stack's limit (arch/x86/mm/mmap.c). */
#include "preload/wire/arch/windows_x86.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>

enum { MIN_STACK_GAP = 128 << 20 };

static uint64_t round_up(uint64_t address)
{
    return (address + page_bytes() - 1) / page_bytes() * page_bytes();
}

/* The sysctl is not the whole story: a security module may ask for more. A low hint is raised to
 * the real floor. */
static uint64_t lowest_address(void)
{
    static uint64_t floor;
    if (floor == 0) {
        void *probe = mmap((void *)page_bytes(), 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        floor = (uintptr_t)probe < (16 << 20) ? (uintptr_t)probe : 64 << 10;
        munmap(probe, 1);
    }
    return floor;
}

static uint64_t auxiliary_value(const GString *vector, unsigned pointer_bytes, uint64_t wanted)
{
    for (size_t at = 0; vector != NULL && at + 2 * pointer_bytes <= vector->len;
         at += 2 * pointer_bytes) {
        uint64_t key = 0, value = 0;
        memcpy(&key, vector->str + at, pointer_bytes);
        memcpy(&value, vector->str + at + pointer_bytes, pointer_bytes);
        if (key == wanted)
            return value;
    }
    return 0;
}

/* The last region of the module that starts at `address`, or NULL. */
static const struct region *last_region_of(const struct map *map, uint64_t address)
{
    const struct region *last = NULL;
    for (size_t i = 0; i < map->count; i++) {
        const struct region *region = &map->regions[i];
        if (region->start == address ||
            (last != NULL && last->inode != 0 && region->inode == last->inode))
            last = region;
    }
    return last;
}

static uint64_t highest_base(uint64_t top, uint64_t stack_limit, uint64_t stack_randomness)
{
    uint64_t gap = MIN(stack_limit, top) + stack_randomness + STACK_GUARD_GAP_BYTES;
    return round_up(top - CLAMP(gap, MIN_STACK_GAP, top / 6 * 5));
}

struct mmap_windows windows_find(const struct proc *proc, const struct map *map,
                                 unsigned pointer_bytes)
{
    uint64_t top = pointer_bytes == 4 ? 0xffffe000 : (UINT64_C(1) << 47) - page_bytes();
    struct mmap_windows windows = {lowest_address(), top, lowest_address(), top};
    g_autoptr(GString) vector = read_file_at(proc->folder, "auxv");
    uint64_t first = auxiliary_value(vector, pointer_bytes, AT_BASE);
    if (first == 0)
        first = auxiliary_value(vector, pointer_bytes, AT_SYSINFO_EHDR);
    const struct region *last = map != NULL ? last_region_of(map, first) : NULL;
    if (last == NULL)
        return windows;

    bool grows_up = last + 1 < map->regions + map->count && last[1].start == last->end;
    if (grows_up && first >= top / 3 && first < top / 2) {
        windows.mmap_base = windows.floor;
        windows.fallback_base = first;
        return windows;
    }
    uint64_t stack_limit = proc_limits(proc).stack_bytes;
    uint64_t randomness = (pointer_bytes == 4 ? 0x7ff : 0x3fffff) * page_bytes();
    uint64_t highest = highest_base(top, stack_limit, 0);
    if (highest != last->end)
        highest = highest_base(top, stack_limit, randomness);
    windows.mmap_base = last->end;
    windows.fallback_base = round_up(top / 3) + (highest > last->end ? highest - last->end : 0);
    return windows;
}
