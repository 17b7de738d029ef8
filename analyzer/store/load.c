#include "analyzer/store/load.h"

#include "analyzer/store/block_rows.h"
#include "analyzer/store/code_rows.h"
#include "analyzer/store/mapping_rows.h"
#include "analyzer/store/pool_rows.h"
#include "analyzer/store/process_rows.h"
#include "analyzer/store/schema.h"
#include "analyzer/store/snapshot_rows.h"
#include "analyzer/store/trace_copy.h"
#include "common/base/error.h"
#include "common/model/snapshot_plan.h"
#include "common/trace/reader.h"

enum {
    RECORDS_PER_PROGRESS = 1024,
    /* A fork that no child has claimed after this many later ones is taken to have failed. */
    MAX_WAITING_FORKS = 4096,
};

/* Replaying is this share of the work; resolving symbols is the rest. */
static const double REPLAY_SHARE = 0.9;

/* A process image that is running, or a fork that no child has claimed yet. */
struct image {
    struct process *process;
    struct block_rows blocks;
    struct pool_rows pools;
    GHashTable *mapping_totals;
    struct snapshot_rows snapshots; /* once it has started */
    bool has_end_snapshot;
    bool lacks_inheritance; /* it was forked, but its parent's state is not known */
};

struct loader {
    struct trace_file *file;
    const struct store_options *options;
    struct trace_reader *reader;
    struct rows *rows;
    struct recording_ids ids;
    bool *keep_snapshot;
    uint32_t last_snapshot_id; /* derived snapshots are numbered after the trace's own */
    GPtrArray *images;         /* by process; NULL once it has ended */
    GHashTable *forks;
    uint64_t time_ns, last_pool_id;
    char *end_reason;
};

static struct image *image_new(struct loader *loader, struct image *parent)
{
    struct image *image = g_new0(struct image, 1);
    image->process = parent != NULL ? process_fork(parent->process) : process_new(&loader->ids);
    block_rows_init(&image->blocks, loader->rows, loader->options->detail, image->process,
                    parent != NULL ? &parent->blocks : NULL);
    image->mapping_totals = mapping_totals_new();
    pool_rows_init(&image->pools, loader->rows, &loader->last_pool_id,
                   parent != NULL ? &parent->pools : NULL);
    return image;
}

static void image_free(void *data)
{
    struct image *image = data;
    block_rows_close(&image->blocks);
    pool_rows_close(&image->pools);
    g_hash_table_unref(image->mapping_totals);
    process_free(image->process);
    g_free(image);
}

static void fork_image(struct loader *loader, struct image *parent, uint32_t fork)
{
    g_hash_table_insert(loader->forks, GUINT_TO_POINTER(fork), image_new(loader, parent));
    if (fork > MAX_WAITING_FORKS)
        g_hash_table_remove(loader->forks, GUINT_TO_POINTER(fork - MAX_WAITING_FORKS));
}

static void start_image(struct loader *loader, const struct trace_record *record)
{
    struct image *image = NULL;
    g_hash_table_steal_extended(loader->forks, GUINT_TO_POINTER(record->image.fork), NULL,
                                (void **)&image);
    if (image == NULL) {
        image = image_new(loader, NULL);
        image->lacks_inheritance = record->image.fork != 0;
    }
    process_start(image->process, record);
    snapshot_rows_init(&image->snapshots, loader->rows, loader->options->detail, image->process);
    pool_rows_start(&image->pools, record->id);
    g_ptr_array_add(loader->images, image);
}

static void write_snapshot(struct loader *loader, struct image *image, uint32_t id,
                           const struct trace_snapshot *taken)
{
    const struct trace_process *about = &image->process->image;
    struct snapshot_facts facts = {
        .id = id,
        .taken = taken,
        .stack_count = trace_reader_code(loader->reader)->stacks->len,
        .has_living_parent = about->fork != 0 && loader->images->pdata[about->parent] != NULL,
    };
    snapshot_rows_write(&image->snapshots, &facts);
    block_rows_snapshot(&image->blocks, id);
    pool_rows_snapshot(&image->pools, id);
}

