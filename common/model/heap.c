#include "common/model/heap.h"

/* A table with more slots than this is unlikely to be in the CPU's cache. */
enum { PREFETCH_FROM_SLOTS = 4096 };

struct thread {
    uint32_t id;
    uint64_t newest_id; /* the last block that it allocated */
    uint64_t resizing_address;
    struct block resizing; /* its id is 0 if no block was known there */
};

void heap_init(struct heap *heap, uint64_t *last_block_id)
{
    *heap = (struct heap){
        .last_block_id = last_block_id,
        .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .large = large_set_new(),
        .queues = queues_new(),
    };
    block_table_init(&heap->blocks);
    last_use_init(&heap->last_use);
}

void heap_inherit(struct heap *heap, const struct heap *parent)
{
    block_table_clear(&heap->blocks);
    block_table_copy(&heap->blocks, &parent->blocks);
    site_table_inherit(&heap->sites, &parent->sites);
    last_use_inherit(&heap->last_use, &parent->last_use);
    large_set_add_all(heap->large, parent->large);
    heap->sampling = parent->sampling;
    heap->object_rate = parent->object_rate;
    heap->last_inherited_id = *parent->last_block_id;
    heap->live_bytes = heap->peak_live_bytes = parent->live_bytes;
    heap->live_slack_bytes = parent->live_slack_bytes;
    heap->live_blocks = parent->live_blocks;
}

void heap_clear(struct heap *heap)
{
    block_table_clear(&heap->blocks);
    site_table_clear(&heap->sites);
    last_use_clear(&heap->last_use);
    g_tree_unref(heap->large);
    g_hash_table_unref(heap->queues);
    g_hash_table_unref(heap->threads);
}

static struct thread *get_thread(struct heap *heap, uint32_t id)
{
    struct thread *thread = g_hash_table_lookup(heap->threads, GUINT_TO_POINTER(id));
    if (thread == NULL) {
        thread = g_new0(struct thread, 1);
        thread->id = id;
        g_hash_table_insert(heap->threads, GUINT_TO_POINTER(id), thread);
    }
    return thread;
}

_Static_assert((int)LARGE_BLOCK_BYTES >= (int)LAST_USE_STRIDE, "every large block is followed");

/* These two are for the few blocks that last_use.h follows. */
static void follow_allocation(struct heap *heap, const struct trace_heap_event *event,
                              const struct block *block)
{
    last_use_allocate(&heap->last_use, event->address, block, event->alignment_log2);
    large_set_add(heap->large, event->address, block);
    queues_allocate(heap->queues, block);
}

static void follow_release(struct heap *heap, const struct thread *thread, uint64_t address,
                           const struct block *block, uint64_t time_ns)
{
    if (!block->is_object)
        last_use_free(&heap->last_use, address, block, thread->newest_id != 0);
    large_set_remove(heap->large, address, block);
    queues_release(heap->queues, block, site_table_get(&heap->sites, block->stack),
                   heap_weight(heap, address, block) * MAX(block->size_bytes, LAST_USE_STRIDE),
                   thread->id, time_ns);
}

static inline __attribute__((always_inline)) void
count_release(struct heap *heap, const struct thread *thread, uint64_t address,
              const struct block *block, uint64_t time_ns)
{
    struct site *site = site_table_get(&heap->sites, block->stack);
    uint64_t weight = heap_weight(heap, address, block), bytes = weight * block->size_bytes;
    INVARIANT(site->live_blocks >= weight && site->live_blocks <= heap->live_blocks);
    site->live_bytes -= bytes;
    site->live_blocks -= weight;
    if (G_LIKELY(!block->is_object))
        site->surviving_bytes = site->live_bytes;
    site->temporary += block->id == thread->newest_id;
    if (G_UNLIKELY(block->id <= heap->last_inherited_id)) {
        site->inherited_bytes -= bytes;
        site->inherited_blocks -= weight;
    }
    heap->live_bytes -= bytes;
    heap->live_slack_bytes -= weight * block->slack_bytes;
    heap->live_blocks -= weight;
    if (G_UNLIKELY(last_use_follows(&heap->last_use, address, block)))
        follow_release(heap, thread, address, block, time_ns);
    if (G_UNLIKELY(block->id <= heap->listener.last_watched_id))
        heap->listener.freed(heap->listener.data, address, block, time_ns);
}

