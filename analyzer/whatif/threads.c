#include "analyzer/whatif/threads.h"

#define EXITED UINT32_MAX

/* A thread that allocates again this soon after another interrupted it is racing with that one. */
enum { RACE_NS = 20 * 1000 * 1000, RACING_FRACTION = 10, LEAST_RACING_BYTES = 5 << 20 };

struct pace {
    uint64_t last_ns; /* when it last allocated */
    bool racing, has_raced;
};

struct replay_threads {
    struct script_writer *writer;
    GHashTable *workers; /* thread id -> worker, or EXITED */
    GArray *ending;      /* ids */
    GSList *idle;        /* workers that have exited */
    uint32_t count, main_worker, current;
    GArray *paces; /* by worker */
    uint32_t last_allocator, racers;
    uint64_t bytes, racing_bytes;
};

struct replay_threads *replay_threads_new(struct script_writer *writer)
{
    struct replay_threads *threads = g_new0(struct replay_threads, 1);
    threads->writer = writer;
    threads->workers = g_hash_table_new(NULL, NULL);
    threads->ending = g_array_new(false, false, sizeof(uint32_t));
    threads->paces = g_array_new(false, true, sizeof(struct pace));
    threads->count = 1;
    return threads;
}

void replay_threads_free(struct replay_threads *threads)
{
    g_hash_table_unref(threads->workers);
    g_array_unref(threads->ending);
    g_array_unref(threads->paces);
    g_slist_free(threads->idle);
    g_free(threads);
}

static bool find_worker(const struct replay_threads *threads, uint32_t id, uint32_t *worker)
{
    void *found = NULL;
    bool known = g_hash_table_lookup_extended(threads->workers, GUINT_TO_POINTER(id), NULL, &found);
    *worker = known ? GPOINTER_TO_UINT(found) : EXITED;
    return known;
}

static void set_worker(struct replay_threads *threads, uint32_t id, uint32_t worker)
{
    g_hash_table_insert(threads->workers, GUINT_TO_POINTER(id), GUINT_TO_POINTER(worker));
}

static uint32_t new_worker(struct replay_threads *threads)
{
    if (threads->idle == NULL)
        return threads->count++;
    uint32_t worker = GPOINTER_TO_UINT(threads->idle->data);
    threads->idle = g_slist_delete_link(threads->idle, threads->idle);
    return worker;
}

static void switch_to(struct replay_threads *threads, uint32_t worker)
{
    if (worker != threads->current)
        SCRIPT_STEP(threads->writer, STEP_SWITCH, worker);
    threads->current = worker;
}

/* Ends every ending thread's worker but `spared`, whose clean-up is still going on. */
static void end_workers(struct replay_threads *threads, uint32_t spared)
{
    for (guint i = threads->ending->len; i-- > 0;) {
        uint32_t id = g_array_index(threads->ending, uint32_t, i), worker;
        find_worker(threads, id, &worker);
        if (worker == spared && worker != EXITED)
            continue;
        g_array_remove_index_fast(threads->ending, i);
        if (worker == EXITED)
            continue;
        if (worker == threads->current)
            switch_to(threads, threads->main_worker);
        SCRIPT_STEP(threads->writer, STEP_EXIT, worker);
        threads->idle = g_slist_prepend(threads->idle, GUINT_TO_POINTER(worker));
        set_worker(threads, id, EXITED);
    }
}

void replay_threads_enter(struct replay_threads *threads, uint32_t id, bool only_frees)
{
    uint32_t worker;
    bool known = find_worker(threads, id, &worker);
    end_workers(threads, worker);
    if (worker == EXITED) {
        if (known && only_frees)
            return;
        bool first = g_hash_table_size(threads->workers) == 0;
        worker = first ? threads->main_worker : new_worker(threads);
        set_worker(threads, id, worker);
    }
    switch_to(threads, worker);
}

void replay_threads_end(struct replay_threads *threads, uint32_t id)
{
    uint32_t worker;
    find_worker(threads, id, &worker);
    if (worker != EXITED && worker != threads->main_worker)
        g_array_append_val(threads->ending, id);
}

void replay_threads_settle(struct replay_threads *threads)
{
    end_workers(threads, EXITED);
}

void replay_threads_fork(struct replay_threads *threads, uint32_t id)
{
    replay_threads_enter(threads, id, false);
    script_write(threads->writer, STEP_FORK, NULL, 0);
    g_hash_table_remove_all(threads->workers);
    g_array_set_size(threads->ending, 0);
    threads->main_worker = threads->current;
}

uint32_t replay_threads_count(const struct replay_threads *threads)
{
    return threads->count;
}

void replay_threads_note_allocation(struct replay_threads *threads, uint64_t time_ns,
                                    uint64_t size_bytes)
{
    if (threads->paces->len < threads->count)
        g_array_set_size(threads->paces, threads->count);
    struct pace *pace = &g_array_index(threads->paces, struct pace, threads->current);
    if (threads->last_allocator != threads->current)
        pace->racing = pace->last_ns != 0 && time_ns < pace->last_ns + RACE_NS;
    threads->racers += pace->racing && !pace->has_raced;
    pace->has_raced |= pace->racing;
    pace->last_ns = time_ns;
    threads->last_allocator = threads->current;
    threads->bytes += size_bytes;
    threads->racing_bytes += pace->racing ? size_bytes : 0;
}

uint32_t replay_threads_racing(const struct replay_threads *threads)
{
    return threads->racing_bytes >= MAX(threads->bytes / RACING_FRACTION, LEAST_RACING_BYTES)
               ? threads->racers
               : 0;
}
