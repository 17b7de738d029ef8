#include "common/model/process.h"

#include "common/model/glibc.h"

static int compare_misuse(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    return memcmp(left, right, offsetof(struct misuse_total, count));
}

struct process *process_new(struct model_context *context, const struct process *parent)
{
    struct process *process = g_new(struct process, 1);
    *process = (struct process){
        .context = context,
        .mapping_totals = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .pools = pool_table_new(parent != NULL ? parent->pools : NULL),
        .pool_misuse = g_tree_new_full(compare_misuse, NULL, g_free, NULL),
        .headroom_generation = UNKNOWN,
        .texts = g_string_chunk_new(256),
    };
    address_space_init(&process->space, &context->segments);
    timeline_init(&process->timeline);
    threads_init(&process->threads);
    held_init(&process->held);
    failure_log_init(&process->failures);
    heap_init(&process->heap, &context->last_block_id);
    if (parent != NULL) {
        process->forked_from = parent->id;
        process->last_map = snapshot_ref(parent->last_map);
        address_space_inherit(&process->space, &parent->space);
        heap_inherit(&process->heap, &parent->heap);
    }
    return process;
}

void process_free(struct process *process)
{
    address_space_clear(&process->space);
    heap_clear(&process->heap);
    timeline_clear(&process->timeline);
    threads_clear(&process->threads);
    held_clear(&process->held);
    g_free(process->title);
    failure_log_clear(&process->failures);
    g_hash_table_unref(process->mapping_totals);
    g_tree_unref(process->pools);
    g_tree_unref(process->pool_misuse);
    snapshot_unref(process->last_map);
    g_string_chunk_free(process->texts);
    g_free(process);
}

void process_start(struct process *process, const struct trace_record *record)
{
    struct trace_process *image = &process->image;
    *image = record->image;
    const char **texts[] = {&image->command,   &image->arguments,      &image->executable,
                            &image->allocator, &image->allocator_path, &image->allocator_settings};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        *texts[i] = g_string_chunk_insert(process->texts, *texts[i]);

    process->id = process->space.process = record->id;
    process->started_ns = process->last_seen_ns = record->time_ns;
    process->space.page_bytes = image->page_bytes;
    process->heap.last_use.header_bytes = glibc_header_bytes(process);
    if (process->forked_from == 0)
        process->heap.sampling = trace_sampling(image);
    process->space.is_sampled = process_is_sampled(process);
    process->lacks_inheritance = image->fork != 0 && process->forked_from == 0;
    process->blocks_visible = image->coverage != TRACE_COVERAGE_NONE;
    process->blocks_known = process->blocks_visible && !(image->flags & TRACE_PROCESS_NOT_WALKED) &&
                            !process->lacks_inheritance;
    TREE_FOREACH (node, process->pools)
        ((struct pool *)g_tree_node_value(node))->id = ++process->context->last_pool_id;
}

void process_layout(const struct process *process, const struct trace_snapshot *taken,
                    struct layout *layout)
{
    layout_init(layout, taken, process->last_map, &process->space, &process->image.windows);
}

static uint64_t rise(uint64_t from, uint64_t to)
{
    return to > from ? to - from : 0;
}

static uint64_t without(uint64_t kernel_bytes, uint64_t tracer_bytes)
{
    return kernel_bytes == UNKNOWN ? UNKNOWN : rise(tracer_bytes, kernel_bytes);
}

struct trace_sample snapshot_totals(const struct trace_snapshot *snapshot,
                                    const struct layout *layout)
{
    const struct footprint *program = &layout->program, *tracer = &layout->tracer;
    struct trace_sample totals = {
        without(snapshot->kernel.virtual_bytes, tracer->virtual_bytes),
        without(snapshot->kernel.private_bytes, tracer->private_bytes),
        without(snapshot->kernel.resident_bytes, tracer->usage.resident),
    };
    if (!(layout->snapshot->flags & TRACE_SNAPSHOT_HAS_REGIONS))
        return totals;
    /* The map adds up to the kernel's totals unless it changed in between. */
    totals.virtual_bytes = program->virtual_bytes;
    totals.private_bytes = program->private_bytes;
    if (totals.resident_bytes == UNKNOWN || (snapshot->flags & TRACE_SNAPSHOT_HAS_REGIONS))
        totals.resident_bytes = program->usage.resident;
    return totals;
}

static void add_sample(struct process *process, struct trace_sample sample)
{
    if (sample.virtual_bytes == UNKNOWN || sample.private_bytes == UNKNOWN ||
        sample.resident_bytes == UNKNOWN)
        return;
    uint64_t live_bytes = process->blocks_visible ? process->heap.live_bytes : UNKNOWN;
    struct timeline_point point = {process->last_seen_ns, sample, live_bytes};
    process->sampled_since_map |= timeline_add(&process->timeline, &point);
}

static void apply_sample(struct process *process, const struct trace_record *record)
{
    struct trace_sample *peak = &process->timeline.peak;
    add_sample(process, record->sample);
    peak->resident_bytes = MAX(peak->resident_bytes, record->missed_peak_bytes);
}

static void note_headroom(struct process *process, const struct layout *layout)
{
    process->headroom = (struct headroom){
        .virtual_bytes = layout->program.virtual_bytes + layout->tracer.virtual_bytes,
        .private_bytes = layout->program.private_bytes + layout->tracer.private_bytes,
        .free_bytes = layout->free_bytes,
        .largest_free_bytes = layout->largest_free_bytes,
        .mappings = layout->snapshot->mappings,
        .limits = layout->snapshot->limits,
        .image = &process->image,
    };
    process->headroom_generation = process->space.generation;
}

