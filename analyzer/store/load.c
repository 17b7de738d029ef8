#include "analyzer/store/load.h"

#include "analyzer/store/cgroup_rows.h"
#include "analyzer/store/huge_heap.h"
#include "analyzer/store/process_rows.h"
#include "analyzer/store/schema.h"
#include "analyzer/store/trace_copy.h"
#include "common/base/error.h"
#include "common/model/model.h"
#include "common/model/snapshot_plan.h"
#include "common/trace/reader.h"

enum { RECORDS_PER_PROGRESS = 1024 };

/* The model is this share of the work; resolving symbols is the rest. */
static const double MODEL_SHARE = 0.9;

struct loader {
    struct trace_file *file;
    const struct store_options *options;
    struct trace_reader *reader;
    struct rows *rows;
    bool *keep_snapshot;
    uint32_t last_snapshot_id; /* derived snapshots are numbered after the trace's own */
    uint64_t time_ns, cgroup_ns;
    uint64_t window_start_ns, dropped_processes; /* the first is UNKNOWN without a checkpoint */
    char *end_reason;
};

static void on_created(void *data, struct process *process, struct process *parent)
{
    struct loader *loader = data;
    struct process_rows *writer = process->listener_data = g_new(struct process_rows, 1);
    *writer = (struct process_rows){
        .rows = loader->rows, .detail = loader->options->detail, .process = process};
    block_rows_init(writer, parent != NULL ? parent->listener_data : NULL);
}

static void on_started(void *data, struct process *process)
{
    process->space.ignores_pymalloc = ((struct loader *)data)->options->omits_object_sample &&
                                      !(process->image.flags & TRACE_PROCESS_OBJECTS);
    snapshot_rows_init(process->listener_data);
}

static void on_snapshot(void *data, struct process *process, const struct trace_record *record)
{
    struct loader *loader = data;
    if (record == NULL)
        write_snapshot(process->listener_data, ++loader->last_snapshot_id, NULL);
    else if (record->snapshot.kind == TRACE_SNAPSHOT_END ||
             (record->snapshot.kind != TRACE_SNAPSHOT_BASELINE &&
              loader->keep_snapshot[record->id]))
        write_snapshot(process->listener_data, record->id, &record->snapshot);
}

static void on_pool_closed(void *data, struct process *process, const struct pool *pool,
                           bool destroyed)
{
    write_pool(((struct loader *)data)->rows, process->id, pool, destroyed);
}

static void on_ended(void *data G_GNUC_UNUSED, struct process *process,
                     const struct trace_process_end *end)
{
    write_process(process->listener_data, end);
    snapshot_rows_close(process->listener_data);
}

static void on_dropped(void *data G_GNUC_UNUSED, struct process *process)
{
    block_rows_close(process->listener_data);
    g_free(process->listener_data);
}

static void on_segment_closed(void *data, uint32_t process, const struct segment *segment)
{
    write_segment(((struct loader *)data)->rows, process, segment);
}

static void write_note(struct rows *rows, const struct trace_note *note)
{
    static const char *const kinds[] = {
        [TRACE_NOTE_DEGRADED] = "degraded",
        [TRACE_NOTE_LOST_EVENTS] = "lost_events",
        [TRACE_NOTE_UNTRACED] = "untraced",
        [TRACE_NOTE_UNTRACED_ROOT] = "untraced_root",
    };
    rows_add(rows, "_notes", NUMBERS(unless_zero(note->process)),
             TEXTS(note->kind < G_N_ELEMENTS(kinds) ? kinds[note->kind] : "other", note->text));
}

static void write_tree_sample(const struct loader *loader, const struct model *model,
                              const struct trace_tree_sample *tree)
{
    rows_add(loader->rows, "_tree_timeline",
             NUMBERS(loader->time_ns, tree->processes, tree->pss_bytes,
                     model_tree_live_bytes(model, tree), tree->tracer_pss_bytes),
             NO_TEXTS);
}

/* At every part, as damage may come before the last. */
static void note_window(struct loader *loader, const struct trace_checkpoint *rows)
{
    loader->window_start_ns = loader->time_ns;
    if (rows->part == CHECKPOINT_END)
        loader->dropped_processes = rows->values[0];
}

static void report_progress(const struct loader *loader, double fraction)
{
    if (loader->options->progress != NULL)
        loader->options->progress(fraction, loader->options->progress_data);
}

