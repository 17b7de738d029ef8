/* Decides when to look at an image through /proc, and writes what is seen.
 *
 * Samples come every 10 ms while it is active, and more rarely when it is idle or has run long.
 * A peak snapshot is taken when the resident size has risen well past the last one, or has risen a
 * little and then stopped. Periodic snapshots start at 100 ms and come ever more rarely. One more
 * is taken when the size has been steady for 200 ms, and one before a large release, which may be
 * the teardown. No kind may take more than a small share of the time. An image has one snapshot
 * under way at a time (reading.h); further requests wait their turn.
 */
#ifndef PRELOAD_RECORDER_SERVE_MONITOR_H
#define PRELOAD_RECORDER_SERVE_MONITOR_H

#include "preload/recorder/serve/reading.h"

struct snapshot_request {
    enum trace_snapshot_kind kind;
    const char *label; /* may be NULL */
    /* Called once the snapshot is written, or needs no taking. May be NULL. */
    void (*done)(struct image *image, const struct snapshot_request *request);
    void *data;
    uint64_t serial;   /* counts those from the shared ring; 0 for another */
    uint32_t position; /* where it ends there */
};

/* The size that a process has kept since `since_ns`. */
struct steady_watch {
    uint64_t resident_bytes, live_bytes, since_ns, rest_until_ns;
    bool taken;
};

/* Live bytes. A release is under way while the low is below the high. */
struct release_watch {
    uint64_t high_bytes, low_bytes;
    uint64_t written_bytes, most_bytes; /* after the last round, and after any */
    uint64_t rest_until_ns;
};

struct monitor {
    struct steady_watch steady;
    struct release_watch release;
    uint64_t snapshot_live_bytes; /* at the last snapshot of any kind */
    bool in_round; /* set by the main loop: another round will follow, so events may be held */
    uint64_t sample_ns, periodic_ns, periodic_interval_ns, rest_until_ns;
    uint64_t peak_bytes, resident_bytes; /* at the last peak snapshot, and the last look */
    uint64_t kernel_peak_bytes;          /* VmHWM at the last look */
    uint64_t highest_bytes,
        highest_written_bytes; /* the program's peak by that, and in the trace */
    uint64_t most_live_bytes;  /* since the last sample */
    /* The resident size when it last rose by 2%, and the most that was live as it did. */
    uint64_t risen_to_bytes, most_live_at_rise_bytes;
    unsigned periodic_count;
    bool has_snapshot, active;
    GQueue requests; /* struct snapshot_request, oldest first */
    uint64_t ring_requests;
    struct reading *reading;  /* for the first of them, or NULL */
    uint64_t peak_live_bytes; /* when that began, if it is of a peak or a steady state */
    bool is_falling;          /* the events in hand would take the heap down from there */
    struct memory_totals last_sample;
    uint64_t written_ns;         /* when that was written */
    GArray *tracer_spans;        /* struct span: the tracer's private memory, sorted */
    struct memory_totals tracer; /* at the last snapshot, plus the spans added since */
    struct memory_totals rings;  /* their part of it, at that snapshot */
};

/* Returns false unless it is a range of whole pages. */
bool monitor_add_tracer_span(struct monitor *monitor, uint64_t address, uint64_t size);

/* Queues a snapshot, with a copy of the label. */
void monitor_request(struct image *image, struct snapshot_request request);

/* Between rounds: writes the snapshot that has been read, and starts the next. */
void monitor_serve(struct image *image);

/* After that: samples, and starts a snapshot if one is due. */
void monitor_step(struct image *image);

/* Waits for every queued snapshot, and drains no ring meanwhile. Needed before an image ends. */
void monitor_finish(struct image *image);

/* monitor_request, then monitor_finish. */
void monitor_snapshot(struct image *image, enum trace_snapshot_kind kind, const char *label);

/* Whether the resident size is above the last peak snapshot's, and the heap has not yet fallen. */
bool monitor_is_at_peak(struct image *image);

/* Whether events must stay unwritten until the snapshot under way has been written. */
bool monitor_holds_events(const struct monitor *monitor);

/* Called once a round has taken its events. Holds them if they would end the peak that is being
 * read, whose pages would then look empty, or if they begin a release that calls for a snapshot. */
void monitor_watch_fall(struct image *image);

/* The program's totals now, less an estimate of the tracer's. */
bool monitor_totals(struct image *image, struct memory_totals *totals);

#endif
