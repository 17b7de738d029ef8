/* The fields of the records that describe a recording's cgroup. */
#ifndef SCHEMA_CGROUP_H
#define SCHEMA_CGROUP_H

/* The figures of TRACE_CGROUP_SAMPLE, in order. views/cgroup_timeline.sql says what they mean. */
enum cgroup_figure {
    /* The ledger's categories, in bytes. What they leave of the charge is "other". */
    CGROUP_TRACED,
    CGROUP_UNTRACED,
    CGROUP_TRACER,
    CGROUP_TMPFS,
    CGROUP_PAGE_CACHE,
    CGROUP_KERNEL,
    CGROUP_CATEGORIES,

    CGROUP_CHARGE = CGROUP_CATEGORIES,
    CGROUP_WORKING_SET,
    CGROUP_SWAP,
    CGROUP_LIMIT,
    CGROUP_LIMIT_CHARGE,
    CGROUP_ROOM,
    CGROUP_OOM_KILLS,
    CGROUP_DROPPABLE,
    CGROUP_KERNEL_STACKS,
    CGROUP_PAGE_TABLES,
    CGROUP_SOCKETS,
    CGROUP_RECLAIMABLE_SLAB,
    CGROUP_TRACED_PROCESSES,
    CGROUP_UNTRACED_PROCESSES,
    CGROUP_VERSION,
    CGROUP_IS_OWN,
    CGROUP_FIGURES,
};

/* Initialises an array of the categories' names, as the views and the gauges have them. */
#define CGROUP_CATEGORY_NAMES \
    { \
        "traced", "untraced", "tracer", "tmpfs", "page_cache", "kernel" \
    }

#endif
