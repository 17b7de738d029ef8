#include "preload/recorder/serve/monitor.h"

#include <string.h>

#include "preload/recorder/serve/drain.h"
#include "preload/recorder/serve/scanner.h"

enum {
    SAMPLE_MS = 10,
    IDLE_SAMPLE_MS = 100,
    SAMPLES_PER_RUN = 2000, /* a sample waits for at least this fraction of the time so far */
    FIRST_PERIODIC_MS = 100,
    PERIODIC_PER_DOUBLING = 6,
    REST_FACTOR = 40, /* times the CPU time that the last snapshot of its kind took */
    LONG_REST_MS = 400,
    PEAK_STEP_BYTES = 256 << 10,
    STEADY_MS = 200,
    SMALLEST_RELEASE_BYTES = 4 << 20, /* that is worth a snapshot */
    RESTS_PER_RUN = 50, /* a steady state or a release waits for this fraction of the time so far */
    MAX_READINGS = 4,   /* at once, beyond which only a request starts another */
};

static unsigned readings;

bool monitor_add_tracer_span(struct monitor *monitor, uint64_t address, uint64_t size)
{
    if ((address | size) % page_bytes() != 0 || (address | size) >= TRACE_ADDRESS_LIMIT)
        return false;
    GArray *spans = monitor->tracer_spans;
    guint at = 0;
    while (at < spans->len && g_array_index(spans, struct span, at).start < address)
        at++;
    g_array_insert_vals(spans, at, &(struct span){address, address + size}, 1);
    monitor->tracer.virtual_bytes += size;
    monitor->tracer.private_bytes += size;
    return true;
}

static struct memory_totals less(struct memory_totals all, struct memory_totals part)
{
    return (struct memory_totals){all.virtual_bytes - MIN(all.virtual_bytes, part.virtual_bytes),
                                  all.private_bytes - MIN(all.private_bytes, part.private_bytes),
                                  all.resident_bytes -
                                      MIN(all.resident_bytes, part.resident_bytes)};
}

/* The kernel's peak has no time, so the tracer's share is taken off as soon as it moves. */
static void note_kernel_peak(struct monitor *monitor, uint64_t bytes, uint64_t tracer_bytes)
{
    if (monitor->has_snapshot && bytes != monitor->kernel_peak_bytes) {
        monitor->kernel_peak_bytes = bytes;
        monitor->highest_bytes = MAX(monitor->highest_bytes, bytes - MIN(bytes, tracer_bytes));
    }
}

bool monitor_totals(struct image *image, struct memory_totals *totals)
{
    struct memory_totals tracer = image->monitor.tracer, rings = rings_totals(&image->rings);
    tracer.virtual_bytes += rings.virtual_bytes - image->monitor.rings.virtual_bytes;
    tracer.resident_bytes += rings.resident_bytes - image->monitor.rings.resident_bytes;
    uint64_t peak_bytes;
    if (!proc_totals(&image->proc, totals, &peak_bytes))
        return false;
    note_kernel_peak(&image->monitor, peak_bytes, tracer.resident_bytes);
    *totals = less(*totals, tracer);
    return true;
}

/* Within the step, the difference is more likely an error in the tracer's share. */
static bool has_missed_peak(const struct monitor *monitor)
{
    return monitor->highest_bytes > monitor->highest_written_bytes + PEAK_STEP_BYTES;
}

static void write_sample(struct image *image, struct memory_totals totals)
{
    struct monitor *monitor = &image->monitor;
    struct trace_record record = {
        .tag = TRACE_SAMPLE,
        .sample = {totals.virtual_bytes, totals.private_bytes, totals.resident_bytes}};
    monitor->highest_written_bytes = MAX(monitor->highest_written_bytes, totals.resident_bytes);
    if (has_missed_peak(monitor))
        record.missed_peak_bytes = monitor->highest_written_bytes = monitor->highest_bytes;
    image_put(image, &record);
    monitor->last_sample = totals;
}

static bool exceeds_peak(const struct monitor *monitor, uint64_t resident, unsigned percent)
{
    return resident > monitor->peak_bytes + monitor->peak_bytes * percent / 100 + PEAK_STEP_BYTES;
}