/* A sample also has the releases of blocks whose size the allocator would not tell. */
static void count_unmatched(struct heap *heap, uint64_t address)
{
    heap->unmatched_frees += sampling_weight(&heap->sampling, address, 1) != 0;
}

static bool release_collected(struct heap *heap, const struct thread *thread, uint64_t address,
                              uint64_t time_ns, struct block *old)
{
    const struct block *object = block_table_find(&heap->blocks, address);
    if (object == NULL || !object->is_object || !block_table_take(&heap->blocks, address, old))
        return false;
    count_release(heap, thread, address, old, time_ns);
    struct site *site = site_table_get(&heap->sites, old->stack);
    site->surviving_bytes = site->live_bytes;
    site->collected_bytes += heap->object_rate * old->size_bytes;
    return true;
}

static inline __attribute__((always_inline)) void release(struct heap *heap,
                                                          const struct thread *thread,
                                                          uint64_t address, uint64_t time_ns,
                                                          struct block *old)
{
    if (block_table_take(&heap->blocks, address, old))
        count_release(heap, thread, address, old, time_ns);
    else if (!release_collected(heap, thread, address - TRACE_COLLECTED_OBJECT, time_ns, old))
        count_unmatched(heap, address);
}

static void begin_resize(const struct heap *heap, struct thread *thread, uint64_t address)
{
    const struct block *block = block_table_find(&heap->blocks, address);
    thread->resizing_address = address;
    thread->resizing = block != NULL ? *block : (struct block){0};
}

static void end_resize(struct heap *heap, struct thread *thread, uint64_t time_ns,
                       struct block *old)
{
    const struct block *block = block_table_find(&heap->blocks, thread->resizing_address);
    *old = thread->resizing;
    thread->resizing.id = 0;
    if (old->id == 0)
        count_unmatched(heap, thread->resizing_address);
    else if (block != NULL && block->id == old->id)
        release(heap, thread, thread->resizing_address, time_ns, old);
}

static inline __attribute__((always_inline)) void
count_live(struct heap *heap, struct site *site, const struct block *block, uint64_t weight)
{
    site->live_bytes += weight * block->size_bytes;
    site->live_blocks += weight;
    site->peak_bytes = MAX(site->peak_bytes, site->live_bytes);
    heap->live_bytes += weight * block->size_bytes;
    heap->live_slack_bytes += weight * block->slack_bytes;
    heap->live_blocks += weight;
    heap->peak_live_bytes = MAX(heap->peak_live_bytes, heap->live_bytes);
}

/* One that is left out is kept with a weight of 0, so that its release still finds it. */
static void allocate_object(struct heap *heap, const struct address_space *space,
                            const struct thread *thread, const struct trace_heap_event *event,
                            struct block block)
{
    struct block old;
    if (heap->object_rate == 0 && !space->ignores_pymalloc)
        heap->object_rate = trace_object_weight(event->alignment_log2);
    block.is_object = true;
    block_table_put(&heap->blocks, event->address, &block, &old);
    if (old.id != 0)
        count_release(heap, thread, event->address, &old, event->time_ns);
    struct site *site = site_table_get(&heap->sites, block.stack);
    site->tag = heap->object_rate != 0 ? TRACE_MALLOC : site->tag;
    site->has_objects = true;
    site->allocations += heap->object_rate;
    site->allocated_bytes += heap->object_rate * block.size_bytes;
    count_live(heap, site, &block, heap->object_rate);
}

