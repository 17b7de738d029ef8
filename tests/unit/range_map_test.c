/* range_map.h against an array with an entry for each address. */
#include "common/model/range_map.h"

enum { ADDRESSES = 200, STEPS = 3000 };

/* Each entry is a range's flags, or 0 where there is none. */
static void check_window(const struct range_map *map, const unsigned *flags, uint64_t start,
                         uint64_t end)
{
    uint64_t at = start, covered = 0;
    for (struct range range; range_map_find(map, at, end, &range);) {
        g_assert_true(at <= range.start && range.start < range.end && range.end <= end);
        for (; at < range.end; at++)
            g_assert_cmpuint(flags[at], ==, at < range.start ? 0 : range.flags);
        g_assert_true(at == end || flags[at] != range.flags); /* like neighbours are merged */
    }
    for (; at < end; at++)
        g_assert_cmpuint(flags[at], ==, 0);
    for (at = start; at < end; at++)
        covered += flags[at] != 0;
    g_assert_cmpuint(range_map_overlap(map, start, end), ==, covered);
}

static void test_random_changes(void)
{
    unsigned flags[ADDRESSES] = {0};
    struct range_map map;
    range_map_init(&map);
    for (int step = 0; step < STEPS; step++) {
        uint64_t start = g_test_rand_int_range(0, ADDRESSES);
        uint64_t end = start + g_test_rand_int_range(0, MIN(30, ADDRESSES - start) + 1);
        unsigned value = g_test_rand_int_range(0, 3);
        if (value == 0)
            range_map_remove(&map, start, end);
        else
            range_map_set(&map, (struct range){start, end, NULL, value});
        for (uint64_t at = start; at < end; at++)
            flags[at] = value;
        check_window(&map, flags, 0, ADDRESSES);
        check_window(&map, flags, start / 2, end);
    }
    range_map_remove(&map, 0, UINT64_MAX);
    g_assert_true(range_map_is_empty(&map));
    range_map_clear(&map);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/range_map/random_changes", test_random_changes);
    return g_test_run();
}
