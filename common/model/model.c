#include "common/model/model.h"

#include "common/model/checkpoint.h"

/* A fork that no child has claimed after this many later ones is taken to have failed. */
enum { MAX_WAITING_FORKS = 4096 };

#define NOTIFY(model, event, ...) \
    ((model)->listener.event ? (model)->listener.event((model)->listener.data, __VA_ARGS__) \
                             : (void)0)

struct model {
    struct model_listener listener;
    struct model_context context;
    GPtrArray *processes;                     /* by id; NULL once it has ended */
    struct process *forks[MAX_WAITING_FORKS]; /* by the low bits of their ids; NULL once claimed */
    GHashTable *running;                      /* a set of those in `processes` */
    uint32_t last_fork;
};

struct model *model_new(const struct model_listener *listener)
{
    struct model *model = g_new0(struct model, 1);
    model->listener = *listener;
    model->context.segments =
        (struct segment_registry){0, listener->segment_closed, listener->data};
    model->context.texts = g_string_chunk_new(256);
    range_map_init(&model->context.spare_segment_ids);
    range_map_init(&model->context.spare_pool_ids);
    model->running = g_hash_table_new(NULL, NULL);
    model->processes = g_ptr_array_new();
    g_ptr_array_add(model->processes, NULL);
    return model;
}

static struct process *create(struct model *model, struct process *parent)
{
    struct process *process = process_new(&model->context, parent);
    NOTIFY(model, created, process, parent);
    return process;
}

static void drop(struct model *model, struct process *process)
{
    if (process == NULL)
        return;
    NOTIFY(model, dropped, process);
    process_free(process);
}

static void fork_process(struct model *model, struct process *parent, uint32_t fork)
{
    INVARIANT(fork == model->last_fork + 1);
    model->last_fork = fork;
    drop(model, model->forks[fork % MAX_WAITING_FORKS]);
    model->forks[fork % MAX_WAITING_FORKS] = create(model, parent);
}

static void start(struct model *model, const struct trace_record *record)
{
    INVARIANT(record->id == model->processes->len);
    uint32_t fork = record->image.fork;
    struct process *process = NULL;
    if (fork != 0 && model->last_fork - fork < MAX_WAITING_FORKS)
        process = g_steal_pointer(&model->forks[fork % MAX_WAITING_FORKS]);
    if (process == NULL)
        process = create(model, NULL);
    process_start(process, record);
    g_ptr_array_add(model->processes, process);
    g_hash_table_add(model->running, process);
    NOTIFY(model, started, process);
}

static void snapshot(struct model *model, struct process *process,
                     const struct trace_record *record)
{
    process->has_end_snapshot |= record == NULL || record->snapshot.kind == TRACE_SNAPSHOT_END;
    process->has_living_parent =
        process->image.fork != 0 && model->processes->pdata[process->image.parent] != NULL;
    NOTIFY(model, snapshot, process, record);
}

static void end(struct model *model, struct process *process, const struct trace_process_end *how)
{
    if (!process->has_end_snapshot)
        snapshot(model, process, NULL);
    TREE_FOREACH (node, process->pools)
        NOTIFY(model, pool_closed, process, g_tree_node_value(node), false);
    timeline_finish(&process->timeline);
    failure_log_finish(&process->failures);
    NOTIFY(model, ended, process, how);
    model->processes->pdata[process->id] = NULL;
    g_hash_table_remove(model->running, process);
    drop(model, process);
}

static void apply_to_process(struct model *model, const struct trace_record *record)
{
    struct process *process = model->processes->pdata[record->process];
    INVARIANT(process != NULL);
    if (record->tag == TRACE_POOL && record->pool.action == TRACE_POOL_DESTROY) {
        const struct pool *pool = g_tree_lookup(process->pools, &record->pool.pool);
        if (pool != NULL)
            NOTIFY(model, pool_closed, process, pool, true);
    }
    process_apply(process, record);
    if (record->tag == TRACE_SNAPSHOT)
        snapshot(model, process, record);
    else if (record->tag == TRACE_FORK)
        fork_process(model, process, record->id);
    else if (record->tag == TRACE_PROCESS_END)
        end(model, process, &record->process_end);
}

static void skip_numbers(struct model *model, const uint64_t *last)
{
    g_ptr_array_set_size(model->processes, (gint)last[0] + 1);
    for (uint64_t i = 1; i <= MIN(last[1] - model->last_fork, MAX_WAITING_FORKS); i++)
        drop(model, g_steal_pointer(&model->forks[(model->last_fork + i) % MAX_WAITING_FORKS]));
    model->last_fork = (uint32_t)last[1];
    checkpoint_skip_ids(&model->context, last[2], last[3]);
}

static void restore(struct model *model, const struct trace_record *record)
{
    if (record->checkpoint.part == CHECKPOINT_NUMBERS)
        skip_numbers(model, record->checkpoint.values);
    else if (record->checkpoint.part != CHECKPOINT_END)
        checkpoint_restore(model->processes->pdata[record->process], &record->checkpoint);
}

void model_apply(struct model *model, const struct trace_record *record)
{
    if (record->tag == TRACE_PROCESS)
        start(model, record);
    else if (record->tag == TRACE_CHECKPOINT)
        restore(model, record);
    else if (record->tag != TRACE_NOTE && record->tag != TRACE_POINTER_SCAN &&
             record->tag != TRACE_TREE_SAMPLE && record->tag != TRACE_END &&
             !trace_is_of_cgroup(record->tag))
        apply_to_process(model, record);
}

void model_close(struct model *model, bool cut)
{
    static const struct trace_process_end running = {TRACE_ENDED_RUNNING, UNKNOWN, false};
    for (guint id = model->processes->len; id-- > 1;) {
        if (model->processes->pdata[id] != NULL)
            end(model, model->processes->pdata[id], cut ? NULL : &running);
    }
    for (size_t i = 0; i < MAX_WAITING_FORKS; i++)
        drop(model, model->forks[i]);
    g_ptr_array_unref(model->processes);
    g_hash_table_unref(model->running);
    g_string_chunk_free(model->context.texts);
    range_map_clear(&model->context.spare_segment_ids);
    range_map_clear(&model->context.spare_pool_ids);
    g_free(model);
}

const struct model_context *model_context(const struct model *model)
{
    return &model->context;
}

uint64_t model_tree_live_bytes(const struct model *model, const struct trace_tree_sample *sample)
{
    if (sample->is_folded)
        return sample->live_bytes;
    uint64_t live_bytes = 0;
    bool visible = false;
    GHashTableIter each;
    g_hash_table_iter_init(&each, model->running);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);) {
        const struct process *process = key;
        live_bytes += process->heap.live_bytes;
        visible |= process->blocks_visible;
    }
    return visible ? live_bytes : UNKNOWN;
}
