#include "preload/recorder/window/fold.h"

#include <errno.h>

#include "common/model/checkpoint.h"
#include "common/model/model.h"
#include "common/trace/checkpoint_codec.h"
#include "common/trace/reader.h"
#include "preload/recorder/window/retention.h"

enum {
    MAX_TREE_SAMPLES = 1024,
    MAX_CGROUP_SAMPLES = 256,
    MAX_NOTES = 256,       /* of the whole recording; a process's go with it */
    MAX_LEAKY_POOLS = 256, /* that no kept snapshot saw */
};

/* What has been saved of a process, and what has become of that since. */
struct saved {
    uint64_t last_segment_id, last_pool_id; /* the last block is its heap's `last_watched_id` */
    GArray *freed;                          /* rows of CHECKPOINT_FREED */
    GArray *released;                       /* struct segment */
    GArray *moments;                        /* their times */
};

struct fold {
    struct writer *out;
    const atomic_bool *cancelled;
    struct retention *retention;
    struct model *model;
    GHashTable *running; /* kept or not: struct process, by id */

    struct checkpoint_sink sink;
    struct trace_record rows; /* in hand */
    GArray *values;
    GString *text;

    bool replaying_kept; /* the reader will see for itself what this record does */
    bool refused;        /* a record was */
    uint32_t last_process, last_fork, processes_kept, notes, leaky_pools;
    uint64_t end_ns, next_tree_sample_ns, next_cgroup_sample_ns, most_working_set_bytes;
    bool keeps_cgroup_sample; /* the last one, and so its holders */
    unsigned kills;
};

static void flush_rows(struct fold *fold)
{
    struct trace_checkpoint *rows = &fold->rows.checkpoint;
    rows->text = fold->text->str;
    rows->values = (const uint64_t *)fold->values->data;
    fold->refused |= rows->count > 0 && writer_put(fold->out, &fold->rows) == 0;
    rows->count = 0;
    g_array_set_size(fold->values, 0);
}

static void add_row(void *data, enum checkpoint_part part, const char *text, const uint64_t *values)
{
    struct fold *fold = data;
    struct trace_checkpoint *rows = &fold->rows.checkpoint;
    text = text != NULL ? text : "";
    if (rows->count == 0 || rows->count == CHECKPOINT_MAX_ROWS || part != rows->part ||
        strcmp(text, fold->text->str) != 0) {
        flush_rows(fold);
        rows->part = part;
        rows->width = checkpoint_width(part);
        g_string_assign(fold->text, text);
    }
    g_array_append_vals(fold->values, values, (guint)rows->width);
    rows->count++;
}

static void put(struct fold *fold, const struct trace_record *record)
{
    flush_rows(fold);
    fold->refused |= writer_put(fold->out, record) == 0;
}

static void select_process(struct fold *fold, uint32_t process)
{
    flush_rows(fold);
    fold->rows.process = process;
}

/* Before a record that defines or creates anything, so that it takes the same numbers again. */
static void save_numbers(struct fold *fold)
{
    const struct model_context *context = model_context(fold->model);
    select_process(fold, 0);
    SAVE_ROW(&fold->sink, CHECKPOINT_NUMBERS, NULL, fold->last_process, fold->last_fork,
             context->segments.last_id, context->last_pool_id);
}

static void save_moment(struct fold *fold, struct process *process)
{
    struct saved *saved = process->listener_data;
    save_numbers(fold);
    select_process(fold, process->id);
    for (guint i = 0; i < saved->freed->len; i += 2)
        add_row(fold, CHECKPOINT_FREED, NULL, &g_array_index(saved->freed, uint64_t, i));
    checkpoint_save_blocks(process, process->heap.listener.last_watched_id, &fold->sink);
    checkpoint_save_state(process, saved->released, &fold->sink);
    g_array_set_size(saved->freed, 0);
    g_array_set_size(saved->released, 0);
}

static void save_whole(struct fold *fold, struct process *process)
{
    save_moment(fold, process);
    checkpoint_save_totals(process, ((struct saved *)process->listener_data)->moments, &fold->sink);
}

