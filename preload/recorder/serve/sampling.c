#include "preload/recorder/serve/sampling.h"

#include <string.h>
#include <unistd.h>

#include "preload/recorder/observe/snapshot.h"

enum {
    SAMPLE_MS = 10,
    IDLE_SAMPLE_MS = 100,
    SAMPLES_PER_RUN = 2000, /* a sample waits for at least this fraction of the time so far */
    FIRST_PERIODIC_MS = 100,
    PERIODIC_PER_DOUBLING = 6,
    REST_FACTOR = 40, /* times as long as the last snapshot took */
    PEAK_STEP_BYTES = 256 << 10,
};

static uint64_t ring_resident_bytes(const struct image *image)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < image->lanes->len; i++) {
        const struct lane *lane = image->lanes->pdata[i];
        bytes += MIN(lane->taken_words, lane->ring.mask + UINT64_C(1)) * sizeof(uint64_t);
    }
    return bytes - bytes % page_bytes();
}

static struct memory_totals less(struct memory_totals all, struct memory_totals part)
{
    return (struct memory_totals){all.virtual_bytes - MIN(all.virtual_bytes, part.virtual_bytes),
                                  all.private_bytes - MIN(all.private_bytes, part.private_bytes),
                                  all.resident_bytes -
                                      MIN(all.resident_bytes, part.resident_bytes)};
}

bool sampling_totals(struct image *image, struct memory_totals *totals)
{
    struct memory_totals tracer = image->schedule.tracer;
    tracer.resident_bytes += ring_resident_bytes(image) - image->schedule.ring_resident_bytes;
    if (!proc_totals(&image->proc, totals))
        return false;
    *totals = less(*totals, tracer);
    return true;
}

static void write_sample(struct image *image, struct memory_totals totals)
{
    struct writer *writer = image->recording->writer;
    writer_set_time(writer, image->recording->now_ns);
    writer_select(writer, image->number, 0);
    WRITER_NUMBERS(writer, totals.virtual_bytes, totals.private_bytes, totals.resident_bytes);
    writer_end(writer, TRACE_SAMPLE);
    image->schedule.last_sample = totals;
}

static bool is_quiet(const struct lane *lane)
{
    return lane->next == lane->end && ring_is_quiet(&lane->ring);
}

/* Whether anything happened between the last record written and the end of the snapshot. */
static uint32_t stillness(const struct image *image, uint32_t mapping_calls)
{
    if (image->lanes->len == 0 || mapping_calls % 2 != 0 ||
        mapping_calls != atomic_load(&image->page->mapping_calls) ||
        !is_quiet(image->lanes->pdata[0]))
        return 0;
    for (size_t i = 1; i < image->lanes->len; i++)
        if (!is_quiet(image->lanes->pdata[i]))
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

void sampling_snapshot(struct image *image, enum trace_snapshot_kind kind, const char *label)
{
    struct recording *recording = image->recording;
    struct schedule *schedule = &image->schedule;
    struct snapshot snapshot;
    recording_tick(recording);
    uint64_t began_ns = recording->now_ns;
    uint32_t mapping_calls = atomic_load(&image->page->mapping_calls);
    snapshot_take(&snapshot, &image->proc, image->tracer_spans);
    snapshot.flags |= stillness(image, mapping_calls);

    /* A mark or a failure is kept even without figures. For the rest the reader does better. */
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
        schedule->tracer = snapshot.tracer;
        schedule->ring_resident_bytes = ring_resident_bytes(image);
        write_sample(image, less(snapshot.kernel, snapshot.tracer));
    }
    if (kind == TRACE_SNAPSHOT_PEAK)
        schedule->peak_bytes = schedule->last_sample.resident_bytes;
    schedule->has_snapshot = true;
    snapshot_clear(&snapshot);
    recording_tick(recording);
    if (kind == TRACE_SNAPSHOT_PEAK || kind == TRACE_SNAPSHOT_PERIODIC)
        schedule->rest_until_ns = recording->now_ns + (recording->now_ns - began_ns) * REST_FACTOR;
}

static bool exceeds_peak(const struct schedule *schedule, uint64_t resident, unsigned percent)
{
    return resident > schedule->peak_bytes + schedule->peak_bytes * percent / 100 + PEAK_STEP_BYTES;
}

void sampling_catch_peak(struct image *image)
{
    struct memory_totals totals;
    if (sampling_totals(image, &totals) && exceeds_peak(&image->schedule, totals.resident_bytes, 2))
        sampling_snapshot(image, TRACE_SNAPSHOT_PEAK, NULL);
}

static void take_due_snapshot(struct image *image, uint64_t resident, uint64_t resident_before)
{
    struct schedule *schedule = &image->schedule;
    uint64_t now_ns = image->recording->now_ns;
    bool rested = now_ns >= schedule->rest_until_ns, rising = resident > resident_before;
    if (exceeds_peak(schedule, resident, rising ? 25 : 2) &&
        (rested || (!rising && exceeds_peak(schedule, resident, 10)))) {
        sampling_snapshot(image, TRACE_SNAPSHOT_PEAK, NULL);
    } else if (rested && now_ns >= schedule->periodic_ns) {
        sampling_snapshot(image, TRACE_SNAPSHOT_PERIODIC, NULL);
        if (++schedule->periodic_count % PERIODIC_PER_DOUBLING == 0)
            schedule->periodic_interval_ns *= 2;
        schedule->periodic_ns = now_ns + schedule->periodic_interval_ns;
    }
}

void sampling_step(struct image *image)
{
    struct schedule *schedule = &image->schedule;
    uint64_t now_ns = image->recording->now_ns;
    if (schedule->periodic_interval_ns == 0) {
        schedule->periodic_interval_ns = MILLISECONDS(FIRST_PERIODIC_MS);
        schedule->periodic_ns = now_ns + schedule->periodic_interval_ns;
        schedule->sample_ns = now_ns;
    }
    uint64_t pause_ns = MILLISECONDS(schedule->active ? SAMPLE_MS : IDLE_SAMPLE_MS);
    if (now_ns - schedule->sample_ns < pause_ns || image->exec_path != NULL ||
        image->lanes->len == 0)
        return;
    schedule->sample_ns = now_ns;
    if (!schedule->has_snapshot)
        sampling_snapshot(image, TRACE_SNAPSHOT_BASELINE, NULL);

    struct memory_totals totals;
    if (!sampling_totals(image, &totals))
        return;
    uint64_t resident_before = schedule->resident_bytes;
    bool changed = memcmp(&totals, &schedule->last_sample, sizeof totals) != 0;
    uint64_t since_ns = now_ns - schedule->written_ns;
    if (since_ns >= now_ns / SAMPLES_PER_RUN &&
        (changed || schedule->active || since_ns >= MILLISECONDS(1000))) {
        write_sample(image, totals);
        schedule->written_ns = now_ns;
    }
    schedule->resident_bytes = totals.resident_bytes;
    schedule->active = totals.resident_bytes != resident_before;
    take_due_snapshot(image, totals.resident_bytes, resident_before);
}
