#include "preload/recorder/serve/monitor.h"

#include <string.h>
#include <unistd.h>

#include "preload/recorder/serve/image.h"

enum {
    SAMPLE_MS = 10,
    IDLE_SAMPLE_MS = 100,
    SAMPLES_PER_RUN = 2000, /* a sample waits for at least this fraction of the time so far */
    FIRST_PERIODIC_MS = 100,
    PERIODIC_PER_DOUBLING = 6,
    REST_FACTOR = 40, /* times as long as the last snapshot took */
    PEAK_STEP_BYTES = 256 << 10,
};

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

bool monitor_totals(struct image *image, struct memory_totals *totals)
{
    struct memory_totals tracer = image->monitor.tracer, rings = rings_totals(&image->rings);
    tracer.virtual_bytes += rings.virtual_bytes - image->monitor.rings.virtual_bytes;
    tracer.resident_bytes += rings.resident_bytes - image->monitor.rings.resident_bytes;
    if (!proc_totals(&image->proc, totals))
        return false;
    *totals = less(*totals, tracer);
    return true;
}

static void write_sample(struct image *image, struct memory_totals totals)
{
    image_put(image, &(struct trace_record){.tag = TRACE_SAMPLE,
                                            .sample = {totals.virtual_bytes, totals.private_bytes,
                                                       totals.resident_bytes}});
    image->monitor.last_sample = totals;
}

static bool is_quiet(const struct ring_reader *reader)
{
    return reader->next == reader->end && ring_is_quiet(&reader->ring);
}

/* Whether anything happened between the last record written and the end of the snapshot. */
static uint32_t quiescence_flags(const struct image *image, uint32_t mapping_calls)
{
    if (image->rings.readers->len == 0 || mapping_calls % 2 != 0 ||
        mapping_calls != atomic_load(&image->rings.page->mapping_calls) ||
        !is_quiet(image->rings.readers->pdata[0]))
        return 0;
    for (size_t i = 1; i < image->rings.readers->len; i++)
        if (!is_quiet(image->rings.readers->pdata[i]))
            return TRACE_SNAPSHOT_SETTLED;
    return TRACE_SNAPSHOT_SETTLED | TRACE_SNAPSHOT_EXACT;
}

/* A process that is killed, or replaced, while its map is read shows only part of it. */
static bool still_there(struct image *image)
{
    char first;
    struct memory_totals totals;
    return image->proc.maps >= 0 ? pread(image->proc.maps, &first, 1, 0) == 1
                                 : proc_totals(&image->proc, &totals);
}

void monitor_snapshot(struct image *image, enum trace_snapshot_kind kind, const char *label)
{
    struct recording *recording = image->recording;
    struct monitor *monitor = &image->monitor;
    struct snapshot snapshot;
    recording_tick(recording);
    uint64_t began_ns = recording->now_ns;
    uint32_t mapping_calls = atomic_load(&image->rings.page->mapping_calls);
    snapshot_take(&snapshot, &image->proc, image->monitor.tracer_spans);
    snapshot.flags |= quiescence_flags(image, mapping_calls);

    /* A mark or a failure is kept even without figures. For the rest the analyzer does better. */
    bool alive = still_there(image);
    if (!alive) {
        snapshot_clear(&snapshot);
        snapshot_take(&snapshot, &image->proc, NULL);
    }
    if (alive || kind == TRACE_SNAPSHOT_MARK || kind == TRACE_SNAPSHOT_FAILURE) {
        writer_set_time(recording->writer, began_ns);
        writer_select(recording->writer, image->number, 0);
        snapshot_write(&snapshot, recording->writer, &image->proc, kind, label);
    }
    if (snapshot.map != NULL) {
        monitor->tracer = snapshot.tracer;
        monitor->rings = rings_totals(&image->rings);
        write_sample(image, less(snapshot.kernel, snapshot.tracer));
    }
    if (kind == TRACE_SNAPSHOT_PEAK)
        monitor->peak_bytes = monitor->last_sample.resident_bytes;
    monitor->has_snapshot = true;
    snapshot_clear(&snapshot);
    recording_tick(recording);
    if (kind == TRACE_SNAPSHOT_PEAK || kind == TRACE_SNAPSHOT_PERIODIC)
        monitor->rest_until_ns = recording->now_ns + (recording->now_ns - began_ns) * REST_FACTOR;
}

static bool exceeds_peak(const struct monitor *monitor, uint64_t resident, unsigned percent)
{
    return resident > monitor->peak_bytes + monitor->peak_bytes * percent / 100 + PEAK_STEP_BYTES;
}

void monitor_catch_peak(struct image *image)
{
    struct memory_totals totals;
    if (monitor_totals(image, &totals) && exceeds_peak(&image->monitor, totals.resident_bytes, 2))
        monitor_snapshot(image, TRACE_SNAPSHOT_PEAK, NULL);
}

static void take_due_snapshot(struct image *image, uint64_t resident, uint64_t resident_before)
{
    struct monitor *monitor = &image->monitor;
    uint64_t now_ns = image->recording->now_ns;
    bool rested = now_ns >= monitor->rest_until_ns, rising = resident > resident_before;
    if (exceeds_peak(monitor, resident, rising ? 25 : 2) &&
        (rested || (!rising && exceeds_peak(monitor, resident, 10)))) {
        monitor_snapshot(image, TRACE_SNAPSHOT_PEAK, NULL);
    } else if (rested && now_ns >= monitor->periodic_ns) {
        monitor_snapshot(image, TRACE_SNAPSHOT_PERIODIC, NULL);
        if (++monitor->periodic_count % PERIODIC_PER_DOUBLING == 0)
            monitor->periodic_interval_ns *= 2;
        monitor->periodic_ns = now_ns + monitor->periodic_interval_ns;
    }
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
    uint64_t pause_ns = MILLISECONDS(monitor->active ? SAMPLE_MS : IDLE_SAMPLE_MS);
    if (now_ns - monitor->sample_ns < pause_ns || image->fate.exec_path != NULL ||
        image->rings.readers->len == 0)
        return;
    monitor->sample_ns = now_ns;
    if (!monitor->has_snapshot)
        monitor_snapshot(image, TRACE_SNAPSHOT_BASELINE, NULL);

    struct memory_totals totals;
    if (!monitor_totals(image, &totals))
        return;
    uint64_t resident_before = monitor->resident_bytes;
    bool changed = memcmp(&totals, &monitor->last_sample, sizeof totals) != 0;
    uint64_t since_ns = now_ns - monitor->written_ns;
    if (since_ns >= now_ns / SAMPLES_PER_RUN &&
        (changed || monitor->active || since_ns >= MILLISECONDS(1000))) {
        write_sample(image, totals);
        monitor->written_ns = now_ns;
    }
    monitor->resident_bytes = totals.resident_bytes;
    monitor->active = totals.resident_bytes != resident_before;
    take_due_snapshot(image, totals.resident_bytes, resident_before);
}
