/* Each function takes one row, whose columns schema/checkpoint.h lists. */
#include "common/model/checkpoint.h"

static void spare(struct range_map *ids, uint64_t first, uint64_t last)
{
    if (first <= last)
        range_map_set(ids, (struct range){first, last + 1, NULL, 0});
}

void checkpoint_skip_ids(struct model_context *context, uint64_t last_segment, uint64_t last_pool)
{
    spare(&context->spare_segment_ids, context->segments.last_id + 1, last_segment);
    spare(&context->spare_pool_ids, context->last_pool_id + 1, last_pool);
    context->segments.last_id = MAX(context->segments.last_id, last_segment);
    context->last_pool_id = MAX(context->last_pool_id, last_pool);
}

/* Ids stay unique: a row that names one which is not spare gets a new one. */
static uint64_t claim(struct range_map *ids, uint64_t id, uint64_t *last_id)
{
    if (range_map_overlap(ids, id, id + 1) == 0)
        return ++*last_id;
    range_map_remove(ids, id, id + 1);
    return id;
}

/* As an event, so that listeners and the sites' live bytes follow. */
static void replay(struct process *process, uint32_t thread, struct trace_heap_event event)
{
    heap_apply(&process->heap, &process->space, thread, &(struct trace_heap_batch){&event, 1});
}

static void restore_freed(struct process *process, const uint64_t *row)
{
    replay(
        process, 0,
        (struct trace_heap_event){.tag = TRACE_FREE, .address = row[0], .time_ns = row[1] * 1000});
}

static void restore_block(struct process *process, const uint64_t *row)
{
    uint32_t object_weight = MIN(row[2] >> 32, TRACE_MAX_OBJECT_WEIGHT);
    replay(process, (uint32_t)row[5],
           (struct trace_heap_event){
               .tag = TRACE_MALLOC,
               .address = row[0],
               .size = row[1],
               .slack = (uint32_t)row[2],
               .alignment_log2 = object_weight != 0 ? trace_object_alignment(object_weight) : 0,
               .stack = (uint32_t)row[3],
               .time_ns = row[4] * 1000});
}

static void spare_segment(void *ids, uint32_t process G_GNUC_UNUSED, const struct segment *segment)
{
    spare(ids, segment->id, segment->id);
}

/* The listener does not hear of the old segments: each is about to be stated again. */
static void restore_state(struct process *process, const uint64_t *row)
{
    struct address_space *space = &process->space;
    struct segment_registry sparing = {0, spare_segment, &process->context->spare_segment_ids};
    space->registry = &sparing;
    address_space_clear(space);
    range_map_init(&space->mapped);
    range_map_init(&space->purged);
    range_map_init(&space->unmapped);
    space->registry = &process->context->segments;
    space->brk = NULL;
    space->mapped_bytes = space->committed_bytes = space->known_heap.end = 0;
    space->generation++;
    space->epoch = row[0];
    space->largest_freed_chunk = row[1];
    space->peak_mapped_bytes = row[2];
    space->peak_committed_bytes = row[3];

    struct last_use *uses = &process->heap.last_use;
    uint64_t header_bytes = uses->header_bytes;
    last_use_clear(uses);
    last_use_init(uses);
    uses->header_bytes = header_bytes;
    uses->live_bytes = row[4];
    uses->peak_bytes = row[5];
}

static struct range whole_pages(const struct address_space *space, const uint64_t *row)
{
    uint64_t end = MIN(row[0] + row[1], TRACE_ADDRESS_LIMIT);
    return (struct range){row[0] & -space->page_bytes, end & -space->page_bytes, NULL,
                          (unsigned)row[2]};
}

/* For a text that outlives its record, and through a fork its process. */
static const char *lasting(struct process *process, const char *text)
{
    return text[0] != '\0' ? g_string_chunk_insert_const(process->context->texts, text) : NULL;
}

static void restore_segment(struct process *process, const uint64_t *row, const char *path)
{
    struct address_space *space = &process->space;
    struct range lowest = whole_pages(space, row);
    struct segment segment = {
        .id = claim(&process->context->spare_segment_ids, row[4], &space->registry->last_id),
        .address = row[5],
        .size_bytes = row[6],
        .peak_committed_bytes = row[7],
        .recommitted_bytes = row[8],
        .reused_bytes = row[9],
        .purged_bytes = row[10],
        .refilled_bytes = row[11],
        .created_ns = row[12],
        .released_ns = row[13],
        .epoch = row[14],
        .path = lasting(process, path),
        .stack = (uint32_t)row[15],
        .type = row[16],
        .origin = row[17],
        .inherited = row[18],
        .holds_blocks = row[19],
        .is_arena = row[20],
    };
    bool is_brk = row[3] && space->brk == NULL, is_mapped = lowest.start < lowest.end;
    if (!is_brk && !is_mapped) {
        if (space->registry->closed != NULL)
            space->registry->closed(space->registry->data, process->id, &segment);
        return;
    }
    lowest.owner = g_memdup2(&segment, sizeof segment);
    if (is_brk)
        space->brk = lowest.owner;
    if (is_mapped)
        address_space_map(space, lowest);
}

