/* A process's map, parsed from /proc/PID/maps or smaps. */
#ifndef COMMON_SYSTEM_REGIONS_H
#define COMMON_SYSTEM_REGIONS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* In the order of a TRACE_REGION record. */
enum region_figure {
    REGION_RSS,
    REGION_PSS,
    REGION_ANONYMOUS,
    REGION_PRIVATE_DIRTY,
    REGION_LAZY_FREE,
    REGION_HUGE,
    REGION_SWAP,
    REGION_FIGURES,
};

struct region {
    uint64_t start, end, offset, inode;
    uint32_t flags; /* trace_region_flags; TRACE_REGION_TRACER only for the rings */
    const char *path;
    uint64_t bytes[REGION_FIGURES]; /* from smaps only */
    bool no_huge_pages;             /* likewise */
};

struct map {
    GString *text; /* holds the paths */
    GArray *array;
    struct region *regions; /* lowest first, without [vsyscall] */
    size_t count;
};

/* NULL if the file cannot be read, or the process has gone. */
struct map *map_read(int fd);
/* The same for `maps` alone, but may leave out regions that start at or above `end`. */
struct map *map_read_below(int maps, uint64_t end);
/* The region that holds `address`, or NULL. */
const struct region *map_find(const struct map *map, uint64_t address);
void map_free(struct map *map);
typedef struct map Map;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Map, map_free)

#endif