static void apply_snapshot(struct process *process, const struct trace_record *record)
{
    const struct trace_snapshot *snapshot = &record->snapshot;
    bool has_map = snapshot->flags & TRACE_SNAPSHOT_HAS_REGIONS;
    if (snapshot->flags & TRACE_SNAPSHOT_MISSED_FREES)
        process->blocks_visible = process->blocks_known = false;
    if (has_map) {
        if (snapshot->flags & TRACE_SNAPSHOT_SETTLED)
            reconcile(&process->space, snapshot);
        process->space.epoch++;
        snapshot_unref(process->last_map);
        process->last_map = snapshot_copy(snapshot);
    }
    struct layout layout;
    process_layout(process, snapshot, &layout);
    add_sample(process, snapshot_totals(snapshot, &layout));
    process->sampled_since_map &= !has_map;
    note_headroom(process, &layout);
    if (snapshot->kind == TRACE_SNAPSHOT_FAILURE)
        failure_log_snapshot(&process->failures, record, &process->headroom);
    layout_clear(&layout);
}

static void apply_failure(struct process *process, const struct trace_record *record)
{
    if (process->headroom_generation != process->space.generation) {
        struct layout layout;
        process_layout(process, NULL, &layout);
        note_headroom(process, &layout);
        layout_clear(&layout);
    }
    failure_log_add(&process->failures, record, &process->headroom);
}

static enum memory_type type_at(const struct address_space *space, uint64_t address,
                                enum memory_type fallback)
{
    struct range range;
    bool mapped = range_map_find(&space->mapped, address, address + 1, &range);
    return mapped ? ((const struct segment *)range.owner)->type : fallback;
}

static void apply_mapping(struct process *process, const struct trace_record *record)
{
    const struct trace_mapping *call = &record->mapping;
    struct address_space *space = &process->space;
    uint64_t mapped = space->mapped_bytes, committed = space->committed_bytes;
    enum memory_type type = type_at(space, call->address, MEMORY_ANONYMOUS);
    address_space_apply(space, record->tag, call);
    type = record->tag == TRACE_BRK ? MEMORY_HEAP : type_at(space, call->address, type);

    struct mapping_total first = {
        .key = (uint64_t)call->stack << 8 | type, .stack = call->stack, .type = type};
    struct mapping_total *total = g_hash_table_lookup(process->mapping_totals, &first);
    if (total == NULL)
        g_hash_table_add(process->mapping_totals, total = g_memdup2(&first, sizeof first));
    total->calls++;
    total->mapped += rise(mapped, space->mapped_bytes);
    total->unmapped += rise(space->mapped_bytes, mapped);
    total->committed += rise(committed, space->committed_bytes);
    total->decommitted += rise(space->committed_bytes, committed);
    if (record->tag == TRACE_MMAP && (call->prot & RANGE_ACCESS) == 0)
        total->reserved += rise(mapped, space->mapped_bytes);
    if (record->tag == TRACE_MADVISE)
        total->purged += call->size;
}

static void apply_pool(struct process *process, const struct trace_record *record)
{
    enum pool_misuse kind = pool_table_apply(process->pools, &record->pool);
    struct pool *pool = g_tree_lookup(process->pools, &record->pool.pool);
    if (pool != NULL && pool->id == 0)
        pool->id = ++process->context->last_pool_id;
    if (kind == POOL_USED_WELL)
        return;
    struct misuse_total first = {pool ? pool->id : 0, record->pool.stack, kind, 0, record->time_ns};
    struct misuse_total *total = g_tree_lookup(process->pool_misuse, &first);
    if (total == NULL) {
        total = g_memdup2(&first, sizeof first);
        g_tree_insert(process->pool_misuse, total, total);
    }
    total->count++;
}

static void apply_title(struct process *process, const struct trace_record *record)
{
    struct thread_life *first =
        threads_get(&process->threads, process->image.pid, process->started_ns);
    g_strlcpy(first->name, record->title.name, sizeof first->name);
    g_free(process->title);
    process->title = g_strdup(record->title.title);
}

void process_apply(struct process *process, const struct trace_record *record)
{
    process->last_seen_ns = process->space.time_ns = record->time_ns;
    threads_apply(&process->threads, &process->space, record);
    held_apply(&process->held, record);
    if (record->tag == TRACE_MALLOC)
        heap_apply(&process->heap, &process->space, record->thread, &record->heap);
    else if (record->tag >= TRACE_MMAP && record->tag <= TRACE_BRK)
        apply_mapping(process, record);
    else if (record->tag == TRACE_SAMPLE)
        apply_sample(process, record);
    else if (record->tag == TRACE_SNAPSHOT)
        apply_snapshot(process, record);
    else if (record->tag == TRACE_FAILURE)
        apply_failure(process, record);
    else if (record->tag == TRACE_POOL)
        apply_pool(process, record);
    else if (record->tag == TRACE_DRAW)
        heap_apply_draw(&process->heap, &record->draw);
    else if (record->tag == TRACE_TITLE)
        apply_title(process, record);
    else if (record->tag == TRACE_THREAD_END)
        heap_end_thread(&process->heap, record->thread);
}