/* The reader now knows all that the process has. */
static void watch(struct process *process)
{
    struct saved *saved = process->listener_data;
    process->heap.listener.last_watched_id = process->context->last_block_id;
    saved->last_segment_id = process->context->segments.last_id;
    saved->last_pool_id = process->context->last_pool_id;
    g_array_append_val(saved->moments, process->last_seen_ns);
}

static void on_freed(void *data, uint64_t address, const struct block *block G_GNUC_UNUSED,
                     uint64_t time_ns)
{
    g_array_append_vals(((struct saved *)data)->freed, (uint64_t[]){address, time_ns / 1000}, 2);
}

static void on_started(void *data, struct process *process)
{
    struct fold *fold = data;
    g_hash_table_insert(fold->running, GUINT_TO_POINTER(process->id), process);
    if (!retention_keeps_process(fold->retention, process->id))
        return;
    struct saved *saved = process->listener_data = g_new0(struct saved, 1);
    saved->freed = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    saved->released = g_array_new(FALSE, FALSE, sizeof(struct segment));
    saved->moments = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    process->heap.listener = (struct block_listener){.freed = on_freed, .data = saved};
    watch(process);
}

static void on_dropped(void *data, struct process *process)
{
    g_autofree struct saved *saved = process->listener_data;
    g_hash_table_remove(((struct fold *)data)->running, GUINT_TO_POINTER(process->id));
    if (saved == NULL)
        return;
    g_array_unref(saved->freed);
    g_array_unref(saved->released);
    g_array_unref(saved->moments);
}

/* NULL unless it is running and kept. */
static struct process *find_kept(const struct fold *fold, uint32_t id)
{
    struct process *process = g_hash_table_lookup(fold->running, GUINT_TO_POINTER(id));
    return process != NULL && process->listener_data != NULL ? process : NULL;
}

static void on_segment_closed(void *data, uint32_t id, const struct segment *segment)
{
    const struct fold *fold = data;
    const struct process *process = find_kept(fold, id);
    struct saved *saved = process != NULL ? process->listener_data : NULL;
    if (saved != NULL && !fold->replaying_kept && segment->id <= saved->last_segment_id)
        g_array_append_vals(saved->released, segment, 1);
}

static void keep_process(struct fold *fold, struct trace_record record)
{
    record.process = 0;
    g_autofree char *command = g_strdup(record.image.arguments);
    record.image.command_bytes = strlen(command);
    record.image.command = g_strdelimit(command, (char[]){ARGUMENT_SEPARATOR, '\0'}, '\0');
    if (!retention_keeps_process(fold->retention, record.image.parent))
        record.image.parent = 0;
    save_numbers(fold);
    put(fold, &record);
    fold->processes_kept++;
}

static void keep_held(struct fold *fold, const struct process *process)
{
    const struct held *held = &process->held;
    struct trace_record record = {.tag = TRACE_LOCKED, .process = process->id};
    for (guint i = 0; !held->complete && i < held->locked->len; i++) {
        record.locked = g_array_index(held->locked, struct trace_locked, i);
        put(fold, &record);
    }
    record.tag = TRACE_MEMORY_FILES;
    for (guint i = 0; !held->complete && i < held->files->len; i++) {
        record.files = g_array_index(held->files, struct trace_memory_files, i);
        put(fold, &record);
    }
    record.tag = TRACE_BLANK_PAGE;
    for (guint i = 0; !held->complete && i < held->blank->len; i++) {
        record.blank = g_array_index(held->blank, struct trace_blank_page, i);
        put(fold, &record);
    }
    record.tag = TRACE_BUSY;
    record.busy_ns = held->busy_ns;
    if (!held->complete && held->busy_ns != UNKNOWN)
        put(fold, &record);
}

static bool keep_snapshot(struct fold *fold, struct process *process, struct trace_record record)
{
    const struct retained_snapshot *retained = retention_snapshot(fold->retention, record.id);
    if (retained == NULL)
        return false;
    save_moment(fold, process);
    keep_held(fold, process);
    record.snapshot.kind = retained->kind;
    record.snapshot.skipped_marks = retained->skipped_marks;
    fold->out->snapshots = record.id - 1;
    put(fold, &record);
    return true;
}

