#include "common/model/checkpoint.h"

#include "common/base/units.h"

static int compare_ages(const void *left, const void *right)
{
    uint64_t a = ((const struct placed_block *)left)->block->id;
    uint64_t b = ((const struct placed_block *)right)->block->id;
    return (a > b) - (a < b);
}

void checkpoint_save_blocks(const struct process *process, uint64_t saved_id,
                            const struct checkpoint_sink *sink)
{
    g_autoptr(GArray) fresh = g_array_new(FALSE, FALSE, sizeof(struct placed_block));
    struct block_cursor cursor;
    block_cursor_init(&cursor, &process->heap.blocks);
    for (const struct placed_block *at; (at = block_cursor_peek(&cursor)) != NULL; cursor.at++) {
        if (at->block->id > saved_id)
            g_array_append_vals(fresh, at, 1);
    }
    block_cursor_clear(&cursor);
    g_array_sort(fresh, compare_ages);
    for (guint i = 0; i < fresh->len; i++) {
        const struct placed_block *at = &g_array_index(fresh, struct placed_block, i);
        uint64_t object_weight = at->block->is_object ? process->heap.object_rate : 0;
        SAVE_ROW(sink, CHECKPOINT_BLOCK, NULL, at->address, at->block->size_bytes,
                 at->block->slack_bytes | object_weight << 32, at->block->stack, at->block->time_us,
                 at->block->thread_id);
    }
}

static void save_segment(const struct segment *segment, struct range lowest, bool is_brk,
                         const struct checkpoint_sink *sink)
{
    SAVE_ROW(sink, CHECKPOINT_SEGMENT, segment->path, lowest.start, lowest.end - lowest.start,
             lowest.flags, is_brk, segment->id, segment->address, segment->size_bytes,
             segment->peak_committed_bytes, segment->recommitted_bytes, segment->reused_bytes,
             segment->purged_bytes, segment->refilled_bytes, segment->created_ns,
             segment->released_ns, segment->epoch, segment->stack, segment->type, segment->origin,
             segment->inherited, segment->holds_blocks, segment->is_arena);
}

static void save_ranges(const struct range_map *map, enum checkpoint_range_kind kind,
                        const struct checkpoint_sink *sink)
{
    struct range range;
    for (uint64_t at = 0; range_map_find(map, at, UINT64_MAX, &range); at = range.end)
        SAVE_ROW(sink, CHECKPOINT_RANGE, NULL, kind, range.start, range.end - range.start,
                 range.flags, 0);
}

static void save_space(const struct address_space *space, const struct checkpoint_sink *sink)
{
    g_autoptr(GHashTable) lowest = g_hash_table_new(NULL, NULL); /* address, by segment */
    struct range range;
    for (uint64_t at = 0; range_map_find(&space->mapped, at, UINT64_MAX, &range); at = range.end) {
        void *address;
        if (g_hash_table_lookup_extended(lowest, range.owner, NULL, &address)) {
            SAVE_ROW(sink, CHECKPOINT_RANGE, NULL, CHECKPOINT_MAPPED, range.start,
                     range.end - range.start, range.flags, GPOINTER_TO_SIZE(address));
        } else {
            g_hash_table_insert(lowest, range.owner, GSIZE_TO_POINTER(range.start));
            save_segment(range.owner, range, range.owner == space->brk, sink);
        }
    }
    if (space->brk != NULL && space->brk->mapped_bytes == 0)
        save_segment(space->brk, (struct range){0}, true, sink);
    save_ranges(&space->purged, CHECKPOINT_PURGED, sink);
    save_ranges(&space->unmapped, CHECKPOINT_UNMAPPED, sink);
}

static void save_pool_ranges(const struct pool *pool, GTree *set,
                             const struct checkpoint_sink *sink)
{
    TREE_FOREACH (node, set) {
        const struct pool_range *range = g_tree_node_value(node);
        SAVE_ROW(sink, CHECKPOINT_POOL_RANGE, NULL, pool->handle, set == pool->blocks,
                 range->address, range->size_bytes, range->stack, range->inherited);
    }
}

void checkpoint_save_pool(const struct pool *pool, const struct checkpoint_sink *sink)
{
    SAVE_ROW(sink, CHECKPOINT_POOL, pool->name, pool->handle, pool->id, pool->stack,
             pool->inherited, pool->capacity_bytes, pool->fresh, pool->reused);
    save_pool_ranges(pool, pool->segments, sink);
    save_pool_ranges(pool, pool->blocks, sink);
}

void checkpoint_save_state(const struct process *process, const GArray *released,
                           const struct checkpoint_sink *sink)
{
    const struct address_space *space = &process->space;
    const struct last_use *uses = &process->heap.last_use;
    SAVE_ROW(sink, CHECKPOINT_STATE, NULL, space->epoch, space->largest_freed_chunk,
             space->peak_mapped_bytes, space->peak_committed_bytes, uses->live_bytes,
             uses->peak_bytes);
    for (guint i = 0; i < released->len; i++)
        save_segment(&g_array_index(released, struct segment, i), (struct range){0}, false, sink);
    save_space(space, sink);
    last_use_save(uses, sink);
    TREE_FOREACH (node, process->pools)
        checkpoint_save_pool(g_tree_node_value(node), sink);
}

