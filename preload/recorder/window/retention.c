#include "preload/recorder/window/retention.h"

enum {
    MAX_PERIODIC = 16,
    MAX_SERIES = 32, /* marks of one label, and the latest. `growth` needs half as many. */
    FIRST_LABELS = 8,
    LATEST_LABELS = 8,
    FIRST_PROCESSES = 8, /* these three are of those that have ended */
    LARGEST_PROCESSES = 8,
    LATEST_PROCESSES = 8,
    MAX_WAITING_FORKS = 256,
};

struct series {
    GPtrArray *marks;
    uint64_t count; /* with those dropped earlier */
    guint place;    /* among its process's labels, in order of first use */
};

struct image_facts {
    uint32_t id, forked_from, fork;
    uint64_t resident_bytes; /* the most */
    bool kept;
    GPtrArray *snapshots, *periodic;
    GHashTable *series; /* by label */
    struct retained_snapshot *peak, *steady, *last_map;
};

struct retention {
    const GArray *index;
    GHashTable *images, *snapshots; /* by id */
    GHashTable *waiting_forks;      /* to the process that forked */
    GHashTable *kept_forks;
    GPtrArray *ended; /* images, in that order */
    uint32_t last_fork;
};

static void free_series(void *pointer)
{
    g_ptr_array_unref(((struct series *)pointer)->marks);
    g_free(pointer);
}

static void free_image(void *pointer)
{
    struct image_facts *image = pointer;
    g_ptr_array_unref(image->snapshots);
    g_ptr_array_unref(image->periodic);
    g_hash_table_unref(image->series);
    g_free(image);
}

struct retention *retention_new(const GArray *index)
{
    struct retention *retention = g_new(struct retention, 1);
    *retention = (struct retention){
        .index = index,
        .images = g_hash_table_new_full(NULL, NULL, NULL, free_image),
        .snapshots = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .waiting_forks = g_hash_table_new(NULL, NULL),
        .kept_forks = g_hash_table_new(NULL, NULL),
        .ended = g_ptr_array_new(),
    };
    return retention;
}

void retention_free(struct retention *retention)
{
    g_hash_table_unref(retention->images);
    g_hash_table_unref(retention->snapshots);
    g_hash_table_unref(retention->waiting_forks);
    g_hash_table_unref(retention->kept_forks);
    g_ptr_array_unref(retention->ended);
    g_free(retention);
}

static struct image_facts *find_image(const struct retention *retention, uint32_t id)
{
    return g_hash_table_lookup(retention->images, GUINT_TO_POINTER(id));
}

static void add_image(struct retention *retention, const struct trace_record *record)
{
    void *fork = GUINT_TO_POINTER(record->image.fork);
    struct image_facts *image = g_new(struct image_facts, 1);
    *image = (struct image_facts){
        .id = record->id,
        .forked_from = GPOINTER_TO_UINT(g_hash_table_lookup(retention->waiting_forks, fork)),
        .fork = record->image.fork,
        .kept = true,
        .snapshots = g_ptr_array_new(),
        .periodic = g_ptr_array_new(),
        .series = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_series),
    };
    g_hash_table_remove(retention->waiting_forks, fork);
    g_hash_table_insert(retention->images, GUINT_TO_POINTER(image->id), image);
}

static void add_mark(struct image_facts *image, struct retained_snapshot *mark,
                     const struct trace_snapshot *taken)
{
    struct series *series = g_hash_table_lookup(image->series, taken->label);
    if (series == NULL) {
        series = g_new(struct series, 1);
        *series = (struct series){g_ptr_array_new(), 0, g_hash_table_size(image->series)};
        g_hash_table_insert(image->series, g_strdup(taken->label), series);
    }
    mark->ordinal = series->count + taken->skipped_marks;
    series->count = mark->ordinal + 1;
    g_ptr_array_add(series->marks, mark);
}

static void add_snapshot(struct retention *retention, const struct trace_record *record)
{
    struct image_facts *image = find_image(retention, record->process);
    enum trace_snapshot_kind kind = record->snapshot.kind;
    const struct trace_index_entry *entry = &g_array_index(
        retention->index, struct trace_index_entry, g_hash_table_size(retention->snapshots));
    struct retained_snapshot *snapshot = g_new(struct retained_snapshot, 1);
    *snapshot = (struct retained_snapshot){
        .id = record->id,
        .kind = kind,
        .kept = kind == TRACE_SNAPSHOT_FAILURE || kind == TRACE_SNAPSHOT_END,
        .time_ns = record->time_ns,
        .resident_bytes = entry->resident_bytes,
    };
    g_hash_table_insert(retention->snapshots, GUINT_TO_POINTER(record->id), snapshot);
    g_ptr_array_add(image->snapshots, snapshot);
    image->resident_bytes = MAX(image->resident_bytes, snapshot->resident_bytes);
    if (record->snapshot.flags & TRACE_SNAPSHOT_HAS_REGIONS)
        image->last_map = snapshot;
    if (kind == TRACE_SNAPSHOT_MARK)
        add_mark(image, snapshot, &record->snapshot);
    else if (kind == TRACE_SNAPSHOT_PERIODIC)
        g_ptr_array_add(image->periodic, snapshot);
    else if (kind == TRACE_SNAPSHOT_PEAK &&
             (image->peak == NULL || snapshot->resident_bytes >= image->peak->resident_bytes))
        image->peak = snapshot;
    else if (kind == TRACE_SNAPSHOT_STEADY)
        image->steady = snapshot;
}