static inline __attribute__((always_inline)) void allocate(struct heap *heap,
                                                           struct address_space *space,
                                                           struct thread *thread,
                                                           const struct trace_heap_event *event)
{
    struct block old, block = {
                          .id = ++*heap->last_block_id,
                          .thread_id = thread->id,
                          .size_bytes = event->size,
                          .time_us = event->time_ns / 1000,
                          .slack_bytes = MIN(event->slack, UINT32_MAX),
                          .stack = event->stack,
                      };
    if (G_UNLIKELY(trace_object_weight(event->alignment_log2) != 0)) {
        allocate_object(heap, space, thread, event, block);
        thread->newest_id = heap->object_rate == 1 ? block.id : thread->newest_id;
        return;
    }
    uint64_t usable_bytes = event->size + event->slack;
    uint64_t weight = heap_weight(heap, event->address, &block), bytes = weight * block.size_bytes;
    if (G_UNLIKELY(weight == 0))
        return; /* its release will not be recorded */
    bool alone = block_table_put(&heap->blocks, event->address, &block, &old);
    if (G_UNLIKELY(old.id != 0))
        count_release(heap, thread, event->address, &old, event->time_ns);
    if (G_UNLIKELY(alone | (event->address % BUCKET_SPAN_BYTES + usable_bytes > BUCKET_SPAN_BYTES)))
        address_space_note_block(space, event->address, usable_bytes);
    if (G_UNLIKELY(last_use_follows(&heap->last_use, event->address, &block)))
        follow_allocation(heap, event, &block);

    struct site *site = site_table_get(&heap->sites, block.stack);
    site->tag = event->tag;
    if (G_LIKELY(usable_bytes >= heap->sampling.large_bytes)) {
        site->allocations++;
        site->allocated_bytes += bytes;
    }
    count_live(heap, site, &block, weight);
    thread->newest_id = block.id;
}

/* Returns whether it allocated. `*old` is left alone unless it freed or resized a block. */
static inline __attribute__((always_inline)) bool
apply_event(struct heap *heap, struct address_space *space, struct thread *thread,
            const struct trace_heap_event *event, struct block *old)
{
    if (event->tag == TRACE_FREE) {
        release(heap, thread, event->address, event->time_ns, old);
        return false;
    }
    if (G_UNLIKELY(event->tag >= TRACE_RESIZE_BEGIN)) {
        if (event->tag == TRACE_RESIZE_BEGIN)
            begin_resize(heap, thread, event->address);
        else if (event->tag != TRACE_RESIZE_FAILED)
            end_resize(heap, thread, event->time_ns, old);
        if (event->tag != TRACE_RESIZED)
            return false;
    }
    allocate(heap, space, thread, event);
    if (G_UNLIKELY(event->tag == TRACE_RESIZED) && event->address == thread->resizing_address &&
        old->id != 0)
        last_use_resize(&heap->last_use, event->address, old, event->size);
    return true;
}

/* Finding a block takes three dependent loads. Each pass starts one of them for a whole batch, so
 * that their cache misses overlap. */
static void prefetch(const struct block_table *table, const struct trace_heap_batch *batch)
{
    uint64_t addresses[HEAP_BATCH_EVENTS], previous = 0;
    const struct bucket *buckets[HEAP_BATCH_EVENTS];
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        uint64_t address = addresses[count] = batch->events[i].address;
        __builtin_prefetch(&table->slots[block_table_home(table, address)]);
        count += (address ^ previous) >= BUCKET_SPAN_BYTES;
        previous = address;
    }
    for (size_t i = 0; i < count; i++) {
        buckets[i] = block_table_slot(table, bucket_key(addresses[i]))->bucket;
        if (buckets[i] == NULL)
            continue;
        __builtin_prefetch(buckets[i]);
        __builtin_prefetch(&buckets[i]->starts[bucket_bit(addresses[i]) / 64]);
    }
    for (size_t i = 0; i < count; i++) {
        const struct bucket *bucket = buckets[i];
        if (bucket != NULL)
            __builtin_prefetch(&bucket->blocks[bucket_rank(bucket, bucket_bit(addresses[i]))]);
    }
}

