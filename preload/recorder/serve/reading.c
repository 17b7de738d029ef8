#include "preload/recorder/serve/reading.h"

#include <unistd.h>

#include "common/system/clock.h"
#include "preload/recorder/heaps/walkers.h"
#include "preload/recorder/serve/drain.h"
#include "preload/recorder/serve/heartbeat.h"
#include "preload/recorder/serve/scanner.h"
#include "preload/wire/producer.h"

enum { BRIEF_MS = 20, BRIEF_BYTES = 32 << 20, FEW_IMAGES = 8 };

/* On the reading thread. */
static void read_process(struct reading *reading)
{
    if (reading->image->description->flags & TRACE_PROCESS_ATTACHED)
        snapshot_take_untraced(&reading->snapshot, &reading->image->proc, reading->tracer_spans,
                               NULL);
    else
        snapshot_take(&reading->snapshot, &reading->image->proc, reading->tracer_spans);
    heap_observe(&reading->snapshot, &reading->image->proc, reading->image->description,
                 reading->kind);
    survey_read(reading->survey, &reading->snapshot);
    scanner_capture(reading->scan);
}

/* On the main thread, with the image selected in the writer. */
static void write_records(const struct reading *reading, const char *label)
{
    const struct image *image = reading->image;
    survey_write(reading->survey);
    snapshot_write(&reading->snapshot, image->recording->writer, &image->proc, reading->kind,
                   label);
}

void reading_free(struct reading *reading)
{
    missed_frees_end_reading(reading->image);
    snapshot_clear(&reading->snapshot);
    survey_free(reading->survey);
    g_array_unref(reading->tracer_spans);
    sem_destroy(&reading->wanted);
    sem_destroy(&reading->granted);
    g_free(reading);
}

static uint64_t taken_words(const struct rings *rings, size_t count)
{
    uint64_t words = 0;
    for (size_t i = 0; i < MIN(count, rings->readers->len); i++)
        words += ((const struct ring_reader *)rings->readers->pdata[i])->taken_words;
    return words;
}

static bool is_quiet(const struct ring_reader *reader)
{
    return reader->next == reader->end && ring_is_quiet(&reader->ring);
}

/* Whether anything has happened since the reading began, or is still to be written. */
static uint32_t quiescence_flags(const struct reading *reading)
{
    const struct rings *rings = &reading->image->rings;
    if (rings->readers->len == 0 || reading->mapping_calls % 2 != 0 ||
        reading->mapping_calls != atomic_load(&rings->page->mapping_calls) ||
        reading->shared_words != taken_words(rings, 1) || !is_quiet(rings->readers->pdata[0]))
        return 0;
    bool exact = reading->all_words == taken_words(rings, SIZE_MAX);
    for (size_t i = 1; i < rings->readers->len; i++)
        exact &= is_quiet(rings->readers->pdata[i]);
    return TRACE_SNAPSHOT_SETTLED | (exact ? TRACE_SNAPSHOT_EXACT : 0);
}

static void call_main_thread(struct reading *reading)
{
    sem_post(&reading->wanted);
    ring_bell(reading->image->recording->session);
}

static void *run(void *pointer)
{
    struct reading *reading = pointer;
    uint64_t before_ns = cpu_time_ns(CLOCK_THREAD_CPUTIME_ID);
    read_process(reading);
    reading->cpu_ns = cpu_time_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    reading->done = true;
    call_main_thread(reading);
    return NULL;
}

/* A script may run thousands of small programs, one after another. Each waits for its first and
 * last reading, which take less time than handing them to a thread. */
static bool is_brief(const struct reading *reading)
{
    struct image *image = reading->image;
    const struct recording *recording = image->recording;
    struct memory_totals totals;
    return (reading->kind == TRACE_SNAPSHOT_BASELINE || reading->kind == TRACE_SNAPSHOT_END) &&
           reading->scan == NULL && image->pid != recording->options.root_pid &&
           recording->now_ns - image->joined_ns < MILLISECONDS(BRIEF_MS) &&
           recording->images->len <= FEW_IMAGES && proc_totals(&image->proc, &totals, NULL) &&
           totals.resident_bytes < BRIEF_BYTES;
}

struct reading *reading_start(struct image *image, enum trace_snapshot_kind kind)
{
    struct reading *reading = g_new(struct reading, 1);
    *reading = (struct reading){
        .image = image,
        .kind = kind,
        .tracer_spans = g_array_copy(image->monitor.tracer_spans),
        .began_ns = image->recording->now_ns,
        .survey = survey_new(image, kind),
        .shared_words = taken_words(&image->rings, 1),
        .all_words = taken_words(&image->rings, SIZE_MAX),
        .mapping_calls = atomic_load(&image->rings.page->mapping_calls),
        .owner = g_thread_self(),
    };
    missed_frees_begin_reading(image);
    reading->scan = scanner_plan(reading);
    sem_init(&reading->wanted, 0, 0);
    sem_init(&reading->granted, 0, 0);
    reading->is_brief = is_brief(reading);
    if (!reading->is_brief)
        reading->thread = g_thread_try_new("snapshot", run, reading, NULL);
    if (reading->thread == NULL)
        run(reading);
    return reading;
}

static void pin(struct reading *reading)
{
    drain(reading->image);
    reading->flags = quiescence_flags(reading);
    reading->pinned = true;
    if (reading->at_pin != NULL)
        reading->at_pin(reading);
}

void reading_pin(struct reading *reading, reading_callback *callback)
{
    reading->at_pin = callback;
    if (g_thread_self() == reading->owner) {
        pin(reading);
        return;
    }
    call_main_thread(reading);
    while (sem_wait(&reading->granted) != 0)
        continue;
}

bool reading_poll(struct reading *reading, bool wait)
{
    do {
        if ((wait ? sem_wait : sem_trywait)(&reading->wanted) != 0)
            continue;
        if (reading->done) {
            g_clear_pointer(&reading->thread, g_thread_join);
            return true;
        }
        pin(reading);
        sem_post(&reading->granted);
    } while (wait);
    return false;
}

/* A process that is killed, or replaced, while its map is read shows only part of it. */
static bool still_there(struct image *image)
{
    char first;
    struct memory_totals totals;
    return image->proc.maps >= 0 ? pread(image->proc.maps, &first, 1, 0) == 1
                                 : proc_totals(&image->proc, &totals, NULL);
}

void reading_write(struct reading *reading, const char *label)
{
    struct image *image = reading->image;
    reading->snapshot.flags |= reading->pinned ? reading->flags : quiescence_flags(reading);
    if (image->monitor.tracer_spans->len != reading->tracer_spans->len)
        snapshot_mark_tracer(&reading->snapshot, image->monitor.tracer_spans);
    if (!still_there(image)) {
        snapshot_clear(&reading->snapshot);
        snapshot_take(&reading->snapshot, &image->proc, NULL);
        /* A mark or a failure is kept even without figures. For the rest the analyzer does better.
         */
        if (reading->kind != TRACE_SNAPSHOT_MARK && reading->kind != TRACE_SNAPSHOT_FAILURE)
            return;
    }
    reading->snapshot.is_brief = reading->is_brief;
    missed_frees_check(image, &reading->snapshot);
    writer_set_time(image->recording->writer, reading->began_ns);
    writer_select(image->recording->writer, image->number, 0);
    write_records(reading, label);
}