void retention_add(struct retention *retention, const struct trace_record *record)
{
    if (record->tag == TRACE_PROCESS) {
        add_image(retention, record);
    } else if (record->tag == TRACE_FORK) {
        retention->last_fork = record->id;
        g_hash_table_insert(retention->waiting_forks, GUINT_TO_POINTER(record->id),
                            GUINT_TO_POINTER(record->process));
    } else if (record->tag == TRACE_SNAPSHOT) {
        add_snapshot(retention, record);
    } else if (record->tag == TRACE_PROCESS_END) {
        g_ptr_array_add(retention->ended, find_image(retention, record->process));
    }
}

static uint64_t gap_without(const GPtrArray *snapshots, guint i)
{
    const struct retained_snapshot *before = snapshots->pdata[i - 1];
    return ((const struct retained_snapshot *)snapshots->pdata[i + 1])->time_ns - before->time_ns;
}

/* Dropping whichever leaves the smallest gap keeps them spread, however often it is done. */
static void keep_periodic(GPtrArray *snapshots)
{
    while (snapshots->len > MAX_PERIODIC) {
        guint closest = 1;
        for (guint i = 2; i + 1 < snapshots->len; i++)
            closest = gap_without(snapshots, i) < gap_without(snapshots, closest) ? i : closest;
        g_ptr_array_remove_index(snapshots, closest);
    }
    for (guint i = 0; i < snapshots->len; i++)
        ((struct retained_snapshot *)snapshots->pdata[i])->kept = true;
}

static void keep_series(const struct series *series)
{
    uint64_t stride = 1, next_ordinal = 0;
    while (series->count > stride * MAX_SERIES)
        stride *= 2;
    for (guint i = 0; i < series->marks->len; i++) {
        struct retained_snapshot *mark = series->marks->pdata[i];
        if (mark->ordinal % stride != 0 && i + 1 < series->marks->len)
            continue;
        mark->kept = true;
        mark->skipped_marks = (uint32_t)(mark->ordinal - next_ordinal);
        next_ordinal = mark->ordinal + 1;
    }
}

static uint32_t last_mark(const struct series *series)
{
    return ((const struct retained_snapshot *)series->marks->pdata[series->marks->len - 1])->id;
}

static int latest_first(const void *left, const void *right)
{
    return last_mark(left) < last_mark(right) ? 1 : -1;
}

static void keep_snapshots(struct image_facts *image)
{
    g_autoptr(GList) labels = g_list_sort(g_hash_table_get_values(image->series), latest_first);
    guint rank = 0;
    for (const GList *each = labels; each != NULL; each = each->next) {
        const struct series *series = each->data;
        if (rank++ < LATEST_LABELS || series->place < FIRST_LABELS)
            keep_series(series);
    }
    keep_periodic(image->periodic);
    if (image->peak != NULL)
        image->peak->kept = true;
    if (image->steady != NULL)
        image->steady->kept = true;
    /* A process that is killed is described from its last map. */
    if (image->last_map != NULL && !image->last_map->kept) {
        image->last_map->kept = true;
        image->last_map->kind = TRACE_SNAPSHOT_BASELINE;
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct image_facts *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->resident_bytes < b->resident_bytes) - (a->resident_bytes > b->resident_bytes);
}

static void choose_ended(GPtrArray *ended)
{
    for (guint i = 0; i < ended->len; i++) {
        struct image_facts *image = ended->pdata[i];
        image->kept = image->id <= FIRST_PROCESSES || ended->len - i <= LATEST_PROCESSES;
    }
    g_ptr_array_sort(ended, largest_first);
    for (guint i = 0; i < MIN(ended->len, LARGEST_PROCESSES); i++)
        ((struct image_facts *)ended->pdata[i])->kept = true;
}

/* A child's blocks are in part its ancestors'. */
static void keep_ancestry(struct retention *retention, uint32_t fork, uint32_t parent)
{
    while (parent != 0 && g_hash_table_add(retention->kept_forks, GUINT_TO_POINTER(fork))) {
        struct image_facts *image = find_image(retention, parent);
        image->kept = true;
        fork = image->fork;
        parent = image->forked_from;
    }
}

void retention_decide(struct retention *retention)
{
    choose_ended(retention->ended);
    GHashTableIter each;
    g_hash_table_iter_init(&each, retention->waiting_forks);
    for (void *fork, *parent; g_hash_table_iter_next(&each, &fork, &parent);) {
        if (retention->last_fork - GPOINTER_TO_UINT(fork) < MAX_WAITING_FORKS)
            keep_ancestry(retention, GPOINTER_TO_UINT(fork), GPOINTER_TO_UINT(parent));
    }
    g_autoptr(GList) images = g_hash_table_get_values(retention->images);
    for (const GList *next = images; next != NULL; next = next->next) {
        const struct image_facts *image = next->data;
        if (image->kept)
            keep_ancestry(retention, image->fork, image->forked_from);
    }
    for (const GList *next = images; next != NULL; next = next->next) {
        struct image_facts *image = next->data;
        if (image->kept)
            keep_snapshots(image);
        for (guint i = 0; !image->kept && i < image->snapshots->len; i++)
            ((struct retained_snapshot *)image->snapshots->pdata[i])->kept = false;
    }
}

bool retention_keeps_process(const struct retention *retention, uint32_t process)
{
    const struct image_facts *image = find_image(retention, process);
    return image != NULL && image->kept;
}

bool retention_keeps_fork(const struct retention *retention, uint32_t fork)
{
    return g_hash_table_contains(retention->kept_forks, GUINT_TO_POINTER(fork));
}

const struct retained_snapshot *retention_snapshot(const struct retention *retention, uint32_t id)
{
    const struct retained_snapshot *snapshot =
        g_hash_table_lookup(retention->snapshots, GUINT_TO_POINTER(id));
    return snapshot != NULL && snapshot->kept ? snapshot : NULL;
}
