#include "common/model/process.h"

#include "common/model/derive.h"
#include "common/model/reconcile.h"

static struct process *allocate_process(struct segment_registry *segments)
{
    struct process *process = g_new0(struct process, 1);
    address_space_init(&process->space, segments);
    timeline_init(&process->timeline);
    failure_log_init(&process->failures);
    process->room_generation = UNKNOWN;
    process->texts = g_string_chunk_new(256);
    return process;
}

struct process *process_new(struct recording_ids *ids)
{
    struct process *process = allocate_process(&ids->segments);
    heap_init(&process->heap, &ids->last_block_id);
    return process;
}

struct process *process_fork(const struct process *parent)
{
    struct process *child = allocate_process(parent->space.registry);
    child->space.page_bytes = parent->space.page_bytes;
    address_space_inherit(&child->space, &parent->space);
    heap_init_inherited(&child->heap, &parent->heap);
    child->last_map = snapshot_ref(parent->last_map);
    return child;
}

void process_free(struct process *process)
{
    if (process == NULL)
        return;
    address_space_clear(&process->space);
    heap_clear(&process->heap);
    timeline_clear(&process->timeline);
    failure_log_clear(&process->failures);
    snapshot_unref(process->last_map);
    g_string_chunk_free(process->texts);
    g_free(process);
}

void process_start(struct process *process, const struct trace_record *record)
{
    struct trace_process *image = &process->image;
    *image = record->image;
    const char **texts[] = {&image->command, &image->executable, &image->allocator,
                            &image->allocator_path, &image->allocator_settings};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        *texts[i] = g_string_chunk_insert(process->texts, *texts[i]);

    process->id = process->space.process = record->id;
    process->started_ns = process->last_seen_ns = record->time_ns;
    process->space.page_bytes = image->page_bytes;
    process->blocks_visible =
        !(image->flags & (TRACE_PROCESS_BLOCKS_HIDDEN | TRACE_PROCESS_INSPECTED));
    process->uses_glibc = strcmp(image->allocator, "glibc") == 0;
    process->sets_trim_threshold =
        strcasestr(image->allocator_settings, "trim_threshold") != NULL ||
        strcasestr(image->allocator_settings, "top_pad") != NULL;
}

static uint64_t without(uint64_t kernel_bytes, uint64_t tracer_bytes)
{
    return kernel_bytes == UNKNOWN ? UNKNOWN : kernel_bytes - MIN(tracer_bytes, kernel_bytes);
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

static void apply_snapshot(struct process *process, const struct trace_record *record)
{
    const struct trace_snapshot *snapshot = &record->snapshot;
    bool has_map = snapshot->flags & TRACE_SNAPSHOT_HAS_REGIONS;
    if (has_map) {
        if (snapshot->flags & TRACE_SNAPSHOT_SETTLED)
            reconcile(&process->space, snapshot);
        process->space.epoch++;
        snapshot_unref(process->last_map);
        process->last_map = snapshot_copy(snapshot);
    }
    struct trace_snapshot *derived =
        has_map ? NULL : snapshot_derive(&process->space, process->last_map);
    struct layout layout;
    layout_init(&layout, has_map ? snapshot : derived, &process->space, &process->image.windows);
    add_sample(process, snapshot_totals(snapshot, &layout));
    process->sampled_since_map &= !has_map;
    process->room = room_in(&layout);
    process->room_generation = process->space.generation;
    if (snapshot->kind == TRACE_SNAPSHOT_FAILURE)
        failure_log_snapshot(&process->failures, record, &process->room);
    layout_clear(&layout);
    snapshot_unref(derived);
}

static void apply_failure(struct process *process, const struct trace_record *record)
{
    if (process->room_generation != process->space.generation) {
        struct trace_snapshot *derived = snapshot_derive(&process->space, process->last_map);
        struct layout layout;
        layout_init(&layout, derived, &process->space, &process->image.windows);
        process->room = room_in(&layout);
        process->room_generation = process->space.generation;
        layout_clear(&layout);
        snapshot_unref(derived);
    }
    failure_log_add(&process->failures, record, &process->room);
}

void process_apply(struct process *process, const struct trace_record *record)
{
    process->last_seen_ns = process->space.time_ns = record->time_ns;
    if (record->tag == TRACE_MALLOC)
        heap_apply(&process->heap, &process->space, record->thread, &record->heap);
    else if (record->tag >= TRACE_MMAP && record->tag <= TRACE_BRK)
        address_space_apply(&process->space, record->tag, &record->mapping);
    else if (record->tag == TRACE_SAMPLE)
        add_sample(process, record->sample);
    else if (record->tag == TRACE_SNAPSHOT)
        apply_snapshot(process, record);
    else if (record->tag == TRACE_FAILURE)
        apply_failure(process, record);
    else if (record->tag == TRACE_THREAD_END)
        heap_end_thread(&process->heap, record->thread);
}