static void run_model(struct loader *loader)
{
    struct model_listener listener = {on_created, on_started, on_snapshot,       on_pool_closed,
                                      on_ended,   on_dropped, on_segment_closed, loader};
    struct model *model = model_new(&listener);
    const struct trace_record *record;
    for (uint64_t count = 0; (record = trace_reader_next(loader->reader)) != NULL; count++) {
        loader->time_ns = record->time_ns;
        model_apply(model, record);
        huge_heap_follow();
        if (record->tag == TRACE_NOTE)
            write_note(loader->rows, &record->note);
        else if (record->tag == TRACE_POINTER_SCAN)
            write_scan(loader->rows, &record->scan, loader->options->detail);
        else if (record->tag == TRACE_BLOCK_CLASS)
            write_block_class(loader->rows, record->process, &record->block_class);
        else if (record->tag == TRACE_TREE_SAMPLE)
            write_tree_sample(loader, model, &record->tree);
        else if (trace_is_of_cgroup(record->tag))
            write_cgroup_record(loader->rows, record, &loader->cgroup_ns);
        else if (record->tag == TRACE_CHECKPOINT)
            note_window(loader, &record->checkpoint);
        else if (record->tag == TRACE_END)
            loader->end_reason = g_strdup(record->end_reason);
        if (count % RECORDS_PER_PROGRESS != 0)
            continue;
        if (rows_failure(loader->rows) != NULL)
            break;
        report_progress(loader, MODEL_SHARE * trace_reader_progress(loader->reader));
    }
    model_close(model, trace_reader_damage(loader->reader) != NULL && loader->end_reason == NULL);
}

char *symbols_fingerprint(struct symbolizer *symbolizer)
{
    return g_strdup_printf("%016" G_GINT64_MODIFIER "x", symbolizer_fingerprint(symbolizer));
}

static char *format_start(uint64_t epoch_ns)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc((gint64)(epoch_ns / 1000000000));
    g_autofree char *seconds = g_date_time_format(time, "%Y-%m-%dT%H:%M:%S");
    return g_strdup_printf("%s.%03uZ", seconds, (unsigned)(epoch_ns / 1000000 % 1000));
}

static void write_recording(struct loader *loader, struct symbolizer *symbolizer)
{
    const struct trace_file *file = loader->file;
    const char *damage = trace_reader_damage(loader->reader), *end_reason = loader->end_reason;
    if (end_reason == NULL && damage == NULL)
        end_reason = "running";
    g_autofree char *started_at = format_start(file->header.started_at_ns);
    g_autofree char *path = g_canonicalize_filename(file->path, NULL);
    g_autofree char *fingerprint = symbols_fingerprint(symbolizer);
    rows_add(
        loader->rows, "_recording",
        NUMBERS(DATABASE_VERSION, damage == NULL, loader->options->detail, file->header.root_pid,
                loader->time_ns, schema_checksum(), loader->window_start_ns,
                loader->dropped_processes),
        TEXTS(started_at, end_reason, damage, FRAGTRACE_VERSION, path, file->session, fingerprint));
}

static void write_rows(struct rows *rows, struct trace_file *file,
                       const struct store_options *options)
{
    struct loader loader = {
        .file = file,
        .options = options,
        .reader = trace_reader_new(file),
        .rows = rows,
        .keep_snapshot = plan_snapshots(file->index),
        .last_snapshot_id = trace_last_snapshot(file->index),
        .window_start_ns = UNKNOWN,
    };
    run_model(&loader);

    report_progress(&loader, MODEL_SHARE);
    struct symbolizer *symbolizer = symbolizer_new(&options->symbols);
    write_code(rows, trace_reader_code(loader.reader), symbolizer);
    write_recording(&loader, symbolizer);
    rows_flush(rows);
    report_progress(&loader, 1);

    symbolizer_free(symbolizer);
    g_free(loader.end_reason);
    g_free(loader.keep_snapshot);
    trace_reader_free(loader.reader);
}

bool load_trace(sqlite3 *db, struct trace_file *file, const struct store_options *options,
                GError **error)
{
    struct rows *rows = rows_new(db);
    write_rows(rows, file, options);
    bool written = rows_failure(rows) == NULL || fail(error, "%s", rows_failure(rows));
    rows_free(rows);
    if (written && options->detail == STORE_ALLOCATIONS)
        written = trace_copy_save(db, file, error);
    return written;
}
