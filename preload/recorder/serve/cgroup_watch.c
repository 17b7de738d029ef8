#include "preload/recorder/serve/cgroup_watch.h"

#include "common/base/units.h"
#include "preload/recorder/serve/tree.h"
#include "preload/recorder/snapshot/cgroup_ledger.h"

enum {
    POLL_MS = 20,
    BUSY_PAUSE_MS = 100,
    IDLE_PAUSE_MS = 1000,
    SAMPLES_PER_RUN = 500, /* a small change waits for this fraction of the time so far */
    REST_FACTOR = 100,
    PRESSED_REST_FACTOR = 20,
    CHEAP_MS = 5,
    FASTEST_BYTES_PER_MS = 8 << 20, /* at which a few cores can fill a cgroup */
};

static uint64_t distance(uint64_t a, uint64_t b)
{
    return MAX(a, b) - MIN(a, b);
}

static bool has_limit(const struct cgroup_watch *watch)
{
    return watch->has_figures && watch->figures[CGROUP_LIMIT] != UNKNOWN;
}

static bool is_full(const struct cgroup_watch *watch)
{
    return has_limit(watch) &&
           watch->figures[CGROUP_LIMIT_CHARGE] >= watch->figures[CGROUP_LIMIT] / 4 * 3;
}

static bool has_moved(const struct cgroup_watch *watch, uint64_t charge_bytes)
{
    return distance(charge_bytes, watch->charge_bytes) >=
           MAX((uint64_t)MIB, watch->charge_bytes / 100);
}

/* In a long recording, only large changes are written at once. */
static bool is_worth_writing(const struct cgroup_watch *watch, uint64_t now_ns)
{
    uint64_t change = 0, since_ns = now_ns - watch->written_ns;
    for (size_t i = 0; i < CGROUP_CATEGORIES; i++)
        change = MAX(change, distance(watch->figures[i], watch->written[i]));
    if (change >= MAX((uint64_t)MIB, watch->figures[CGROUP_CHARGE] / (is_full(watch) ? 50 : 10)))
        return true;
    return since_ns >= now_ns / SAMPLES_PER_RUN &&
           (change >= (uint64_t)MIB / 4 || since_ns >= MILLISECONDS(IDLE_PAUSE_MS));
}

/* What was written near the limit is flushed: the kernel may kill the whole group, recorder too. */
static void take_reading(struct recording *recording, const struct cgroup_ledger *ledger,
                         bool must_write)
{
    struct cgroup_watch *watch = &recording->cgroup_watch;
    must_write |= !watch->has_figures;
    memcpy(watch->figures, ledger->figures, sizeof watch->figures);
    watch->has_figures = true;
    g_clear_pointer(&watch->members, g_array_unref);
    watch->members = g_array_ref(ledger->members);
    watch->cost_ns = ledger->cost_ns;
    if (!must_write && !is_worth_writing(watch, recording->now_ns))
        return;
    writer_set_time(recording->writer, recording->now_ns);
    cgroup_ledger_write(ledger, recording->writer);
    memcpy(watch->written, watch->figures, sizeof watch->written);
    watch->written_ns = recording->now_ns;
    if (has_limit(watch) && watch->figures[CGROUP_ROOM] < watch->figures[CGROUP_LIMIT] / 2)
        writer_flush(recording->writer);
}

static void *read_on_thread(void *data)
{
    struct cgroup_watch *watch = data;
    bool has_read = cgroup_ledger_read(watch->ledger, false);
    atomic_store(&watch->is_done, true);
    return has_read ? watch->ledger : NULL;
}

static bool is_reading(const struct cgroup_watch *watch)
{
    return watch->thread != NULL && !atomic_load(&watch->is_done);
}

static void collect(struct recording *recording, bool must_write)
{
    struct cgroup_watch *watch = &recording->cgroup_watch;
    const struct cgroup_ledger *ledger =
        watch->thread != NULL ? g_thread_join(g_steal_pointer(&watch->thread)) : NULL;
    if (ledger != NULL)
        take_reading(recording, ledger, must_write);
}

static const struct cgroup *cgroup_of(const struct cgroup_watch *watch)
{
    return watch->ledger != NULL ? watch->ledger->cgroup : NULL;
}

static void open_cgroup(struct recording *recording)
{
    struct cgroup_watch *watch = &recording->cgroup_watch;
    const struct image *oldest = recording->images->pdata[0];
    struct cgroup *cgroup = watch->has_started
                                ? cgroup_open(oldest->proc.folder)
                                : cgroup_open_or_note(oldest->proc.folder, recording->writer);
    watch->has_started = true;
    if (cgroup == NULL && watch->ledger != NULL)
        return;
    g_clear_pointer(&watch->ledger, cgroup_ledger_free);
    oom_kills_start(&watch->kills, cgroup);
    if (cgroup == NULL)
        return;
    watch->ledger = cgroup_ledger_new(cgroup, recording->writer->fd);
    watch->charge_bytes = cgroup_read_charge(cgroup);
    watch->has_figures = false;
    watch->cost_ns = 0;
}

