#include "analyzer/diagnosis/cgroup.h"

#include "analyzer/diagnosis/ranking.h"

int64_t cgroup_held_bytes(const struct cgroup_evidence *cgroup)
{
    return cgroup->charged_bytes - cgroup->droppable_bytes - cgroup->reclaimable_slab_bytes;
}

/* Page cache that is not droppable is locked. Neighbours matter once they have caused a kill; until
 * then much of theirs may be page cache. */
int64_t cgroup_part_bytes(const struct cgroup_evidence *cgroup, enum cgroup_part part)
{
    switch (part) {
    case CHARGE_OF_TMPFS:
        return cgroup->tmpfs_bytes;
    case CHARGE_OF_UNTRACED:
        return cgroup->untraced_bytes + (cgroup->kills > 0 ? cgroup->neighbours_bytes : 0);
    case CHARGE_OF_KERNEL:
        return cgroup->kernel_bytes - cgroup->reclaimable_slab_bytes;
    case CHARGE_OF_PAGE_CACHE:
        return cgroup->page_cache_bytes + cgroup->reclaimable_slab_bytes;
    default:
        return cgroup->traced_bytes;
    }
}

static enum cgroup_part largest_held_part(const struct cgroup_evidence *cgroup)
{
    bool are_small = cgroup->traced_processes >= FEWEST_WORKERS &&
                     cgroup->largest_traced_bytes < cgroup->traced_bytes / WORKER_SHARE;
    enum cgroup_part largest = are_small ? CHARGE_OF_WORKERS : CHARGE_OF_HEAP;

    for (enum cgroup_part part = CHARGE_OF_TMPFS; part <= CHARGE_OF_KERNEL; part++) {
        if (cgroup_part_bytes(cgroup, part) > cgroup_part_bytes(cgroup, largest))
            largest = part;
    }
    return largest;
}

/* Page cache fills whatever room is left, so it leads only where nothing else is large. A victim
 * may have taken its memory between two samples. */
enum cgroup_part cgroup_leading_part(const struct cgroup_evidence *cgroup)
{
    enum cgroup_part largest = largest_held_part(cgroup);

    if (cgroup->kills > 0 && is_negligible(cgroup_part_bytes(cgroup, largest), cgroup->limit_bytes))
        return cgroup->traced_kills > 0 ? CHARGE_OF_HEAP : CHARGE_OF_UNTRACED;
    if (cgroup->kills > 0 || is_much(cgroup_part_bytes(cgroup, largest), cgroup->charged_bytes))
        return largest;
    return is_most(cgroup_part_bytes(cgroup, CHARGE_OF_PAGE_CACHE), cgroup->charged_bytes)
               ? CHARGE_OF_PAGE_CACHE
               : largest;
}
