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

/* A quarter of what is free stays so, for the program. */
static int64_t usable_bytes(void)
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

bool scan_check_room(const struct map *map, uint64_t blocks, GError **error)
{
    int64_t bytes = FIXED_BYTES + (int64_t)blocks * BYTES_PER_BLOCK, usable = usable_bytes();
    for (const struct region *at = map->regions; at < map->regions + map->count; at++)
        bytes += (int64_t)at->bytes[at->flags & TRACE_REGION_WRITE ? REGION_RSS : REGION_ANONYMOUS];
    return bytes <= usable ||
           fail(error, "the scan needs %s of memory and can have %s; free some, or raise the limit",
                human_size(bytes).text, human_size(usable).text);
}