static void restore_range(struct process *process, const uint64_t *row)
{
    struct address_space *space = &process->space;
    struct range range = whole_pages(space, row + 1), found;
    if (range.start >= range.end)
        return;
    if (row[0] == CHECKPOINT_UNMAPPED) {
        range_map_set(&space->unmapped, range);
    } else if (row[0] == CHECKPOINT_PURGED) {
        for (; range_map_find(&space->mapped, range.start, range.end, &found);
             range.start = found.end)
            range_map_set(&space->purged, (struct range){found.start, found.end, found.owner, 0});
    } else if (range_map_find(&space->mapped, row[4], row[4] + 1, &found)) {
        range.owner = found.owner;
        address_space_map(space, range);
    }
}

static void restore_pool(struct process *process, const uint64_t *row, const char *name)
{
    struct model_context *context = process->context;
    const struct pool *old = g_tree_lookup(process->pools, &row[0]);
    if (old != NULL)
        spare(&context->spare_pool_ids, old->id, old->id);
    g_tree_remove(process->pools, &row[0]);
    pool_table_apply(process->pools, &(struct trace_pool){(uint32_t)row[2], TRACE_POOL_CREATE,
                                                          row[0], 0, row[4], name});
    struct pool *pool = g_tree_lookup(process->pools, &row[0]);
    pool->id = claim(&context->spare_pool_ids, row[1], &context->last_pool_id);
    pool->inherited = row[3];
    pool->fresh = row[5];
    pool->reused = row[6];
}

static void restore_pool_range(struct process *process, const uint64_t *row)
{
    struct trace_pool call = {
        (uint32_t)row[4], row[1] ? TRACE_POOL_ALLOC : TRACE_POOL_SEGMENT_FRESH,
        row[0],           row[2],
        row[3],           NULL};
    if (pool_table_apply(process->pools, &call) != POOL_USED_WELL)
        return;
    struct pool *pool = g_tree_lookup(process->pools, &row[0]);
    struct pool_range *range = g_tree_lookup(row[1] ? pool->blocks : pool->segments, &row[2]);
    range->inherited = row[5];
    pool->fresh -= !row[1]; /* it was counted already */
}

static struct timeline_point point_of(const uint64_t *row)
{
    return (struct timeline_point){row[0], {row[1], row[2], row[3]}, row[4]};
}

static void restore_totals(struct process *process, const uint64_t *row, const char *title)
{
    g_free(process->title);
    process->title = g_strdup(title);
    process->last_seen_ns = row[0];
    process->heap.peak_live_bytes = row[1];
    process->heap.unmatched_frees = row[2];
    process->sampled_since_map = row[3];
    g_hash_table_remove_all(process->heap.threads);
    timeline_clear(&process->timeline);
    timeline_init(&process->timeline);
    process->timeline.peak = (struct trace_sample){row[4], row[5], row[6]};
    process->timeline.latest = point_of(row + 7);
}

static void restore_sample(struct process *process, const uint64_t *row)
{
    struct timeline *timeline = &process->timeline;
    struct timeline_point point = point_of(row);
    if (timeline->points->len >= TIMELINE_MAX_POINTS - 2)
        return;
    g_array_append_val(timeline->points, point);
    timeline->stride = row[5];
    timeline->taken = row[6];
}

static void restore_site(struct process *process, const uint64_t *row)
{
    struct site *site = site_table_get(&process->heap.sites, (uint32_t)row[0]);
    site->allocations = row[1];
    site->allocated_bytes = row[2];
    site->peak_bytes = row[3];
    site->temporary = row[4];
    site->tag = (uint8_t)row[5];
}

static void restore_mapping_total(struct process *process, const uint64_t *row)
{
    struct mapping_total total = {row[0] << 8 | row[1],
                                  (uint32_t)row[0],
                                  row[1],
                                  row[2],
                                  row[3],
                                  row[4],
                                  row[5],
                                  row[6],
                                  row[7],
                                  row[8]};
    g_hash_table_add(process->mapping_totals, g_memdup2(&total, sizeof total));
}

