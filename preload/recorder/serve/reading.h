/* The slow part of a snapshot: reading the process, on a thread of its own, while the main thread
 * goes on draining rings. The records are written when it is done, so they follow every event that
 * other threads recorded meanwhile.
 *
 * To read something more, give it a member here and a call in each of read_process, write_records
 * and reading_free.
 */
#ifndef PRELOAD_RECORDER_SERVE_READING_H
#define PRELOAD_RECORDER_SERVE_READING_H

#include <semaphore.h>

#include "preload/recorder/serve/survey.h"
#include "preload/recorder/snapshot/snapshot.h"

struct image;
struct reading;

typedef void reading_callback(struct reading *reading);

struct reading {
    /* The reading thread may use only the image's `pid`, `description` and `proc` (less `maps`,
     * whose file position is the main thread's), and the recording's `options`. */
    struct image *image;
    enum trace_snapshot_kind kind;
    GArray *tracer_spans; /* a copy of the monitor's */
    uint64_t began_ns, cpu_ns;

    struct snapshot snapshot;
    struct scan_job *scan; /* or NULL */
    struct survey *survey;

    /* The rest is private. */
    GThread *thread, *owner; /* the main thread does a brief reading, and any if it must */
    sem_t wanted, granted;   /* posted by the reading thread, and by the main thread in answer */
    reading_callback *at_pin;
    uint64_t shared_words, all_words; /* taken from the rings when it began */
    uint32_t mapping_calls, flags;
    bool is_brief, pinned, done;
};

struct reading *reading_start(struct image *image, enum trace_snapshot_kind kind);

/* Does what the reading thread is waiting for, if anything. Returns whether it has finished, and
 * with `wait` only once it has. */
bool reading_poll(struct reading *reading, bool wait);

/* For the reading thread, once it has stopped the process. The main thread drains the rings and
 * calls `callback`, which may use the whole image and may be NULL. Later events then stay in the
 * rings until the records are written. At most once for a reading. */
void reading_pin(struct reading *reading, reading_callback *callback);

/* Both for a reading that has finished. `label` may be NULL. */
void reading_write(struct reading *reading, const char *label);
void reading_free(struct reading *reading);

#endif