void monitor_request(struct image *image, struct snapshot_request request)
{
    request.label = g_strdup(request.label);
    g_queue_push_tail(&image->monitor.requests, g_memdup2(&request, sizeof request));
}

static void complete_request(struct image *image)
{
    g_autofree struct snapshot_request *request = g_queue_pop_head(&image->monitor.requests);
    if (request->done != NULL)
        request->done(image, request);
    g_free((char *)request->label);
}

/* Memory often stays resident until the last of its blocks is freed. A snapshot of that instant
 * would show the peak as an empty heap. */
static bool is_past_peak(const struct image *image, uint64_t resident)
{
    const struct monitor *monitor = &image->monitor;
    return drain_live_bytes(image) + PEAK_STEP_BYTES + resident / 8 <
           MAX(monitor->most_live_bytes, monitor->most_live_at_rise_bytes);
}

/* The program may be waiting, so slow snapshots are taken in larger steps. */
bool monitor_is_at_peak(struct image *image)
{
    struct memory_totals totals;
    bool slow =
        image->monitor.rest_until_ns > image->recording->now_ns + MILLISECONDS(LONG_REST_MS);
    return monitor_totals(image, &totals) &&
           exceeds_peak(&image->monitor, totals.resident_bytes, slow ? 10 : 2) &&
           !is_past_peak(image, totals.resident_bytes);
}

/* A request may have waited for another that leaves it nothing to do. */
static void start_request(struct image *image, enum trace_snapshot_kind kind)
{
    struct monitor *monitor = &image->monitor;
    if (image->fate.exit_status >= 0 ||
        (kind == TRACE_SNAPSHOT_PEAK && !monitor->is_falling && !monitor_is_at_peak(image))) {
        monitor->is_falling = false;
        complete_request(image);
        return;
    }
    recording_tick(image->recording);
    bool is_of_a_level = kind == TRACE_SNAPSHOT_PEAK || kind == TRACE_SNAPSHOT_STEADY;
    monitor->peak_live_bytes = is_of_a_level ? drain_live_bytes(image) : 0;
    monitor->reading = reading_start(image, kind);
    readings++;
}

static void end_reading(struct image *image, const char *label)
{
    struct monitor *monitor = &image->monitor;
    struct reading *reading = g_steal_pointer(&monitor->reading);
    const struct snapshot *snapshot = &reading->snapshot;
    const struct writer *writer = image->recording->writer;
    uint32_t last_number = writer->snapshots;
    reading_write(reading, label);
    scanner_start(reading->scan, image, writer->snapshots > last_number ? writer->snapshots : 0);
    recording_tick(image->recording);
    monitor->has_snapshot = true;
    if (snapshot->map != NULL) {
        monitor->tracer = snapshot->tracer;
        monitor->rings = rings_totals(&image->rings);
    }
    struct memory_totals totals;
    if (monitor_totals(image, &totals) || snapshot->map != NULL)
        write_sample(image,
                     snapshot->map != NULL ? less(snapshot->kernel, snapshot->tracer) : totals);
    uint64_t now_ns = image->recording->now_ns, rested_ns = now_ns + reading->cpu_ns * REST_FACTOR;
    if (reading->kind == TRACE_SNAPSHOT_PEAK) {
        monitor->peak_bytes = monitor->last_sample.resident_bytes;
        monitor->rest_until_ns = rested_ns;
    } else if (reading->kind == TRACE_SNAPSHOT_PERIODIC) {
        monitor->periodic_ns = MAX(monitor->periodic_ns, rested_ns);
    } else if (reading->kind == TRACE_SNAPSHOT_STEADY) {
        monitor->steady.rest_until_ns = MAX(rested_ns, now_ns + now_ns / RESTS_PER_RUN);
    } else if (reading->kind == TRACE_SNAPSHOT_BEFORE_RELEASE) {
        monitor->release.rest_until_ns = MAX(rested_ns, now_ns + now_ns / RESTS_PER_RUN);
    }
    monitor->snapshot_live_bytes = monitor->release.written_bytes;
    monitor->is_falling = false;
    readings--;
    reading_free(reading);
}

