/* What a cgroup's charge is made of, as the causes and the ranking need it. It touches no database.
 */
#ifndef ANALYZER_DIAGNOSIS_CGROUP_H
#define ANALYZER_DIAGNOSIS_CGROUP_H

#include <stdbool.h>
#include <stdint.h>

/* The columns of the query cgroup/figures. */
struct cgroup_evidence {
    int64_t time_ns, is_own, charged_bytes, limit_bytes, droppable_bytes, reclaimable_slab_bytes;
    int64_t neighbours_bytes; /* of other cgroups under the same limit */
    int64_t traced_bytes, untraced_bytes, tmpfs_bytes, kernel_bytes, page_cache_bytes;
    int64_t traced_processes, largest_traced_bytes;
    int64_t most_traced_bytes; /* at any time */
    int64_t kills, traced_kills;
    int64_t is_cut; /* the trace stops here, unfinished */
};

enum cgroup_part {
    CHARGE_OF_HEAP, /* of one traced process, or a few */
    CHARGE_OF_WORKERS,
    CHARGE_OF_TMPFS,
    CHARGE_OF_UNTRACED,
    CHARGE_OF_KERNEL,
    CHARGE_OF_PAGE_CACHE,
};

/* What the kernel cannot simply drop. */
int64_t cgroup_held_bytes(const struct cgroup_evidence *cgroup);
int64_t cgroup_part_bytes(const struct cgroup_evidence *cgroup, enum cgroup_part part);

/* The part that explains the charge best. */
enum cgroup_part cgroup_leading_part(const struct cgroup_evidence *cgroup);

#endif