void heap_apply(struct heap *heap, struct address_space *space, uint32_t thread_id,
                const struct trace_heap_batch *batch)
{
    struct thread *thread = get_thread(heap, thread_id);
    last_use_enter_thread(&heap->last_use, thread_id, batch->count);
    if (heap->blocks.mask >= PREFETCH_FROM_SLOTS)
        prefetch(&heap->blocks, batch);
    const struct trace_heap_event *event = batch->events, *end = event + batch->count;
    struct block old;
    if (heap->listener.applied == NULL) {
        for (; event < end; event++)
            apply_event(heap, space, thread, event, &old);
    }
    for (; event < end; event++) {
        old.id = 0;
        uint64_t new_id = apply_event(heap, space, thread, event, &old) ? *heap->last_block_id : 0;
        heap->listener.applied(heap->listener.data, thread_id, event, old.id != 0 ? &old : NULL,
                               new_id);
    }
}

void heap_apply_draw(struct heap *heap, const struct trace_draw *draw)
{
    struct site *site = site_table_get(&heap->sites, draw->stack);
    site->allocations += draw->weight;
    site->allocated_bytes += draw->weight * draw->size;
}

void heap_end_thread(struct heap *heap, uint32_t thread)
{
    g_hash_table_remove(heap->threads, GUINT_TO_POINTER(thread));
    last_use_end_thread(&heap->last_use, thread);
}

/* The address of each thread's newest block, where that is live. */
static GHashTable *find_newest(const struct heap *heap)
{
    GHashTable *found = g_hash_table_new(NULL, NULL);
    struct block_cursor cursor;
    block_cursor_init(&cursor, &heap->blocks);
    for (const struct placed_block *at; (at = block_cursor_peek(&cursor)) != NULL; cursor.at++) {
        struct thread *thread =
            g_hash_table_lookup(heap->threads, GUINT_TO_POINTER(at->block->thread_id));
        if (thread != NULL && thread->newest_id == at->block->id)
            g_hash_table_insert(found, thread, GSIZE_TO_POINTER(at->address));
    }
    block_cursor_clear(&cursor);
    return found;
}

void heap_save_threads(const struct heap *heap, const struct checkpoint_sink *sink)
{
    g_autoptr(GHashTable) newest = find_newest(heap);
    GHashTableIter each;
    g_hash_table_iter_init(&each, heap->threads);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct thread *thread = value;
        const struct block *block = block_table_find(&heap->blocks, thread->resizing_address);
        enum checkpoint_resize resize = thread->resizing.id == 0 ? CHECKPOINT_NOT_RESIZING
                                        : block != NULL && block->id == thread->resizing.id
                                            ? CHECKPOINT_RESIZING
                                            : CHECKPOINT_RESIZING_REPLACED;
        SAVE_ROW(sink, CHECKPOINT_HEAP_THREAD, NULL, thread->id,
                 GPOINTER_TO_SIZE(g_hash_table_lookup(newest, thread)), resize,
                 thread->resizing_address, thread->resizing.size_bytes);
    }
}

void heap_restore_thread(struct heap *heap, const uint64_t *row)
{
    struct thread *thread = get_thread(heap, (uint32_t)row[0]);
    const struct block *newest = block_table_find(&heap->blocks, row[1]);
    thread->newest_id = newest != NULL ? newest->id : 0;
    if (row[2] != CHECKPOINT_NOT_RESIZING)
        begin_resize(heap, thread, row[3]);
    if (row[2] == CHECKPOINT_RESIZING_REPLACED)
        thread->resizing = (struct block){.id = ++*heap->last_block_id, .size_bytes = row[4]};
}