static void serve_requests(struct image *image, bool wait)
{
    struct monitor *monitor = &image->monitor;
    for (const struct snapshot_request *request;
         (request = g_queue_peek_head(&monitor->requests)) != NULL;) {
        if (monitor->reading == NULL) {
            start_request(image, request->kind);
        } else if (reading_poll(monitor->reading, wait)) {
            end_reading(image, request->label);
            complete_request(image);
        } else {
            break;
        }
    }
    drain_acknowledge(image);
}

void monitor_serve(struct image *image)
{
    serve_requests(image, false);
}

void monitor_finish(struct image *image)
{
    serve_requests(image, true);
}

void monitor_snapshot(struct image *image, enum trace_snapshot_kind kind, const char *label)
{
    monitor_request(image, (struct snapshot_request){.kind = kind, .label = label});
    monitor_finish(image);
}

bool monitor_holds_events(const struct monitor *monitor)
{
    return monitor->is_falling || (monitor->reading != NULL && monitor->reading->pinned);
}

static bool differs(uint64_t bytes, uint64_t other_bytes, uint64_t whole_bytes)
{
    return MAX(bytes, other_bytes) - MIN(bytes, other_bytes) > whole_bytes / 50 + PEAK_STEP_BYTES;
}

/* Whether `live_bytes` is the first clear step down from a high. */
static bool begins_release(struct release_watch *watch, uint64_t live_bytes)
{
    bool was_under_way = watch->low_bytes < watch->high_bytes;
    if (was_under_way && live_bytes > watch->low_bytes + watch->high_bytes / 20)
        watch->high_bytes = watch->low_bytes = live_bytes;
    else if (was_under_way || live_bytes < watch->high_bytes / 20 * 19)
        watch->low_bytes = MIN(watch->low_bytes, live_bytes);
    else
        watch->high_bytes = watch->low_bytes = MAX(watch->high_bytes, live_bytes);
    return !was_under_way && watch->low_bytes < watch->high_bytes;
}

/* Any release may be the teardown. The blocks are still as the last round left them. */
static void hold_before_release(struct image *image)
{
    struct monitor *monitor = &image->monitor;
    uint64_t written_bytes = monitor->release.written_bytes;
    struct memory_totals totals;
    if (written_bytes < SMALLEST_RELEASE_BYTES || !monitor_totals(image, &totals))
        return;
    bool is_peak = exceeds_peak(monitor, totals.resident_bytes, 2) &&
                   !differs(written_bytes, monitor->release.most_bytes, 5 * written_bytes);
    monitor->is_falling =
        is_peak || (image->recording->now_ns >= monitor->release.rest_until_ns &&
                    differs(written_bytes, monitor->snapshot_live_bytes, totals.resident_bytes));
    if (monitor->is_falling)
        monitor_request(image,
                        (struct snapshot_request){.kind = is_peak ? TRACE_SNAPSHOT_PEAK
                                                                  : TRACE_SNAPSHOT_BEFORE_RELEASE});
    else
        write_sample(image, totals);
}

void monitor_watch_fall(struct image *image)
{
    struct monitor *monitor = &image->monitor;
    uint64_t live_bytes = drain_live_bytes(image);
    if (monitor->reading != NULL && monitor->peak_live_bytes > PEAK_STEP_BYTES)
        monitor->is_falling = live_bytes + PEAK_STEP_BYTES < monitor->peak_live_bytes / 50 * 49;
    if (!monitor->is_falling && begins_release(&monitor->release, live_bytes) &&
        monitor->in_round && g_queue_is_empty(&monitor->requests) && readings < MAX_READINGS)
        hold_before_release(image);
    if (!monitor->is_falling) {
        monitor->release.written_bytes = live_bytes;
        monitor->release.most_bytes = MAX(monitor->release.most_bytes, live_bytes);
    }
}

/* Whether the process has kept one size for a while, and no snapshot has been taken of that. */
static bool has_settled(struct image *image, uint64_t resident)
{
    struct steady_watch *watch = &image->monitor.steady;
    uint64_t live_bytes = drain_live_bytes(image), now_ns = image->recording->now_ns;
    if (differs(resident, watch->resident_bytes, resident) ||
        differs(live_bytes, watch->live_bytes, resident))
        *watch = (struct steady_watch){resident, live_bytes, now_ns, watch->rest_until_ns, false};
    return !watch->taken &&
           now_ns >= MAX(watch->since_ns + MILLISECONDS(STEADY_MS), watch->rest_until_ns);
}