static void keep_destruction(struct fold *fold, const struct process *process,
                             const struct trace_record *record)
{
    const struct pool *pool = g_tree_lookup(process->pools, &record->pool.pool);
    if (pool == NULL || (pool->id > ((struct saved *)process->listener_data)->last_pool_id &&
                         (pool_used_bytes(pool) == 0 || fold->leaky_pools++ >= MAX_LEAKY_POOLS)))
        return;
    save_numbers(fold);
    select_process(fold, process->id);
    checkpoint_save_pool(pool, &fold->sink);
    put(fold, record);
}

/* Returns whether it has saved a moment of the process. */
static bool keep_of_process(struct fold *fold, struct process *process,
                            const struct trace_record *record)
{
    if (record->tag == TRACE_SNAPSHOT)
        return keep_snapshot(fold, process, *record);
    if (record->tag == TRACE_POOL && record->pool.action == TRACE_POOL_DESTROY)
        keep_destruction(fold, process, record);
    if (record->tag == TRACE_BLOCK_CLASS &&
        retention_snapshot(fold->retention, record->block_class.snapshot) != NULL)
        put(fold, record);

    if (record->tag == TRACE_PROCESS_END)
        save_whole(fold, process);
    else if (record->tag == TRACE_FORK && retention_keeps_fork(fold->retention, record->id))
        save_moment(fold, process);
    else
        return false;
    put(fold, record);
    return true;
}

/* Samples are thinned to the first in each step of time. Steps are powers of two, so later folds
 * keep a subset. */
static bool starts_step(const struct fold *fold, uint64_t time_ns, unsigned steps,
                        uint64_t *next_ns)
{
    if (time_ns < *next_ns)
        return false;
    uint64_t step_ns = UINT64_C(1) << g_bit_storage(fold->end_ns / steps);
    *next_ns = (time_ns & -step_ns) + step_ns;
    return true;
}

/* A sample that is close to the limit is kept too, if it is fuller than any before. */
static bool keeps_cgroup_sample(struct fold *fold, const struct trace_record *record)
{
    const uint64_t *figures = record->cgroup.figures;
    bool is_fullest = figures[CGROUP_ROOM] < figures[CGROUP_LIMIT] / 4 &&
                      figures[CGROUP_WORKING_SET] / 101 > fold->most_working_set_bytes / 100;
    if (is_fullest)
        fold->most_working_set_bytes = figures[CGROUP_WORKING_SET];
    return starts_step(fold, record->time_ns, MAX_CGROUP_SAMPLES, &fold->next_cgroup_sample_ns) ||
           is_fullest;
}

static void keep_of_cgroup(struct fold *fold, struct trace_record record)
{
    record.process = 0;
    if (record.tag == TRACE_CGROUP_SAMPLE)
        fold->keeps_cgroup_sample = keeps_cgroup_sample(fold, &record);
    if (record.tag == TRACE_OOM_KILL && record.oom_kill.process != 0 &&
        !retention_keeps_process(fold->retention, record.oom_kill.process))
        record.oom_kill.process = 0;
    if (record.tag == TRACE_OOM_KILL ? fold->kills++ < MAX_NOTES : fold->keeps_cgroup_sample)
        put(fold, &record);
}

static void keep_tree_sample(struct fold *fold, struct trace_record record)
{
    if (!starts_step(fold, record.time_ns, MAX_TREE_SAMPLES, &fold->next_tree_sample_ns))
        return;
    record.tree.live_bytes = model_tree_live_bytes(fold->model, &record.tree);
    record.tree.is_folded = true;
    put(fold, &record);
}

static void keep_of_trace(struct fold *fold, struct trace_record record)
{
    record.process = 0;
    if (record.tag == TRACE_TREE_SAMPLE)
        keep_tree_sample(fold, record);
    else if (record.tag == TRACE_POINTER_SCAN
                 ? retention_snapshot(fold->retention, record.scan.snapshot) != NULL
             : record.note.process != 0
                 ? retention_keeps_process(fold->retention, record.note.process)
                 : fold->notes++ < MAX_NOTES)
        put(fold, &record);
}