static void prepare_reading(struct recording *recording)
{
    struct cgroup_watch *watch = &recording->cgroup_watch;
    struct cgroup_ledger *ledger = watch->ledger;
    watch->read_ns = recording->now_ns;
    watch->charge_bytes = cgroup_read_charge(ledger->cgroup);
    g_hash_table_remove_all(ledger->traced.numbers);
    ledger->traced.seconds = (double)recording->now_ns / NS_PER_SECOND;
    ledger->ring_bytes = 0;
    for (guint i = 0; i < recording->images->len; i++) {
        const struct image *image = recording->images->pdata[i];
        cgroup_ledger_add_traced(ledger, image->pid, image->process->proc_number);
        ledger->ring_bytes += rings_totals(&image->rings).resident_bytes;
    }
}

static void read_now(struct recording *recording, bool is_urgent)
{
    collect(recording, true);
    prepare_reading(recording);
    if (cgroup_ledger_read(recording->cgroup_watch.ledger, is_urgent))
        take_reading(recording, recording->cgroup_watch.ledger, true);
}

static void start_reading(struct recording *recording)
{
    struct cgroup_watch *watch = &recording->cgroup_watch;
    prepare_reading(recording);
    atomic_store(&watch->is_done, false);
    watch->thread = g_thread_try_new("cgroup", read_on_thread, watch, NULL);
    if (watch->thread == NULL)
        read_now(recording, false);
}

/* At the limit the charge stands still, while other parts push the page cache out. */
static bool is_due(const struct recording *recording)
{
    const struct cgroup_watch *watch = &recording->cgroup_watch;
    uint64_t since_ns = recording->now_ns - watch->read_ns;
    bool moved = has_moved(watch, cgroup_read_charge(cgroup_of(watch)));
    if (moved && (has_limit(watch) || !watch->has_figures))
        return since_ns >= watch->cost_ns * PRESSED_REST_FACTOR;
    bool is_busy = moved || is_full(watch) || !watch->has_figures;
    return since_ns >=
           MAX(MILLISECONDS(is_busy ? BUSY_PAUSE_MS : IDLE_PAUSE_MS), watch->cost_ns * REST_FACTOR);
}

/* The sample that follows a kill has the new count, and the files that the victim left. */
static void check_kills(struct recording *recording)
{
    struct cgroup_watch *watch = &recording->cgroup_watch;
    if (!oom_kills_poll(&watch->kills, cgroup_of(watch)))
        return;
    /* A reading that is under way may no longer find the victim. */
    g_autoptr(GArray) members = watch->members != NULL ? g_array_ref(watch->members) : NULL;
    collect(recording, true);
    oom_kills_write(&watch->kills, recording, members);
    if (watch->ledger != NULL && watch->kills.has_risen)
        read_now(recording, true);
    writer_flush(recording->writer);
}

void cgroup_watch_step(struct recording *recording)
{
    struct cgroup_watch *watch = &recording->cgroup_watch;
    if (recording->images->len == 0)
        return;
    if (!watch->has_started) {
        open_cgroup(recording);
        watch->polled_ns = watch->read_ns = recording->now_ns;
    }
    uint64_t poll_ns = MILLISECONDS(watch->ledger != NULL ? POLL_MS : IDLE_PAUSE_MS);
    bool has_read = watch->thread != NULL && atomic_load(&watch->is_done);
    bool is_time = recording->now_ns - watch->polled_ns >= poll_ns;
    if (has_read || is_time)
        check_kills(recording);
    if (has_read)
        collect(recording, false);
    if (!is_time)
        return;
    watch->polled_ns = recording->now_ns;
    if (watch->ledger == NULL || watch->thread != NULL || !is_due(recording))
        return;
    const struct image *oldest = recording->images->pdata[0];
    if (!cgroup_still_holds(cgroup_of(watch), oldest->proc.folder))
        open_cgroup(recording);
    oom_kills_read_machine(&watch->kills);
    start_reading(recording);
}

long cgroup_watch_pause_ms(const struct cgroup_watch *watch, long milliseconds)
{
    uint64_t filling_ms = has_limit(watch) ? watch->figures[CGROUP_ROOM] / FASTEST_BYTES_PER_MS
                                           : (uint64_t)milliseconds;
    return MIN(milliseconds, (long)MAX(watch->thread != NULL ? 0 : filling_ms, POLL_MS));
}

void cgroup_watch_note_death(struct recording *recording)
{
    if (recording->cgroup_watch.has_started)
        check_kills(recording);
}

void cgroup_watch_catch_up(struct recording *recording, bool is_mark)
{
    struct cgroup_watch *watch = &recording->cgroup_watch;
    bool is_wanted = watch->has_figures ? watch->figures[CGROUP_IS_OWN] : is_mark;
    if (watch->ledger == NULL || is_reading(watch) || !is_wanted ||
        watch->cost_ns > MILLISECONDS(CHEAP_MS) || recording->now_ns < watch->catch_up_ns ||
        (watch->has_figures && !has_moved(watch, cgroup_read_charge(cgroup_of(watch)))))
        return;
    check_kills(recording);
    read_now(recording, false);
    watch->catch_up_ns = recording->now_ns + watch->cost_ns * PRESSED_REST_FACTOR;
}

void cgroup_watch_finish(struct recording *recording)
{
    struct cgroup_watch *watch = &recording->cgroup_watch;
    if (!watch->has_started && recording->images->len > 0)
        open_cgroup(recording);
    if (watch->kills.unnamed > 0)
        check_kills(recording);
    if (watch->ledger != NULL && recording->images->len > 0)
        read_now(recording, false);
    else if (!is_reading(watch)) /* the exit of a short process waits for no reading */
        collect(recording, true);
}