static void begin_snapshot(struct image *image, enum trace_snapshot_kind kind)
{
    monitor_request(image, (struct snapshot_request){.kind = kind});
    monitor_serve(image);
}

static void take_due_snapshot(struct image *image, uint64_t resident, uint64_t resident_before,
                              bool settled)
{
    struct monitor *monitor = &image->monitor;
    uint64_t now_ns = image->recording->now_ns;
    bool rested = now_ns >= monitor->rest_until_ns, rising = resident > resident_before;
    bool periodic = now_ns >= monitor->periodic_ns;
    if (exceeds_peak(monitor, resident, rising ? 25 : 2) && !is_past_peak(image, resident) &&
        (rising ? rested && !periodic : rested || exceeds_peak(monitor, resident, 10))) {
        begin_snapshot(image, TRACE_SNAPSHOT_PEAK);
    } else if (settled) {
        monitor->steady.taken = true;
        monitor->release.high_bytes = monitor->release.low_bytes = monitor->steady.live_bytes;
        begin_snapshot(image, TRACE_SNAPSHOT_STEADY);
    } else if (periodic) {
        if (++monitor->periodic_count % PERIODIC_PER_DOUBLING == 0)
            monitor->periodic_interval_ns *= 2;
        monitor->periodic_ns = now_ns + monitor->periodic_interval_ns;
        begin_snapshot(image, TRACE_SNAPSHOT_PERIODIC);
    }
}

static void sample(struct image *image)
{
    struct monitor *monitor = &image->monitor;
    struct memory_totals totals;
    if (!monitor_totals(image, &totals))
        return;
    uint64_t now_ns = image->recording->now_ns, resident_before = monitor->resident_bytes;
    bool changed = memcmp(&totals, &monitor->last_sample, sizeof totals) != 0;
    uint64_t since_ns = now_ns - monitor->written_ns;
    if (has_missed_peak(monitor) ||
        (since_ns >= now_ns / SAMPLES_PER_RUN &&
         (changed || monitor->active || since_ns >= MILLISECONDS(1000)))) {
        write_sample(image, totals);
        monitor->written_ns = now_ns;
    }
    if (totals.resident_bytes > monitor->risen_to_bytes + totals.resident_bytes / 50) {
        monitor->most_live_at_rise_bytes = monitor->most_live_bytes;
        monitor->risen_to_bytes = totals.resident_bytes;
    }
    monitor->most_live_bytes = drain_live_bytes(image);
    monitor->resident_bytes = totals.resident_bytes;
    monitor->active = totals.resident_bytes != resident_before;
    bool settled = has_settled(image, totals.resident_bytes);
    if (monitor->reading == NULL && readings < MAX_READINGS)
        take_due_snapshot(image, totals.resident_bytes, resident_before, settled);
}

void monitor_step(struct image *image)
{
    struct monitor *monitor = &image->monitor;
    uint64_t now_ns = image->recording->now_ns;
    if (monitor->periodic_interval_ns == 0) {
        monitor->periodic_interval_ns = MILLISECONDS(FIRST_PERIODIC_MS);
        monitor->periodic_ns = now_ns + monitor->periodic_interval_ns;
        monitor->sample_ns = now_ns;
    }
    monitor->most_live_bytes = MAX(monitor->most_live_bytes, drain_live_bytes(image));
    uint64_t pause_ns = MILLISECONDS(monitor->active ? SAMPLE_MS : IDLE_SAMPLE_MS);
    if (now_ns - monitor->sample_ns < pause_ns || image->fate.exec_path != NULL ||
        image->rings.readers->len == 0)
        return;
    monitor->sample_ns = now_ns;
    if (monitor->has_snapshot)
        sample(image);
    else if (monitor->reading == NULL)
        begin_snapshot(image, TRACE_SNAPSHOT_BASELINE);
}