static void fold_record(struct fold *fold, const struct trace_record *record)
{
    struct process *process = find_kept(fold, record->process);
    enum trace_tag tag = record->tag;
    fold->rows.time_ns = record->time_ns;
    fold->replaying_kept = false;
    if (tag == TRACE_PROCESS && retention_keeps_process(fold->retention, record->id))
        keep_process(fold, *record);
    else if (trace_is_of_cgroup(tag))
        keep_of_cgroup(fold, *record);
    else if (tag == TRACE_NOTE || tag == TRACE_POINTER_SCAN || tag == TRACE_TREE_SAMPLE)
        keep_of_trace(fold, *record);
    else if (tag != TRACE_PROCESS && process != NULL)
        fold->replaying_kept = keep_of_process(fold, process, record);

    model_apply(fold->model, record);
    if (fold->replaying_kept && tag != TRACE_PROCESS_END)
        watch(process);
    if (tag == TRACE_PROCESS) {
        fold->last_process = record->id;
    } else if (tag == TRACE_FORK) {
        fold->last_fork = record->id;
    } else if (tag == TRACE_CHECKPOINT && record->checkpoint.part == CHECKPOINT_NUMBERS) {
        fold->last_process = (uint32_t)record->checkpoint.values[0];
        fold->last_fork = (uint32_t)record->checkpoint.values[1];
    }
}

static void survey_record(struct fold *fold, const struct trace_record *record)
{
    retention_add(fold->retention, record);
    fold->end_ns = record->time_ns;
}

static int outcome(const struct fold *fold)
{
    return atomic_load(fold->cancelled) ? ECANCELED : fold->refused ? EBADMSG : fold->out->error;
}

/* The reader owns paths that the model points to, so the caller frees it. */
static int read_all(struct fold *fold, struct trace_reader *reader,
                    void (*take)(struct fold *fold, const struct trace_record *record))
{
    for (const struct trace_record *record;
         outcome(fold) == 0 && (record = trace_reader_next(reader)) != NULL;)
        take(fold, record);
    fold->refused |= trace_reader_damage(reader) != NULL;
    return outcome(fold);
}

static void save_running(struct fold *fold)
{
    g_autoptr(GList) running = g_hash_table_get_values(fold->running);
    for (const GList *each = running; each != NULL; each = each->next)
        save_whole(fold, each->data);
    save_numbers(fold);
    SAVE_ROW(&fold->sink, CHECKPOINT_END, NULL, fold->last_process - fold->processes_kept);
    flush_rows(fold);
    writer_flush(fold->out);
}

static void write_checkpoint(struct fold *fold, struct trace_file *file)
{
    struct model_listener listener = {.started = on_started,
                                      .dropped = on_dropped,
                                      .segment_closed = on_segment_closed,
                                      .data = fold};
    struct trace_reader *reader = trace_reader_new(file);
    fold->model = model_new(&listener);
    if (read_all(fold, reader, fold_record) == 0)
        save_running(fold);
    model_close(fold->model, true);
    trace_reader_free(reader);
}

int fold_trace(struct trace_file *file, struct writer *out, const atomic_bool *cancelled)
{
    struct fold fold = {
        .out = out,
        .cancelled = cancelled,
        .retention = retention_new(file->index),
        .running = g_hash_table_new(NULL, NULL),
        .sink = {add_row, &fold},
        .rows.tag = TRACE_CHECKPOINT,
        .values = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .text = g_string_new(NULL),
    };
    struct trace_reader *reader = trace_reader_new(file);
    trace_reader_copy_definitions(reader, out);
    int error = read_all(&fold, reader, survey_record);
    trace_reader_free(reader);
    if (error == 0) {
        retention_decide(fold.retention);
        write_checkpoint(&fold, file);
    }
    retention_free(fold.retention);
    g_hash_table_unref(fold.running);
    g_array_unref(fold.values);
    g_string_free(fold.text, TRUE);
    return outcome(&fold);
}