static void restore_thread(struct process *process, const uint64_t *row, const char *name)
{
    struct threads *threads = &process->threads;
    struct thread_life *thread = g_new(struct thread_life, 1);
    *thread = (struct thread_life){(uint32_t)row[0], (uint32_t)row[1], row[2], row[3], row[4],
                                   row[5],           row[6],           row[7], row[8], ""};
    g_strlcpy(thread->name, name, sizeof thread->name);
    g_ptr_array_add(threads->all, thread);
    if (thread->id != 0)
        g_hash_table_insert(threads->by_id, GUINT_TO_POINTER(thread->id), thread);
    if (thread->handle != 0 && thread->released_ns == UNKNOWN)
        g_hash_table_insert(threads->by_handle, &thread->handle, thread);
}

static void restore_creation(struct process *process, const uint64_t *row, const char *name)
{
    struct thread_creation creation = {row[0], (uint32_t)row[1], ""};
    g_strlcpy(creation.name, name, sizeof creation.name);
    g_hash_table_add(process->threads.creations, g_memdup2(&creation, sizeof creation));
}

static void restore_failure(struct process *process, const uint64_t *row, const char *limit_name)
{
    struct failure_log *log = &process->failures;
    struct failure *failure = g_new(struct failure, 1);
    *failure = (struct failure){
        .call = {(uint32_t)row[1], row[2], row[3], (uint32_t)row[4], (uint32_t)row[5],
                 (uint32_t)row[6], row[7], row[8], row[9]},
        .time_ns = row[10],
        .count = row[11],
        .snapshot = (uint32_t)row[12],
        .cause = row[13],
        .limit_name = lasting(process, limit_name),
        .limit_bytes = row[14],
        .free_bytes = row[15],
        .largest_free_bytes = row[16],
    };
    if (row[0] != 0) {
        g_hash_table_insert(log->pending, GUINT_TO_POINTER(row[0]), failure);
    } else {
        g_ptr_array_add(log->failures, failure);
        g_hash_table_add(log->known, failure);
    }
}

static void restore_misuse(struct process *process, const uint64_t *row)
{
    struct misuse_total *total = g_new(struct misuse_total, 1);
    *total = (struct misuse_total){row[0], row[1], MAX(row[2], POOL_UNKNOWN), row[3], row[4]};
    g_tree_replace(process->pool_misuse, total, total);
}

static void restore_use(struct process *process, const uint64_t *row)
{
    last_use_restore_point(&process->heap.last_use, row);
}

static void restore_use_thread(struct process *process, const uint64_t *row)
{
    last_use_enter_thread(&process->heap.last_use, (uint32_t)row[0], row[1]);
    if (row[2])
        last_use_end_thread(&process->heap.last_use, (uint32_t)row[0]);
}

static void restore_heap_thread(struct process *process, const uint64_t *row)
{
    heap_restore_thread(&process->heap, row);
}

/* Each part has one or the other. */
static const struct restorer {
    void (*plain)(struct process *process, const uint64_t *row);
    void (*with_text)(struct process *process, const uint64_t *row, const char *text);
} restorers[CHECKPOINT_PARTS] = {
    [CHECKPOINT_FREED].plain = restore_freed,
    [CHECKPOINT_BLOCK].plain = restore_block,
    [CHECKPOINT_STATE].plain = restore_state,
    [CHECKPOINT_SEGMENT].with_text = restore_segment,
    [CHECKPOINT_RANGE].plain = restore_range,
    [CHECKPOINT_USE].plain = restore_use,
    [CHECKPOINT_USE_THREAD].plain = restore_use_thread,
    [CHECKPOINT_POOL].with_text = restore_pool,
    [CHECKPOINT_POOL_RANGE].plain = restore_pool_range,
    [CHECKPOINT_TOTALS].with_text = restore_totals,
    [CHECKPOINT_SAMPLE].plain = restore_sample,
    [CHECKPOINT_SITE].plain = restore_site,
    [CHECKPOINT_MAPPING_TOTAL].plain = restore_mapping_total,
    [CHECKPOINT_THREAD].with_text = restore_thread,
    [CHECKPOINT_CREATION].with_text = restore_creation,
    [CHECKPOINT_HEAP_THREAD].plain = restore_heap_thread,
    [CHECKPOINT_FAILURE].with_text = restore_failure,
    [CHECKPOINT_MISUSE].plain = restore_misuse,
};

void checkpoint_restore(struct process *process, const struct trace_checkpoint *rows)
{
    const struct restorer *restorer = &restorers[rows->part];
    for (size_t i = 0; i < rows->count; i++) {
        const uint64_t *row = rows->values + i * rows->width;
        if (restorer->plain != NULL)
            restorer->plain(process, row);
        else
            restorer->with_text(process, row, rows->text);
    }
}