static void save_timeline(const struct timeline *timeline, const struct checkpoint_sink *sink)
{
    for (guint i = 0; i < timeline->points->len; i++) {
        struct timeline_point point = g_array_index(timeline->points, struct timeline_point, i);
        SAVE_ROW(sink, CHECKPOINT_SAMPLE, NULL, point.time_ns, point.sample.virtual_bytes,
                 point.sample.private_bytes, point.sample.resident_bytes, point.live_bytes,
                 timeline->stride, timeline->taken);
    }
}

static void save_stack_totals(const struct process *process, const struct checkpoint_sink *sink)
{
    const struct site *site;
    for (uint32_t stack = 0; (site = site_table_next(&process->heap.sites, &stack)); stack++)
        SAVE_ROW(sink, CHECKPOINT_SITE, NULL, stack, site->allocations, site->allocated_bytes,
                 site->peak_bytes, site->temporary, site->tag);
    GHashTableIter each;
    g_hash_table_iter_init(&each, process->mapping_totals);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);) {
        const struct mapping_total *total = key;
        SAVE_ROW(sink, CHECKPOINT_MAPPING_TOTAL, NULL, total->stack, total->type, total->calls,
                 total->mapped, total->reserved, total->committed, total->decommitted,
                 total->unmapped, total->purged);
    }
    TREE_FOREACH (node, process->pool_misuse) {
        const struct misuse_total *total = g_tree_node_value(node);
        SAVE_ROW(sink, CHECKPOINT_MISUSE, NULL, total->pool_id, total->stack, total->kind,
                 total->count, total->first_ns);
    }
}

/* One that has only just gone may still have records to come. */
static bool matters(const struct thread_life *thread, const GArray *moments, uint64_t now_ns)
{
    uint64_t gone_ns = thread->handle != 0 ? thread->released_ns : thread->ended_ns;
    if (gone_ns == UNKNOWN || gone_ns + NS_PER_SECOND / 10 > now_ns)
        return true;
    for (guint i = 0; i < moments->len; i++) {
        if (g_array_index(moments, uint64_t, i) >= thread->started_ns)
            return g_array_index(moments, uint64_t, i) <= gone_ns;
    }
    return false;
}

static void save_threads(const struct process *process, const GArray *moments,
                         const struct checkpoint_sink *sink)
{
    for (guint i = 0; i < process->threads.all->len; i++) {
        const struct thread_life *thread = process->threads.all->pdata[i];
        if (matters(thread, moments, process->last_seen_ns))
            SAVE_ROW(sink, CHECKPOINT_THREAD, thread->name, thread->id, thread->creator_stack,
                     thread->handle, thread->segment_id, thread->started_ns, thread->ended_ns,
                     thread->released_ns, thread->joined, thread->detached);
    }
    GHashTableIter each;
    g_hash_table_iter_init(&each, process->threads.creations);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);) {
        const struct thread_creation *creation = key;
        SAVE_ROW(sink, CHECKPOINT_CREATION, creation->name, creation->token, creation->stack);
    }
}

static void save_failure(const struct failure *failure, uint32_t pending_thread,
                         const struct checkpoint_sink *sink)
{
    const struct trace_failure *call = &failure->call;
    SAVE_ROW(sink, CHECKPOINT_FAILURE, failure->limit_name, pending_thread, call->stack, call->call,
             call->size, call->error, call->prot, call->flags, call->address_limit,
             call->data_limit, call->lock_limit, failure->time_ns, failure->count,
             failure->snapshot, failure->cause, failure->limit_bytes, failure->free_bytes,
             failure->largest_free_bytes);
}

static void save_failures(const struct failure_log *log, const struct checkpoint_sink *sink)
{
    for (guint i = 0; i < log->failures->len; i++)
        save_failure(log->failures->pdata[i], 0, sink);
    GHashTableIter each;
    g_hash_table_iter_init(&each, log->pending);
    for (void *thread; g_hash_table_iter_next(&each, &thread, NULL);)
        save_failure(g_hash_table_lookup(log->pending, thread), GPOINTER_TO_UINT(thread), sink);
}

void checkpoint_save_totals(const struct process *process, const GArray *moments,
                            const struct checkpoint_sink *sink)
{
    const struct trace_sample *peak = &process->timeline.peak;
    const struct timeline_point *latest = &process->timeline.latest;
    SAVE_ROW(sink, CHECKPOINT_TOTALS, process->title, process->last_seen_ns,
             process->heap.peak_live_bytes, process->heap.unmatched_frees,
             process->sampled_since_map, peak->virtual_bytes, peak->private_bytes,
             peak->resident_bytes, latest->time_ns, latest->sample.virtual_bytes,
             latest->sample.private_bytes, latest->sample.resident_bytes, latest->live_bytes);
    save_timeline(&process->timeline, sink);
    save_stack_totals(process, sink);
    save_threads(process, moments, sink);
    heap_save_threads(&process->heap, sink);
    save_failures(&process->failures, sink);
}
