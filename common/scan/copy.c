#include "common/scan/copy.h"

#include <unistd.h>

#include "common/base/error.h"
#include "common/base/units.h"
#include "common/scan/scan.h"
#include "common/system/limits.h"

enum { BYTES_PER_BLOCK = 64, FIXED_BYTES = 16 << 20 };

static uint64_t left_of(uint64_t limit, uint64_t used)
{
    return limit - MIN(limit, used);
}

int64_t spare_memory_bytes(void)
{
    struct proc self;
    struct memory_totals used = {0};
    proc_open(&self, getpid());
    proc_totals(&self, &used, NULL);
    struct limits limits = proc_limits(&self);
    proc_close(&self);
    uint64_t within_limits = MIN(left_of(limits.address_bytes, used.virtual_bytes),
                                 left_of(limits.data_bytes, used.private_bytes));
    return (int64_t)MIN(within_limits, (uint64_t)available_memory_bytes() / 4 * 3);
}

bool scan_check_room(uint64_t copy_bytes, uint64_t blocks, GError **error)
{
    int64_t bytes = (int64_t)(FIXED_BYTES + copy_bytes + blocks * BYTES_PER_BLOCK);
    int64_t spare_bytes = spare_memory_bytes();
    return bytes <= spare_bytes ||
           fail(error, "the scan needs %s of memory and can have %s; free some, or raise the limit",
                human_size(bytes).text, human_size(spare_bytes).text);
}

struct memory *scan_copy_prepare(const struct proc *proc, const struct map *map,
                                 unsigned pointer_bytes, uint64_t blocks, GError **error)
{
    uint64_t bytes = 0;
    for (const struct region *at = map->regions; at < map->regions + map->count; at++)
        bytes += at->bytes[at->flags & TRACE_REGION_WRITE ? REGION_RSS : REGION_ANONYMOUS] +
                 at->bytes[REGION_SWAP];
    if (!scan_check_room(bytes, blocks, error))
        return NULL;
    g_autoptr(GArray) ranges = scan_ranges(map);
    g_autoptr(Memory) live = memory_live(proc->mem, proc->pagemap, pointer_bytes);
    return memory_prepare_copy(live, ranges);
}

bool scan_copy_take(struct memory *copy, const struct proc *proc, const struct map *map,
                    const GArray *threads, GError **error)
{
    g_autoptr(GArray) ranges = scan_ranges(map);
    g_autoptr(Memory) live = memory_live(proc->mem, proc->pagemap, memory_pointer_bytes(copy));
    return memory_copy(copy, live, ranges, g_array_index(threads, struct thread_registers, 0).id) ||
           fail(error, "there is no memory for a copy of the process's; free some");
}