static void consider_snapshot(struct loader *loader, struct image *image,
                              const struct trace_record *record)
{
    enum trace_snapshot_kind kind = record->snapshot.kind;
    if (kind == TRACE_SNAPSHOT_BASELINE || !loader->keep_snapshot[record->id])
        return;
    image->has_end_snapshot |= kind == TRACE_SNAPSHOT_END;
    write_snapshot(loader, image, record->id, &record->snapshot);
}

static void end_image(struct loader *loader, uint32_t id, const struct trace_process_end *end)
{
    struct image *image = loader->images->pdata[id];
    if (!image->has_end_snapshot)
        write_snapshot(loader, image, ++loader->last_snapshot_id, NULL);
    write_process(loader->rows, image->process, end,
                  end != NULL && end->complete && !image->lacks_inheritance);
    write_mapping_totals(loader->rows, id, image->mapping_totals);
    pool_rows_end(&image->pools);
    snapshot_rows_close(&image->snapshots);
    image_free(image);
    loader->images->pdata[id] = NULL;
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

static void apply_to_image(struct loader *loader, const struct trace_record *record)
{
    struct image *image = loader->images->pdata[record->process];
    if (record->tag >= TRACE_MMAP && record->tag <= TRACE_BRK)
        mapping_totals_apply(image->mapping_totals, image->process, record);
    else
        process_apply(image->process, record);
    if (record->tag == TRACE_SNAPSHOT)
        consider_snapshot(loader, image, record);
    else if (record->tag == TRACE_POOL)
        pool_rows_apply(&image->pools, record);
    else if (record->tag == TRACE_FORK)
        fork_image(loader, image, record->id);
    else if (record->tag == TRACE_PROCESS_END)
        end_image(loader, record->process, &record->process_end);
}

static void report_progress(const struct loader *loader, double fraction)
{
    if (loader->options->progress != NULL)
        loader->options->progress(fraction, loader->options->progress_data);
}

static void replay(struct loader *loader)
{
    const struct trace_record *record;
    for (uint64_t count = 0; (record = trace_reader_next(loader->reader)) != NULL; count++) {
        loader->time_ns = record->time_ns;
        if (record->tag == TRACE_PROCESS)
            start_image(loader, record);
        else if (record->tag == TRACE_NOTE)
            write_note(loader->rows, &record->note);
        else if (record->tag == TRACE_END)
            loader->end_reason = g_strdup(record->end_reason);
        else
            apply_to_image(loader, record);
        if (count % RECORDS_PER_PROGRESS != 0)
            continue;
        if (rows_failure(loader->rows) != NULL)
            return;
        report_progress(loader, REPLAY_SHARE * trace_reader_progress(loader->reader));
    }
}

static void end_remaining_images(struct loader *loader)
{
    static const struct trace_process_end running = {TRACE_ENDED_RUNNING, UNKNOWN, false};
    bool cut = trace_reader_damage(loader->reader) != NULL && loader->end_reason == NULL;
    for (guint id = loader->images->len; id-- > 1;) {
        if (loader->images->pdata[id] != NULL)
            end_image(loader, id, cut ? NULL : &running);
    }
    g_hash_table_remove_all(loader->forks);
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
                loader->time_ns),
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
        .ids.segments = {.closed = write_segment, .data = rows},
        .keep_snapshot = plan_snapshots(file->index),
        .last_snapshot_id = file->index->len,
        .images = g_ptr_array_new(),
        .forks = g_hash_table_new_full(NULL, NULL, NULL, image_free),
    };
    g_ptr_array_add(loader.images, NULL);
    replay(&loader);
    end_remaining_images(&loader);

    report_progress(&loader, REPLAY_SHARE);
    struct symbolizer *symbolizer = symbolizer_new(&options->symbols);
    write_code(rows, trace_reader_code(loader.reader), symbolizer);
    write_recording(&loader, symbolizer);
    rows_flush(rows);
    report_progress(&loader, 1);

    symbolizer_free(symbolizer);
    g_free(loader.end_reason);
    g_hash_table_unref(loader.forks);
    g_ptr_array_unref(loader.images);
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
