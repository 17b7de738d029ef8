#include "common/model/range_map.h"

/* Ranges are their own keys. As they are disjoint, moving an end never changes their order. */
static int compare_ends(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    uint64_t a = ((const struct range *)left)->end, b = ((const struct range *)right)->end;
    return (a > b) - (a < b);
}

void range_map_init(struct range_map *map)
{
    map->tree = g_tree_new_full(compare_ends, NULL, g_free, NULL);
}

void range_map_clear(struct range_map *map)
{
    g_tree_unref(map->tree);
}

bool range_map_is_empty(const struct range_map *map)
{
    return g_tree_nnodes(map->tree) == 0;
}

static struct range *first_ending_after(const struct range_map *map, uint64_t address)
{
    GTreeNode *node = g_tree_upper_bound(map->tree, &(struct range){.end = address});
    return node != NULL ? g_tree_node_key(node) : NULL;
}

static void insert(struct range_map *map, struct range range)
{
    INVARIANT(range.start < range.end && range_map_overlap(map, range.start, range.end) == 0);
    g_tree_insert(map->tree, g_memdup2(&range, sizeof range), NULL);
}

void range_map_remove(struct range_map *map, uint64_t start, uint64_t end)
{
    struct range *range;
    while (start < end && (range = first_ending_after(map, start)) != NULL && range->start < end) {
        struct range below = *range;
        below.end = start;
        if (range->end > end)
            range->start = end;
        else
            g_tree_remove(map->tree, range);
        if (below.start < below.end)
            insert(map, below);
    }
}

static bool alike(const struct range *a, const struct range *b)
{
    return a != NULL && a->owner == b->owner && a->flags == b->flags;
}

void range_map_set(struct range_map *map, struct range range)
{
    if (range.start >= range.end)
        return;
    range_map_remove(map, range.start, range.end);
    struct range *below = range.start > 0 ? first_ending_after(map, range.start - 1) : NULL;
    if (alike(below, &range) && below->end == range.start) {
        range.start = below->start;
        g_tree_remove(map->tree, below);
    }
    struct range *above = first_ending_after(map, range.end);
    if (alike(above, &range) && above->start == range.end)
        above->start = range.start;
    else
        insert(map, range);
}

bool range_map_find(const struct range_map *map, uint64_t start, uint64_t end, struct range *found)
{
    const struct range *range = start < end ? first_ending_after(map, start) : NULL;
    if (range == NULL || range->start >= end)
        return false;
    *found = *range;
    found->start = MAX(range->start, start);
    found->end = MIN(range->end, end);
    return true;
}

uint64_t range_map_overlap(const struct range_map *map, uint64_t start, uint64_t end)
{
    uint64_t bytes = 0;
    struct range range;
    for (uint64_t at = start; range_map_find(map, at, end, &range); at = range.end)
        bytes += range.end - range.start;
    return bytes;
}
