#include "preload/recorder/serve/counters.h"

#include "common/model/layout.h"
#include "preload/recorder/serve/drain.h"
#include "preload/recorder/snapshot/snapshot.h"

static uint64_t live_usable_bytes(const struct image *image)
{
    return at_least_zero(image->counters.usable_bytes - rings_freed_bytes(&image->rings));
}

static uint64_t live_blocks(const struct image *image)
{
    return at_least_zero(image->counters.inherited_blocks + image->counters.allocations -
                         image->counters.releases);
}

struct counters counters_fork(const struct image *image)
{
    return (struct counters){.usable_bytes = live_usable_bytes(image),
                             .inherited_blocks = live_blocks(image),
                             .pools = pool_table_new(image->counters.pools)};
}

static int most_capacity_first(const void *left, const void *right)
{
    const struct pool *a = *(const struct pool *const *)left;
    const struct pool *b = *(const struct pool *const *)right;
    return pool_compare_keys(&b->capacity_bytes, &a->capacity_bytes, NULL);
}

/* Lists the pools with the most capacity. */
static void count_pools(GTree *pools, struct control_counters *counters)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    TREE_FOREACH (node, pools)
        g_ptr_array_add(sorted, g_tree_node_value(node));
    g_ptr_array_sort(sorted, most_capacity_first);
    counters->pool_count = sorted->len;
    for (guint i = 0; i < MIN(sorted->len, CONTROL_MAX_POOLS); i++) {
        const struct pool *pool = sorted->pdata[i];
        counters->pools[i] = (struct control_pool){
            .capacity_bytes = pool->capacity_bytes,
            .used_bytes = pool_used_bytes(pool),
            .segments = (uint64_t)g_tree_nnodes(pool->segments),
            .fresh = pool->fresh,
            .reused = pool->reused,
        };
        g_strlcpy(counters->pools[i].name, pool->name, CONTROL_POOL_NAME_BYTES);
    }
}

static void count_map(const struct image *image, const struct map *map,
                      struct control_counters *counters)
{
    enum { ACCESS = TRACE_REGION_READ | TRACE_REGION_WRITE | TRACE_REGION_EXECUTE };
    const struct mmap_windows *windows = &image->description->windows;
    uint64_t end = 0;
    size_t next_span = 0;
    for (size_t i = 0; i < map->count; i++) {
        const struct region *region = &map->regions[i];
        uint64_t gap =
            gap_usable_bytes(windows, end, region->start, region->flags & TRACE_REGION_GROWS_DOWN);
        counters->largest_free_bytes = MAX(counters->largest_free_bytes, gap);
        end = region->end;
        struct region piece =
            region_piece(region, region->start, image->monitor.tracer_spans, &next_span);
        if ((piece.flags & TRACE_REGION_TRACER) && piece.end == region->end)
            continue;
        counters->mappings++;
        if (!(region->flags & ACCESS))
            counters->reserved_bytes += region->end - region->start;
    }
    counters->largest_free_bytes =
        MAX(counters->largest_free_bytes, gap_usable_bytes(windows, end, windows->top, false));
}

void counters_read(struct image *image, struct control_counters *counters)
{
    struct memory_totals totals = image->monitor.last_sample;
    monitor_totals(image, &totals);
    counters->time_ns = image->recording->now_ns;
    counters->virtual_bytes = totals.virtual_bytes;
    counters->private_bytes = totals.private_bytes;
    counters->resident_bytes = totals.resident_bytes;
    counters->live_usable_bytes = drain_live_bytes(image);
    counters->live_blocks = image->counters.sampling.rate == 0 ? live_blocks(image) : UNKNOWN;
    counters->sample_rate = image->counters.sampling.rate;
    counters->allocations = image->counters.allocations;
    counters->allocated_bytes = image->counters.allocated_bytes;
    counters->segments_mapped = image->counters.mappings;
    count_pools(image->counters.pools, counters);
    g_autoptr(Map) map = map_read(image->proc.maps);
    if (map != NULL)
        count_map(image, map, counters);
}

static int lowest_first(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

void counters_read_tree(struct recording *recording, uint32_t after, struct control_tree *tree)
{
    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (guint i = 0; i < recording->images->len; i++) {
        uint32_t pid = (uint32_t)((const struct image *)recording->images->pdata[i])->pid;
        if (pid > after)
            g_array_append_val(pids, pid);
    }
    g_array_sort(pids, lowest_first);
    for (tree->count = 0; tree->count < MIN(pids->len, CONTROL_MAX_PIDS); tree->count++)
        tree->pids[tree->count] = g_array_index(pids, uint32_t, tree->count);
    recording->tree_sampler.is_watched = true;
    tree->time_ns = recording->now_ns;
    tree->pss_bytes =
        recording->tree_sampler.pss_bytes != 0 ? recording->tree_sampler.pss_bytes : UNKNOWN;
    tree->root_pid = recording->root_ended ? 0 : (uint32_t)recording->options.root_pid;
    tree->has_cgroup = recording->cgroup_watch.has_figures;
    memcpy(tree->cgroup, recording->cgroup_watch.figures, sizeof tree->cgroup);
}
