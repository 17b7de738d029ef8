/* Disjoint ranges of addresses, each with an owner and flags.
 *
 * Adjacent ranges with the same owner and flags are always merged. Changes and look-ups take
 * logarithmic time for each range that they touch.
 */
#ifndef COMMON_MODEL_RANGE_MAP_H
#define COMMON_MODEL_RANGE_MAP_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "schema/invariant.h"

struct range {
    uint64_t start, end;
    void *owner;
    unsigned flags;
};

static inline uint64_t range_overlap(uint64_t start, uint64_t end, uint64_t low, uint64_t high)
{
    uint64_t from = MAX(start, low), to = MIN(end, high);
    return to > from ? to - from : 0;
}

struct range_map {
    GTree *tree;
};

void range_map_init(struct range_map *map);
void range_map_clear(struct range_map *map);
bool range_map_is_empty(const struct range_map *map);

/* Each replaces whatever was in the range. An empty range changes nothing. */
void range_map_set(struct range_map *map, struct range range);
void range_map_remove(struct range_map *map, uint64_t start, uint64_t end);

/* Copies out the first range that overlaps [start, end), cut to fit. As it is a copy, the map may
 * change between calls: `for (at = start; range_map_find(map, at, end, &r); at = r.end)`. */
bool range_map_find(const struct range_map *map, uint64_t start, uint64_t end, struct range *found);

/* How many bytes of [start, end) the map covers. */
uint64_t range_map_overlap(const struct range_map *map, uint64_t start, uint64_t end);

#endif
